"""Fits the demo's rewards, trains agents on them, and rolls those out for the Rewards page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from data.recipe.agents import CONFIGS
from data.recipe.scratch import scratch_workspace
from rollscope.api.reward_fits import fit_reward
from rollscope.api.rollouts import roll_out
from rollscope.files import DEMO_FOLDER
from rollscope.rewards.options import Method
from rollscope.rewards.spec import Estimator, RewardSpec
from rollscope.training.single_agent import train_agent
from rollscope.workspace.bundles import export_bundle

FOLDER = DEMO_FOLDER / "rewards"
PENDULUM, CARTPOLE = "demo/runs/ppo/Pendulum-v1_1", "demo/runs/ppo/CartPole-v1_2"
_WEAKER_HALF = (0, 20_000)
REWARDS: dict[str, tuple[Method, str, dict[str, Any]]] = {
    "pendulum-trex": ("trex", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-drex": ("drex", PENDULUM, {"steps": (20_000, 20_000)}),
    "pendulum-ensemble": ("ensemble", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-dropout": ("dropout", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-brex": ("brex", PENDULUM, {"steps": _WEAKER_HALF}),
    # None of these demonstrators ever holds the pole up, so the reward has not seen what matters.
    "pendulum-narrow": ("trex", PENDULUM, {"steps": (0, 16_000), "pieces": "snippets"}),
    "cartpole-trex": ("trex", CARTPOLE, {"worst_share": 0.5, "rollout": {"episodes": 10, "epsilon": 0.4}}),
}
# The reward, the estimator, and how many checkpoints are kept.
AGENTS: dict[str, tuple[str, Estimator, int]] = {
    "trex": ("pendulum-trex", "mean", 4),
    "narrow": ("pendulum-narrow", "mean", 8),
    "brex-mean": ("pendulum-brex", "mean", 1),
    "brex-map": ("pendulum-brex", "map", 1),
}


def main() -> None:
    torch.set_num_threads(1)
    with scratch_workspace() as workspace:
        for name, (method, source, options) in REWARDS.items():
            if not (path := FOLDER / f"{name}.reward").exists():
                print(f"Fitting {name}", flush=True)
                fit_reward(method, source, out=path, **options)
        runs = [_trained(name, *recipe) for name, recipe in AGENTS.items()]
        if not (bundle := DEMO_FOLDER / "results" / "rewards").exists():
            rollouts = [*roll_out(PENDULUM, *runs, "noop"), *roll_out(CARTPOLE, episodes=10, epsilon=0.4)]
            export_bundle(workspace, bundle, [], [rollout.id for rollout in rollouts])


def _trained(name: str, reward: str, estimator: Estimator, checkpoints: int) -> Path:
    out = FOLDER / "ppo-on" / name
    if not (out / "Pendulum-v1.zip").exists():
        print(f"Training PPO on {reward}", flush=True)
        spec = RewardSpec(source=str(FOLDER / f"{reward}.reward"), estimator=estimator)
        train_agent(replace(CONFIGS[0], reward=spec, checkpoints=checkpoints), out)
        # With their logs, these would count as further seeds of PPO on the Seeds page.
        for log in (*out.glob("*.csv"), out / "evaluations.npz"):
            log.unlink()
    return out


if __name__ == "__main__":
    main()
