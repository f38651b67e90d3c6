"""Stress-tests two of the demo's Pendulum agents. The bundle has every score, but few episodes' steps."""

from dataclasses import asdict, replace

from data.recipe.scratch import export_with_steps, scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.robustness.api import start_stress
from rollscope.workspace.rollout_records import RolloutRecord

AGENTS = [f"demo/runs/{name}/Pendulum-v1_1/Pendulum-v1.zip" for name in ("ppo", "trpo")]
GRID = ["action_delay=0:4:5", "m=0.5:1.5:5"]


def main() -> None:
    bundle = DEMO_FOLDER / "results" / "stress"
    if bundle.exists():
        return
    jobs, records, kept = [], dict[str, RolloutRecord](), {}
    with scratch_workspace():
        # The last is the newest, so the page opens on it.
        for job in (start_stress(AGENTS[0], vary=GRID), start_stress(*AGENTS)):
            result = job.wait()
            records |= {one.id: one.record for one in result.rollouts.values()}
            summaries = {name: list(map(asdict, one.summaries)) for name, one in result.rollouts.items()}
            jobs.append(replace(job.record(), result={"summaries": summaries}))
            for sweep in result.sweeps:
                for name in (None, *(axis.name for axis in sweep.plan.axes)):
                    if cell := sweep.telling_cell(name):
                        kept[cell.rollout.id] = [cell.rollout.episode(cell.rollout.seed_of("median"))]
    export_with_steps(bundle, jobs, records.values(), [(records[name], own) for name, own in kept.items()])


if __name__ == "__main__":
    main()
