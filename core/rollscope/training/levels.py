"""Trains one level of a hierarchy, or a flat baseline, into a run folder."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from rollscope.files import atomic_write
from rollscope.formats.hierarchy_runs.level import BEST_MODEL, FINAL_MODEL
from rollscope.formats.hierarchy_runs.level_json import write_level_json
from rollscope.progress import Progress, no_progress
from rollscope.training.batch_vec_env import BatchVecEnv
from rollscope.training.dsac import MotionBuffer, TrainDiscriminator
from rollscope.training.kl_finetune import RememberingBuffer, hold_actor_near_start
from rollscope.training.level_models import build_model, hyperparameters
from rollscope.training.level_plan import LevelPlan, without_aids
from rollscope.training.run_folder import RunFolder, save_model

_EVALUATIONS = 20
_EVALUATION_EPISODES = {"low": 100, "high": 30, "flat": 30}
# Far from any training seed. Rollouts seed their episodes in another way altogether.
_EVALUATION_SEED = 2**40
_VIEW_ARGUMENTS = {"low", "high", "expert", "k", "delta_max", "skill_penalty"}


def train_level(plan: LevelPlan, folder: Path, progress: Progress = no_progress) -> None:
    """Writes the best and the final model. A run is finished once the final one is there."""
    # Checking every distribution's arguments is costly beside updates this small.
    torch.distributions.Distribution.set_default_validate_args(False)
    config = plan.config
    settings = hyperparameters(plan)
    batch = plan.make_env().make_batch(int(settings["n_envs"]))
    buffers: dict[str, dict[str, Any]] = {
        "dsac": {"replay_buffer_class": MotionBuffer, "replay_buffer_kwargs": {"batch": batch}},
        "kl": {"replay_buffer_class": RememberingBuffer},
    }
    folder.mkdir(parents=True, exist_ok=True)
    env = VecMonitor(BatchVecEnv(batch, plan.time_limit, config.seed), str(folder / "monitor.csv"))
    try:
        model = build_model(plan, env, settings | buffers.get(config.method, {}))
        callbacks: list[BaseCallback] = [_Evaluation(plan, folder, progress)]
        if config.method == "dsac" and isinstance(model, SAC):
            schedule: dict[str, Any] = {"decay": config.discrim_decay, "stop": config.discrim_stop}
            callbacks.append(TrainDiscriminator(model, config.total_steps, seed=config.seed, **schedule))
        if config.method == "kl" and isinstance(model, SAC):
            hold_actor_near_start(model, config)
        _describe(plan, folder, settings)
        model.learn(config.total_steps, callback=callbacks)
        save_model(model, folder / FINAL_MODEL)
    finally:
        env.close()


def _describe(plan: LevelPlan, folder: Path, settings: Mapping[str, Any]) -> None:
    config = plan.config
    options = {key: value for key, value in plan.env_kwargs.items() if key not in _VIEW_ARGUMENTS}
    prefix = {"dsac": "discrim_", "kl": "kl_"}.get(config.method)
    description = {
        "role": plan.role,
        "method": config.method,
        "body": config.body,
        "task": plan.task,
        "task_options": {} if plan.role == "low" else without_aids(options),
        "env": plan.env_id,
        "algorithm": plan.algorithm,
        "seed": config.seed,
        "steps": config.total_steps,
        **plan.handover,
        "training": {
            "time_limit": plan.time_limit,
            "env_kwargs": options,
            "hyperparameters": settings,
            **{key: value for key, value in asdict(config).items() if prefix and key.startswith(prefix)},
        },
    }
    write_level_json(folder, description, {role: level.folder for role, level in plan.partners.items()})
    # The method stands for the algorithm, so that curves of DSAC and of plain SAC are told apart.
    label = plan.algorithm if config.method == plan.role else config.method
    RunFolder(folder, plan.env_id).write_configs(
        {"algo": label, "env": plan.env_id, "seed": config.seed},
        {"policy": "MlpPolicy", "n_timesteps": config.total_steps, **settings},
    )


class _Evaluation(BaseCallback):
    """Scores the greedy policy on the same episodes at even intervals, and keeps the best model.

    The score at step 0 is logged but cannot win, so a fine-tuned level is never just its source.
    """

    def __init__(self, plan: LevelPlan, folder: Path, progress: Progress) -> None:
        super().__init__()
        batch = plan.make_env(aids=False).make_batch(_EVALUATION_EPISODES[plan.role])
        self._env: VecEnv = VecMonitor(BatchVecEnv(batch, plan.time_limit, _EVALUATION_SEED))
        self._folder, self._progress, self._total = folder, progress, plan.config.total_steps
        self._log: dict[str, list[Any]] = {"timesteps": [], "results": [], "ep_lengths": [], "successes": []}
        self._best = -np.inf

    def _on_training_start(self) -> None:
        self._evaluate()

    def _on_step(self) -> bool:
        if self.num_timesteps * _EVALUATIONS // self._total >= len(self._log["timesteps"]) < _EVALUATIONS:
            self._evaluate()
        elif self.n_calls % 20 == 0:
            self._progress(min(self.num_timesteps, self._total), self._total)
        return True

    def _on_training_end(self) -> None:
        self._evaluate()

    def _evaluate(self) -> None:
        successes: list[bool] = []

        def note_success(local: dict[str, Any], _: dict[str, Any]) -> None:
            if local["done"]:
                successes.append(local["info"]["is_success"])

        returns, lengths = evaluate_policy(
            self.model, self._env, self._env.num_envs, return_episode_rewards=True, callback=note_success
        )
        for key, value in zip(self._log, (self.num_timesteps, returns, lengths, successes), strict=True):
            self._log[key].append(value)
        with atomic_write(self._folder / "evaluations.npz") as temporary:
            np.savez_compressed(temporary, allow_pickle=False, **self._log)
        score = float(np.mean(returns))
        if self.num_timesteps > 0 and score >= self._best:
            self._best = score
            save_model(self.model, self._folder / BEST_MODEL)
        done = min(self.num_timesteps, self._total)
        self._progress(done, self._total, mean_return=score, success_rate=float(np.mean(successes)))
