"""The env arguments and wrappers that an RL Zoo config names, in terms of the allow-list."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rollscope import user_code
from rollscope.envs.wrappers import MINIGRID_WRAPPERS
from rollscope.errors import FormatError, UsageError
from rollscope.formats.checkpoints.configs import literal_mapping, read_config
from rollscope.formats.checkpoints.runs import Run
from rollscope.specs import WrapperSpec

# The same classes have lived in all of these: RL Zoo's `utils` became `rl_zoo3`, and gym Gymnasium.
_KNOWN_HOMES = re.compile(
    r"(stable_baselines3?|sb3_contrib|rl_zoo3?|gym|gymnasium|gym_minigrid|minigrid)(\..+)?|utils\.wrappers"
)
_BY_CLASS = {
    "AtariWrapper": "atari",
    "ClipAction": "clip_action",
    "DoneOnSuccessWrapper": "stop_on_success",
    "FilterObservation": "filter_keys",
    "FlattenObservation": "flatten",
    "FrameSkip": "frame_skip",
    "FrameStack": "stack_on_new_axis",
    "FrameStackObservation": "stack_on_new_axis",
    "GrayScaleObservation": "opencv_greyscale",
    "GrayscaleObservation": "greyscale",
    "HistoryWrapper": "history",
    "HistoryWrapperObsDict": "history",
    "MaskVelocityWrapper": "hide_velocity",
    "RescaleAction": "rescale_action",
    "RescaleObservation": "rescale_observation",
    "ResizeObservation": "resize",
    "TimeAwareObservation": "time_aware",
    "TimeFeatureWrapper": "time_feature",
    "TimeLimit": "time_limit",
    "TruncatedOnSuccessWrapper": "stop_on_success",
    "VecExtractDictObs": "pick_key",
    "VecFrameStack": "frame_stack",
    "YAMLCompatResizeObservation": "resize",
    **{name: name for name in MINIGRID_WRAPPERS},
}
_RENAMED_ARGUMENTS = {"num_stack": "stack_size"}
_IGNORED_ARGUMENTS = {"clip_reward", "reward_offset", "lz4_compress"}
_INVISIBLE = {
    "Monitor", "RecordEpisodeStatistics", "VecMonitor", "VecCheckNan", "VecTransposeImage",
    # Its statistics are never saved; `normalisation` reports that.
    "NormalizeObservation",
}  # fmt: skip
_CHANGE_REWARDS = {
    "ClipReward",
    "ClipRewardEnv",
    "NormalizeReward",
    "DelayedRewardWrapper",
    "TransformReward",
}


@dataclass(frozen=True, kw_only=True)
class ConfiguredWrappers:
    wrappers: tuple[WrapperSpec, ...]
    clips_rewards: bool
    changes_rewards: bool


def training_kwargs(run: Run) -> dict[str, Any]:
    """Those from RL Zoo's command line replace the config's as a whole."""
    kwargs = run.arguments.get("env_kwargs") or run.config.get("env_kwargs")
    if not kwargs and run.config_folder and (hub_file := run.config_folder / "env_kwargs.yml").is_file():
        kwargs = read_config(hub_file)
    return _plain_kwargs(kwargs or {}, run)


def evaluation_kwargs(run: Run) -> dict[str, Any]:
    """What RL Zoo's logged evaluations ran under: `eval_env_kwargs`, in place of those of training."""
    kwargs = run.arguments.get("eval_env_kwargs")
    return _plain_kwargs(kwargs, run) if kwargs else training_kwargs(run)


def _plain_kwargs(source: object, run: Run) -> dict[str, Any]:
    plain = literal_mapping(source) if isinstance(source, str) else source
    if not isinstance(plain, dict):
        raise FormatError(
            f"env_kwargs in {run.config_folder} are more than plain values, and are never evaluated. "
            "Write them as 'name: value' lines."
        )
    return dict(plain)


def configured_wrappers(run: Run) -> ConfiguredWrappers:
    """In RL Zoo's order: `env_wrapper`, `vec_env_wrapper`, then `frame_stack`."""
    wrappers, clips, changes = [], False, False
    for path, kwargs in (*_entries(run, "env_wrapper"), *_entries(run, "vec_env_wrapper")):
        module, _, name = path.replace(":", ".").rpartition(".")
        known = _KNOWN_HOMES.fullmatch(module) is not None
        if known and (name in _INVISIBLE or name in _CHANGE_REWARDS):
            changes |= name in _CHANGE_REWARDS
        elif known and name in _BY_CLASS:
            clips |= name == "AtariWrapper" and bool(kwargs.get("clip_reward", True))
            changes |= bool(kwargs.get("reward_offset"))
            kept = {_RENAMED_ARGUMENTS.get(k, k): v for k, v in kwargs.items() if k not in _IGNORED_ARGUMENTS}
            wrappers.append(WrapperSpec(name=_BY_CLASS[name], kwargs=kept))
        elif user_code.is_trusted(module):
            wrappers.append(WrapperSpec(name=f"{module}:{name}", kwargs=kwargs))
        else:
            raise UsageError(
                f"{run.config_folder}/config.yml names the wrapper {path[:200]}, which is not part of "
                f"Rollscope. If you trust it, start with: --import {module[:200] or 'ITS_MODULE'}"
            )
    if (count := run.config.get("frame_stack")) not in (None, 0, 1):
        count = (
            int(count)
            if isinstance(count, float | str) and str(count).removesuffix(".0").isdecimal()
            else count
        )
        wrappers.append(WrapperSpec(name="frame_stack", kwargs={"n_stack": count}))
    return ConfiguredWrappers(wrappers=tuple(wrappers), clips_rewards=clips, changes_rewards=changes)


def _entries(run: Run, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each entry is a dotted path, or a mapping from one to its arguments."""
    setting = run.config.get(key) or []
    for entry in setting if isinstance(setting, list) else [setting]:
        pairs = list(entry.items()) if isinstance(entry, dict) else [(entry, None)]
        if len(pairs) != 1 or not isinstance(pairs[0][0], str) or not isinstance(pairs[0][1], dict | None):
            raise FormatError(
                f"'{key}' in {run.config_folder}/config.yml is not a list of wrappers. Give each as "
                "module.Class, with any arguments indented below it."
            )
        yield pairs[0][0], pairs[0][1] or {}
