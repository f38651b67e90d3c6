"""The `Trainer` of a hierarchy's levels, and of its flat baselines."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from rollscope.envs.hierarchy.partner_views import DiscriminatorBatch
from rollscope.errors import UsageError
from rollscope.files import atomic_write, file_sha256
from rollscope.formats.hierarchy_runs.level import BEST_MODEL, FINAL_MODEL, write_level_json
from rollscope.hierarchy.options import DsacConfig, KlConfig, LevelConfig, TaskConfig
from rollscope.hierarchy.training.dsac import MotionBuffer, PayBonus, TrainDiscriminator
from rollscope.hierarchy.training.kl_finetune import RememberingBuffer, hold_actor_near_start
from rollscope.hierarchy.training.plan import (
    LevelPlan,
    build_model,
    hyperparameters,
    plan_level,
    without_aids,
)
from rollscope.learning.protocol import Run, RunPlan
from rollscope.learning.saved_state import Fields, SavedRun
from rollscope.learning.sb3_runs import BatchVecEnv, RunFolder, learn, restore_model, save_model
from rollscope.progress import Progress, no_progress
from rollscope.specs import digest

_EVALUATIONS = 20
_MOST_ENVS = 4096
_EVALUATION_EPISODES = {"low": 100, "high": 30, "flat": 30}
# Far from any training seed. Rollouts seed their episodes in another way altogether.
_EVALUATION_SEED = 2**40
_VIEW_ARGUMENTS = {"low", "high", "expert", "k", "delta_max", "skill_penalty"}


def plan(config: LevelConfig, run: Run, /) -> RunPlan:
    level = plan_level(config, run.seed)
    settings = hyperparameters(level)
    if not (isinstance(count := settings["n_envs"], int) and 1 <= count <= _MOST_ENVS):
        raise UsageError(f"n_envs is {count!r}. Give a whole number from 1 to {_MOST_ENVS:,}.")
    env = BatchVecEnv(level.make_env().make_batch(count), level.time_limit, run.seed)
    build_model(level, env, settings, "cpu")
    inputs = {role: file_sha256(partner.model) for role, partner in level.partners.items()}
    if isinstance(config, TaskConfig) and config.maze:
        inputs["maze"] = digest(level.env_kwargs["layout"])
    return RunPlan(folder=run.variant.folder / level.name, inputs=inputs)


def train(config: LevelConfig, run: Run, folder: Path, progress: Progress = no_progress, /) -> None:
    """Writes the best and the final model."""
    # Checking every distribution's arguments is costly beside updates this small.
    torch.distributions.Distribution.set_default_validate_args(False)
    level, saved, log = plan_level(config, run.seed), SavedRun(folder), folder / "monitor.csv"
    settings = hyperparameters(level)
    batch = level.make_env().make_batch(int(settings["n_envs"]))
    buffers: dict[str, dict[str, Any]] = {
        "dsac": {"replay_buffer_class": MotionBuffer, "replay_buffer_kwargs": {"batch": batch}},
        "kl": {"replay_buffer_class": RememberingBuffer},
    }
    # A resumed run must not replay the first start states.
    env = VecMonitor(BatchVecEnv(batch, level.time_limit, run.seed + 2 * _EVALUATION_SEED * saved.step))
    header: dict[str, float | str] = {"t_start": env.t_start, "env_id": level.env_id}
    env.results_writer = ResultsWriter(str(log), header, override_existing=not saved.step)
    with closing(env):
        if isinstance(batch, DiscriminatorBatch) and level.algorithm == "ppo":
            model = build_model(level, PayBonus(env, batch, saved, run.seed), settings, config.device)
        else:
            model = build_model(level, env, settings | buffers.get(config.METHOD, {}), config.device)
        callbacks: list[BaseCallback] = [_Evaluation(level, folder, progress, saved)]
        if isinstance(config, DsacConfig):
            discriminator = TrainDiscriminator(
                model, config.steps, decay=config.discrim_decay, stop=config.discrim_stop, seed=run.seed
            )
            discriminator.keep_in(saved)
            callbacks.append(discriminator)
        if isinstance(config, KlConfig) and isinstance(model, SAC):
            # Before the saved weights go in, so that a resumed run is held near the same start.
            hold_actor_near_start(model, config)
        restore_model(model, saved, [log])
        _write_descriptions(level, folder, settings)
        learn(model, config.steps, callbacks, saved, _EVALUATIONS)
        save_model(model, folder / FINAL_MODEL)


def _write_descriptions(plan: LevelPlan, folder: Path, settings: Mapping[str, Any]) -> None:
    config = plan.config
    options = {key: value for key, value in plan.env_kwargs.items() if key not in _VIEW_ARGUMENTS}
    prefix = {"dsac": "discrim_", "kl": "kl_"}.get(config.METHOD)
    description = {
        "role": plan.role,
        "method": config.METHOD,
        "body": plan.body,
        "task": plan.task,
        "task_options": {} if plan.role == "low" else without_aids(options),
        "env": plan.env_id,
        "algorithm": plan.algorithm,
        "seed": plan.seed,
        "steps": config.steps,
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
    label = plan.algorithm if plan.role == config.METHOD else config.METHOD
    RunFolder(folder, plan.env_id).write_configs(
        {"algo": label, "env": plan.env_id, "seed": plan.seed},
        {"policy": "MlpPolicy", "n_timesteps": config.steps, **settings},
    )


class _Evaluation(BaseCallback):
    """Scores the greedy policy on the same episodes at even intervals, and keeps the best model.

    The score at step 0 is logged but cannot win, so a fine-tuned level is never just its source.
    """

    def __init__(self, plan: LevelPlan, folder: Path, progress: Progress, saved: SavedRun) -> None:
        super().__init__()
        batch = plan.make_env(aids=False).make_batch(_EVALUATION_EPISODES[plan.role])
        self._env: VecEnv = VecMonitor(BatchVecEnv(batch, plan.time_limit, _EVALUATION_SEED))
        self._folder, self._progress, self._total = folder, progress, plan.config.steps
        self._log: dict[str, list[Any]] = {"timesteps": [], "results": [], "ep_lengths": [], "successes": []}
        self._best = -np.inf
        saved.keep(evaluation=Fields(self, "_log", "_best"))

    def _on_training_start(self) -> None:
        if self.num_timesteps:
            self._progress(self.num_timesteps, self._total)
        else:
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
