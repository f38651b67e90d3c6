"""Trains one Stable-Baselines3 agent into a run folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import stable_baselines3
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rollscope.training.run_folder import RunFolder, SaveCheckpoints

# Far from any training seed, and from the seeds that rollouts start at by default.
_EVALUATION_SEED = 1_000_000


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    algorithm: str
    env: str
    seed: int = 0
    steps: int = 100_000
    checkpoints: int = 10
    """How many models are kept, evenly spaced, the final one included. Each is evaluated."""
    evaluation_episodes: int = 10
    n_envs: int = 4
    normalize: bool = False
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)


def train_agent(config: AgentConfig, out: Path) -> Path:
    folder = RunFolder(out, config.env)
    folder.write_configs(
        {"algo": config.algorithm, "env": config.env, "seed": config.seed},
        {
            "policy": "MlpPolicy",
            "n_timesteps": config.steps,
            "n_envs": config.n_envs,
            "normalize": config.normalize,
            **config.hyperparameters,
        },
    )
    env: VecEnv = make_vec_env(config.env, config.n_envs, monitor_dir=str(out))
    evaluation_env: VecEnv = make_vec_env(config.env, config.evaluation_episodes, seed=_EVALUATION_SEED)
    if config.normalize:
        env = VecNormalize(env, gamma=config.hyperparameters.get("gamma", 0.99))
        evaluation_env = VecNormalize(evaluation_env, training=False, norm_reward=False)

    algorithm = getattr(stable_baselines3, config.algorithm.upper())
    model = algorithm("MlpPolicy", env, seed=config.seed, device="cpu", **config.hyperparameters)
    # Env i would get seed + i, so neighbouring training seeds would share most of their start states.
    env.seed(config.seed * config.n_envs)
    interval = config.steps // config.checkpoints
    evaluation = EvalCallback(
        evaluation_env,
        n_eval_episodes=config.evaluation_episodes,
        eval_freq=max(1, interval // config.n_envs),
        log_path=str(out),
        verbose=0,
    )
    model.learn(config.steps, callback=[SaveCheckpoints(folder, interval, config.steps), evaluation])
    folder.save_final(model)
    env.close()
    evaluation_env.close()
    return out
