"""Rolls the demo's agents out, so that the Rollouts page opens on results."""

from data.recipe.scratch import scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.rollouts.api import start_rollout
from rollscope.workspace.bundles import export_bundle

REQUESTS = [
    (["demo/runs/ppo/CartPole-v1_2", "demo/runs/trpo/CartPole-v1_2", "random"], 10),
    (["demo/runs/ppo/Pendulum-v1_1", "demo/runs/trpo/Pendulum-v1_1", "random"], 20),
]


def main() -> None:
    bundle = DEMO_FOLDER / "results" / "rollouts"
    if bundle.exists():
        return
    with scratch_workspace() as workspace:
        jobs = [start_rollout(*policies, episodes=episodes) for policies, episodes in REQUESTS]
        for job in jobs:
            job.wait()
        export_bundle(workspace, bundle, [job.id for job in jobs])


if __name__ == "__main__":
    main()
