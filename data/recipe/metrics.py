"""Rolls out cars whose env reports reward terms and success, for the Rollouts page."""

from dataclasses import replace

from data.recipe.scratch import scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.hierarchy.api import compare_transfer
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.bundles import export_bundle

METHODS = ("Zero-shot", "KL fine-tuning", "Flat policy")
EPISODES = 10


def main() -> None:
    bundle = DEMO_FOLDER / "results" / "metrics"
    if bundle.exists():
        return
    with scratch_workspace() as workspace:
        cells = compare_transfer("demo/hierarchy", body="car", episodes=EPISODES).cells
        records = [
            replace(workspace.rollouts.get(str(cell.scored[0].rollout)), name=method, algorithm=method)
            for method in METHODS
            for cell in cells
            if str(cell.label).startswith(method)
        ]
        job = ROLLOUT_JOB.launch(records, title="3 cars, with reward terms and success")
        job.wait()
        export_bundle(workspace, bundle, [job.id])


if __name__ == "__main__":
    main()
