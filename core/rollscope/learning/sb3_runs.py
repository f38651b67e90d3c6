"""Runs a Stable-Baselines3 model: on batched envs, resumably, watched for divergence, in RL Zoo's layout."""

import os
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import yaml
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from rollscope.envs.batch import EnvBatch
from rollscope.episode import Array
from rollscope.files import atomic_write
from rollscope.formats.checkpoints.sb3_zip import NORMALISED_KEY
from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun

# Training state that a checkpoint does not need; the log folder would also leak a local path.
_LEFT_OUT = ["_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer", "tensorboard_log"]
# Each algorithm has some of these.
_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "_current_progress_remaining",
    "exploration_rate",
)


class RunFolder:
    def __init__(self, path: Path, env_id: str) -> None:
        self.path = path
        self._env_name = env_id.replace("/", "-")
        self.config_folder = path / self._env_name
        self.final_model = path / f"{self._env_name}.zip"

    def write_configs(self, arguments: Mapping[str, Any], hyperparameters: Mapping[str, Any]) -> None:
        for name, content in (("args.yml", arguments), ("config.yml", hyperparameters)):
            with atomic_write(self.config_folder / name) as temporary:
                temporary.write_text(yaml.safe_dump(dict(content)), encoding="utf-8")

    def save_checkpoint(self, model: BaseAlgorithm) -> None:
        step = model.num_timesteps
        statistics = self.path / f"rl_model_vecnormalize_{step}_steps.pkl"
        _save(model, self.path / f"rl_model_{step}_steps.zip", statistics)

    def save_final(self, model: BaseAlgorithm) -> None:
        _save(model, self.final_model, self.config_folder / "vecnormalize.pkl")


class SaveCheckpoints(BaseCallback):
    """Saves every `interval` env steps, up to but not at `total_steps`, where the final model stands."""

    def __init__(self, folder: RunFolder, interval: int, total_steps: int, first_step: int = 0) -> None:
        super().__init__()
        self._folder, self._interval, self._total_steps = folder, interval, total_steps
        self._saved = first_step // interval

    def _on_step(self) -> bool:
        due = self.num_timesteps // self._interval
        if due > self._saved and self.num_timesteps < self._total_steps:
            self._saved = due
            self._folder.save_checkpoint(self.model)
        return True


def _save(model: BaseAlgorithm, checkpoint: Path, statistics: Path) -> None:
    # Statistics go first, so that a checkpoint is never seen without them.
    if (normaliser := model.get_vec_normalize_env()) is not None:
        with atomic_write(statistics) as temporary:
            normaliser.save(str(temporary))
    save_model(model, checkpoint)


def save_model(model: BaseAlgorithm, checkpoint: Path) -> None:
    # Optimiser moments are two thirds of a zip. Without them it still loads in Stable-Baselines3.
    optimisers: list[Any] = [getattr(module, "optimizer", None) for module in model.policy.modules()]
    moments = {optimiser: optimiser.state for optimiser in optimisers if optimiser is not None}
    # The last observations are left out, and with them the only trace of VecNormalize in a zip.
    normaliser = model.get_vec_normalize_env()
    setattr(model, NORMALISED_KEY, normaliser is not None and normaliser.norm_obs)
    try:
        for optimiser in moments:
            optimiser.state = {}
        with atomic_write(checkpoint) as temporary:
            model.save(temporary, exclude=[*_LEFT_OUT, "replay_buffer_class", "replay_buffer_kwargs"])
    finally:
        for optimiser, state in moments.items():
            optimiser.state = state


def restore_model(model: BaseAlgorithm, saved: SavedRun, logs: Sequence[Path]) -> None:
    """Put back all but the envs, whose episodes begin again. `logs` are cut back to where they then stood."""
    saved.keep(
        weights=_Weights(model),
        counters=Fields(model, *(name for name in _COUNTERS if hasattr(model, name))),
        logs=_LogSizes(logs),
    )
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        saved.keep(buffer=_Buffer(buffer))
    if (normaliser := model.get_vec_normalize_env()) is not None:
        seen = normaliser.obs_rms if normaliser.norm_obs else {}
        by_key = seen if isinstance(seen, dict) else {"": seen}
        moments = {"returns": normaliser.ret_rms} | {
            f"observations.{key}": one for key, one in by_key.items()
        }
        saved.keep(**{name: running_moments(one) for name, one in moments.items()})
    if saved.step:
        # The first seed would replay the first start states and the first noise.
        model.set_random_seed(int(np.random.default_rng([model.seed or 0, saved.step]).integers(2**31)))


def running_moments(moments: object) -> Fields:
    return Fields(moments, "mean", "var", "count")


def learn(
    model: BaseAlgorithm, steps: int, callbacks: Sequence[BaseCallback], saved: SavedRun, least_saves: int
) -> None:
    """Learn until `steps` in all."""
    saving = _CheckAndSave(saved, max(1, steps // least_saves))
    try:
        model.learn(steps - saved.step, callback=[saving, *callbacks], reset_num_timesteps=not saved.step)
    except (ValueError, RuntimeError):
        # Within one update, torch may refuse to draw from a NaN distribution before the weights are checked.
        _check_weights(model)
        raise


class _CheckAndSave(BaseCallback):
    """It runs before the other callbacks, so that none of them saves a model that has diverged."""

    def __init__(self, saved: SavedRun, interval: int) -> None:
        super().__init__()
        self._saved, self._interval = saved, interval
        self._saves = saved.step // interval

    def _on_rollout_start(self) -> None:
        """Between an update and the next step, where the buffer and the weights agree."""
        _check_weights(self.model)
        step = self.model.num_timesteps
        if step // self._interval > self._saves or (step and self._saved.is_due):
            self._saves = step // self._interval
            self._saved.save(step)

    def _on_step(self) -> bool:
        if not np.isfinite(self.locals.get("rewards", 0)).all():
            raise DivergedError("The reward", self.num_timesteps)
        return True

    def _on_training_end(self) -> None:
        _check_weights(self.model)


def _check_weights(model: BaseAlgorithm) -> None:
    """A loss that is not finite reaches the weights in the same step."""
    with torch.no_grad():
        if not torch.nn.utils.get_total_norm(list(model.policy.parameters()), foreach=True).isfinite():
            raise DivergedError("The loss", model.num_timesteps)


class _Weights:
    def __init__(self, model: BaseAlgorithm) -> None:
        self._model = model

    def state_dict(self) -> dict[str, Any]:
        return {"modules": self._model.get_parameters(), "tensors": self._tensors()}

    def load_state_dict(self, state: Mapping[str, Any], /) -> None:
        self._model.set_parameters(state["modules"])
        for name, tensor in self._tensors().items():
            # In place, since an optimiser holds them.
            tensor.data.copy_(state["tensors"][name])

    def _tensors(self) -> dict[str, torch.Tensor]:
        """Those outside any module: SAC's temperature, and the weights that ARS searches around."""
        _, names = self._model._get_torch_save_params()  # noqa: SLF001
        if hasattr(self._model, "weights"):
            names = [*names, "weights"]
        return {name: attrgetter(name)(self._model) for name in names}


class _Buffer:
    """Only the rows that are filled."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer = buffer

    def state_dict(self) -> dict[str, Any]:
        filled = {name: array[: self._buffer.size() + 1] for name, array in self._arrays()}
        return {"pos": self._buffer.pos, "full": self._buffer.full, "arrays": filled}

    def load_state_dict(self, state: Mapping[str, Any], /) -> None:
        self._buffer.pos, self._buffer.full = state["pos"], state["full"]
        for name, array in self._arrays():
            array[: len(state["arrays"][name])] = state["arrays"][name]

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        for name, value in vars(self._buffer).items():
            for key, array in value.items() if isinstance(value, dict) else [("", value)]:
                if isinstance(array, np.ndarray):
                    yield f"{name}.{key}", array


class _LogSizes:
    def __init__(self, logs: Sequence[Path]) -> None:
        self._logs = logs

    def state_dict(self) -> dict[str, int]:
        return {log.name: log.stat().st_size for log in self._logs}

    def load_state_dict(self, state: Mapping[str, int], /) -> None:
        for log in self._logs:
            os.truncate(log, min(state[log.name], log.stat().st_size))


class BatchVecEnv(VecEnv):
    """Every `reset` replays the same start states, so evaluations during one run are comparable."""

    render_mode = None

    def __init__(self, batch: EnvBatch, time_limit: int, seed: int) -> None:
        self.batch = batch
        self._time_limit = time_limit
        self._seed = seed
        self._ages = np.zeros(batch.count, dtype=int)
        self._every_row = np.ones(batch.count, dtype=bool)
        super().__init__(batch.count, batch.observation_space, batch.action_space)

    def reset(self) -> Array:
        self._ages[:] = 0
        for row in range(self.num_envs):
            self.batch.reset(row, np.random.default_rng([self._seed, row]))
        return self.batch.observe()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, terminated, success = self.batch.step(self._actions, self._every_row)
        self._ages += 1
        done = terminated | (self._ages >= self._time_limit)
        observations = self.batch.observe()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(done).tolist():
            infos[row] = {
                "terminal_observation": observations[row],
                "TimeLimit.truncated": not terminated[row],
                "is_success": bool(success[row]),
            }
            self._ages[row] = 0
            self.batch.restart(row)
        return self.batch.observe() if done.any() else observations, rewards.astype(np.float32), done, infos

    def close(self) -> None:
        """A batch holds only memory."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError("The rows of a batch have no attributes of their own.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise AttributeError("The rows of a batch have no methods of their own.")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
