"""Races the demo's Pendulum checkpoints, and finds where the pair that What changed opens on parts."""

import rollscope
from data.recipe.scratch import export_with_steps, scratch_workspace
from rollscope.comparisons.api import PARTING_JOB
from rollscope.files import DEMO_FOLDER

RUN = "demo/runs/ppo/Pendulum-v1_1"


def main() -> None:
    bundle = DEMO_FOLDER / "results" / "comparisons"
    if bundle.exists():
        return
    with scratch_workspace():
        job = rollscope.start_race("demo/runs", env="Pendulum-v1")
        race = job.wait()
        pair = rollscope.diff(f"{RUN}/rl_model_20000_steps.zip", f"{RUN}/Pendulum-v1.zip")
        jobs = [job.record(), *PARTING_JOB.recent(1)]
        rollouts = {name: rollscope.find_rollout(name) for one in jobs for name in one.request["rollouts"]}
        # The standings are in the job, so only the episodes that a click plays are needed.
        assert pair.partings is not None
        shown = [(one.id, one.seed or 0) for one in race.entrants]
        shown += [(one.branch or "", one.seed) for one in pair.partings.states]
        kept = [(rollouts[name].record, [rollouts[name].episode(seed)]) for name, seed in shown]
    export_with_steps(bundle, jobs, [one.record for one in rollouts.values()], kept)


if __name__ == "__main__":
    main()
