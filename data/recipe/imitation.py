"""Trains the demo's BabyAI clone and its AIRL run, and plays each beside its demonstrator."""

import tempfile
from pathlib import Path
from typing import Any

from data.recipe.scratch import scratch_workspace
from rollscope.demos.api import generate_demos
from rollscope.files import DEMO_FOLDER
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import write_demonstrations
from rollscope.imitation.api import load_imitator
from rollscope.imitation.options import PAGE_EPISODES, AirlOptions, TrialOptions
from rollscope.imitation.results import Imitator
from rollscope.outputs import Output
from rollscope.rewards.api.episodes import gather_episodes
from rollscope.training.api import train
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


def write_expert_episodes(path: Path) -> None:
    """The very episodes that AIRL learns from, so that the Demos page shows its policy beside them."""
    (played,) = gather_episodes([EXPERT], rollout={"episodes": AirlOptions.demo_episodes}).sets
    episodes = tuple(Demonstration(**vars(episode)) for episode in played.episodes)
    write_demonstrations(
        Demonstrations(episodes=episodes, env="Pendulum-v1"), Output.at(path, overwrite=True), "drex"
    )


def _imitate(method: str, **options: Any) -> Imitator:
    (run,) = train(method, **options)
    # The record names a temporary file, and the policy holds the curves too.
    for file in run.path.glob("training.*"):
        file.unlink()
    return load_imitator(run)


def main() -> None:
    sample, played = FOLDER / f"{LEVEL}_agent.pkl", FOLDER / "Pendulum-v1_ppo.pkl"
    bundle = DEMO_FOLDER / "results" / "imitation"
    clone, airl = FOLDER / "bc" / f"{LEVEL}_0", FOLDER / "airl" / "Pendulum-v1_0"
    if all(path.exists() for path in (bundle, clone, airl, sample, played)):
        return
    with scratch_workspace() as workspace:
        if not sample.exists():
            generate_demos(env=LEVEL, path=sample, episodes=200, valid_episodes=0)
        if not (played.exists() and airl.exists()):
            write_expert_episodes(played)
        runs = [
            load_imitator(clone) if clone.exists() else clone_bot(LEVEL, FOLDER),
            load_imitator(airl) if airl.exists() else pendulum_airl(FOLDER),
        ]
        jobs = [run.start_trial(TrialOptions(episodes=PAGE_EPISODES)) for run in runs]
        for job in jobs:
            job.wait()
        export_bundle(workspace, bundle, [job.id for job in jobs])


if __name__ == "__main__":
    main()
