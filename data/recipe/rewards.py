"""Fits the demo's rewards, trains agents on them, and rolls those out for the Rewards page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from data.recipe.agents import PENDULUM_PPO, train_missing
from data.recipe.scratch import scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.learning.protocol import Run
from rollscope.rewards.api.models import fit_reward
from rollscope.rewards.options import Method
from rollscope.rollouts.api import roll_out
from rollscope.training.agent_options import AgentConfig
from rollscope.workspace.bundles import export_bundle

FOLDER = DEMO_FOLDER / "rewards"
PENDULUM, CARTPOLE = "demo/runs/ppo/Pendulum-v1_1", "demo/runs/ppo/CartPole-v1_2"
ACROBOT = FOLDER / "demonstrator" / "acrobot"
_WEAKER_HALF = (0, 20_000)
_NOISY: dict[str, Any] = {"episodes": 10, "epsilon": 0.4}
_SAMPLED: dict[str, Any] = {"episodes": 10, "mode": "sample"}
_ACROBOT_PPO = AgentConfig(
    env="Acrobot-v1",
    n_envs=8,
    hyperparameters={"n_steps": 125, "batch_size": 250, "learning_rate": 1e-3},
)

REWARDS: dict[str, tuple[Method, str | Path, dict[str, Any]]] = {
    "pendulum-trex": ("trex", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-drex": ("drex", PENDULUM, {"steps": (20_000, 20_000)}),
    "pendulum-ensemble": ("ensemble", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-dropout": ("dropout", PENDULUM, {"steps": _WEAKER_HALF}),
    "pendulum-brex": ("brex", PENDULUM, {"steps": _WEAKER_HALF}),
    # CartPole pays for length alone, so any positive reward looks perfect.
    "cartpole-trex": ("trex", CARTPOLE, {"worst_share": 0.5, "rollout": _NOISY}),
    # Snippets teach that swinging high is good, but not that finishing is. So it pays never to finish.
    "acrobot-trex": ("trex", ACROBOT, {"pieces": "snippets", "rollout": _SAMPLED}),
}


def _paid(reward: str, config: AgentConfig, **changes: Any) -> AgentConfig:
    return replace(config, reward=str(FOLDER / f"{reward}.reward"), **changes)


# Pendulum's episodes never end early, so subtracting the reward's mean leaves the best policy as it is.
_STANDARDISED: dict[str, Any] = {"reward_normalise": "standardise"}

AGENTS = {
    "trex": _paid("pendulum-trex", PENDULUM_PPO, checkpoints=4, **_STANDARDISED),
    "brex-mean": _paid("pendulum-brex", PENDULUM_PPO, checkpoints=1, **_STANDARDISED),
    "brex-map": _paid("pendulum-brex", PENDULUM_PPO, checkpoints=1, estimator="map", **_STANDARDISED),
    "acrobot-trex": _paid(
        "acrobot-trex", _ACROBOT_PPO, steps=56_000, checkpoints=7, reward_normalise="scale"
    ),
}


def main() -> None:
    torch.set_num_threads(1)
    _train(replace(_ACROBOT_PPO, steps=24_000, checkpoints=3), ACROBOT)
    with scratch_workspace() as workspace:
        for name, (method, source, options) in REWARDS.items():
            if not (path := FOLDER / f"{name}.reward").exists():
                print(f"Fitting {name}", flush=True)
                fit_reward(method, source, out=path, **options)
        for name, config in AGENTS.items():
            _train(config, FOLDER / "ppo-on" / name)
        if not (bundle := DEMO_FOLDER / "results" / "rewards").exists():
            *on_pendulum, on_acrobot = (FOLDER / "ppo-on" / name for name in AGENTS)
            rollouts = [
                *roll_out(PENDULUM, *on_pendulum, "noop"),
                *roll_out(CARTPOLE, **_NOISY),
                *roll_out(ACROBOT, on_acrobot, **_SAMPLED),
            ]
            export_bundle(workspace, bundle, [], [rollout.id for rollout in rollouts])


def _train(config: AgentConfig, out: Path) -> None:
    if train_missing(replace(config, evaluation_episodes=1), Run(method="ppo"), out):
        # With their logs, these would count as further runs on the Seeds page.
        for log in (*out.glob("*.csv"), out / "evaluations.npz"):
            log.unlink()


if __name__ == "__main__":
    main()
