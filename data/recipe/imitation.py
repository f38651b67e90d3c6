"""Trains the demo's BabyAI clone and its AIRL run, and plays each beside its demonstrator."""

import tempfile
from pathlib import Path
from typing import Any

from data.recipe.scratch import scratch_workspace
from rollscope.api.demo_generation import generate_demos
from rollscope.api.imitation_trials import PAGE_EPISODES, TrialOptions
from rollscope.api.imitators import Imitator, load_imitator, start_trial
from rollscope.api.training.launching import train
from rollscope.files import DEMO_FOLDER
from rollscope.workspace.bundles import export_bundle

FOLDER = DEMO_FOLDER / "imitation"
LEVEL = "BabyAI-GoToLocal-v0"
EXPERT = "demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip"


def clone_bot(level: str, out: Path, *, episodes: int = 5000, steps: int = 1500) -> Imitator:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{level}_agent.pkl"
        generate_demos(env=level, path=path, episodes=episodes, valid_episodes=0, jobs=1)
        return _imitate("bc", demos=path, out=out, steps=steps)


def pendulum_airl(out: Path, seed: int = 0) -> Imitator:
    return _imitate("airl", demos=EXPERT, out=out, seeds=[seed], check_episodes=16)


def _imitate(method: str, **options: Any) -> Imitator:
    (run,) = train(method, **options)
    # The record names a temporary file, and the policy holds the curves too.
    for file in run.path.glob("training.*"):
        file.unlink()
    return load_imitator(run)


def main() -> None:
    # A small set by each demonstrator brings its run up on the Demos page.
    samples = {
        FOLDER / f"{LEVEL}_agent.pkl": (LEVEL, "BOT", 200),
        FOLDER / "Pendulum-v1_ppo.pkl": (None, EXPERT, 20),
    }
    bundle = DEMO_FOLDER / "results" / "imitation"
    clone, airl = FOLDER / "bc" / f"{LEVEL}_0", FOLDER / "airl" / "Pendulum-v1_0"
    if all(path.exists() for path in (bundle, clone, airl, *samples)):
        return
    with scratch_workspace() as workspace:
        for path, (env, model, episodes) in samples.items():
            if not path.exists():
                generate_demos(env=env, model=model, path=path, episodes=episodes, valid_episodes=0)
        runs = [
            load_imitator(clone) if clone.exists() else clone_bot(LEVEL, FOLDER),
            load_imitator(airl) if airl.exists() else pendulum_airl(FOLDER),
        ]
        jobs = [start_trial(run, TrialOptions(episodes=PAGE_EPISODES)) for run in runs]
        for job in jobs:
            job.wait()
        export_bundle(workspace, bundle, [job.id for job in jobs])


if __name__ == "__main__":
    main()
