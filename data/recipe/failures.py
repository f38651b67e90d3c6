"""Looks into a half-trained Pendulum agent, and hands one of its failures to a better one."""

from data.recipe.scratch import scratch_workspace
from rollscope.failures.api import BRANCH_JOB, FAILURES_JOB, branch, find_failures
from rollscope.files import DEMO_FOLDER
from rollscope.workspace.bundles import export_bundle

FAILING, RESCUER = (f"demo/runs/{name}/Pendulum-v1_1/Pendulum-v1.zip" for name in ("trpo", "ppo"))


def main() -> None:
    bundle = DEMO_FOLDER / "results" / "failures"
    if bundle.exists():
        return
    with scratch_workspace() as workspace:
        branch(find_failures(FAILING, episodes=70), RESCUER, steps=list(range(0, 200, 25)))
        export_bundle(workspace, bundle, [kind.recent()[0].id for kind in (FAILURES_JOB, BRANCH_JOB)])


if __name__ == "__main__":
    main()
