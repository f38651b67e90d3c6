"""Runs a Stable-Baselines3 model so that it can be resumed, and stops it when it diverges."""

import os
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

from rollscope.episode import Array
from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun

# Each algorithm has some of these.
_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "_current_progress_remaining",
    "exploration_rate",
)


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
        moments = {"returns": normaliser.ret_rms} | {
            f"observations.{key}": one
            for key, one in (seen if isinstance(seen, dict) else {"": seen}).items()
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
        _, names = self._model._get_torch_save_params()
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
