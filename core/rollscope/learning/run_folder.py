"""Writes a training run in RL Zoo's layout, which the catalog and other people's tools both read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rollscope.files import atomic_write
from rollscope.formats.checkpoints.sb3_zip import NORMALISED_KEY

# Training state that a checkpoint does not need; the log folder would also leak a local path.
_LEFT_OUT = ["_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer", "tensorboard_log"]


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
        self._folder = folder
        self._interval = interval
        self._total_steps = total_steps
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
    optimisers: list[Any] = [
        module.optimizer for module in model.policy.modules() if hasattr(module, "optimizer")
    ]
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
