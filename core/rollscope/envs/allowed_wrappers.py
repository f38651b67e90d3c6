"""The allow-list: every wrapper that a `WrapperSpec` may name without `--import`."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope import user_code
from rollscope.envs import wrappers
from rollscope.envs.atari import AtariFrames
from rollscope.envs.wrappers import Env
from rollscope.errors import UsageError, missing_extra

MINIGRID_WRAPPERS = (
    "FlatObsWrapper",
    "FullyObsWrapper",
    "ImgObsWrapper",
    "OneHotPartialObsWrapper",
    "RGBImgObsWrapper",
    "RGBImgPartialObsWrapper",
    "SymbolicObsWrapper",
    "ViewSizeWrapper",
)


def _baselines_atari(env: Env) -> Env:
    return wrappers.FrameStack(AtariFrames(env, terminal_on_life_loss=False), 4)


def _resize(env: Env, shape: int | Sequence[int]) -> Env:
    height, width = (shape, shape) if isinstance(shape, int) else shape
    if max(height, width) > 4096:
        raise ValueError("an image cannot be that large")
    return gym.wrappers.ResizeObservation(env, (height, width))


def _opencv_greyscale(env: Env, keep_dim: bool = False) -> Env:
    """Until version 1.0, Gymnasium weighed the colours as OpenCV does."""
    try:
        import cv2
    except ImportError as error:
        raise missing_extra("GrayScaleObservation", "atari") from error
    space: Any = gym.wrappers.GrayscaleObservation(env, keep_dim).observation_space
    return gym.wrappers.TransformObservation(
        env, lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).reshape(space.shape), space
    )


def _pick_key(env: Env, key: str) -> Env:
    space: Any = env.observation_space
    return gym.wrappers.TransformObservation(env, lambda parts: parts[key], space[key])


def _minigrid(name: str, env: Env, **kwargs: Any) -> Env:
    try:
        module = importlib.import_module("minigrid.wrappers")
    except ImportError as error:
        raise missing_extra(name, "minigrid") from error
    wrapped: Env = getattr(module, name)(env, **kwargs)
    return wrapped


_ALLOWED: dict[str, Callable[..., Env]] = {
    "action_indices": wrappers.ActionIndices,
    "atari": AtariFrames,
    "baselines_atari": _baselines_atari,
    "channels_first": wrappers.channels_first,
    "clip_action": gym.wrappers.ClipAction,
    "filter_keys": gym.wrappers.FilterObservation,
    "flatten": gym.wrappers.FlattenObservation,
    "frame_skip": wrappers.FrameSkip,
    "frame_stack": wrappers.FrameStack,
    "greyscale": gym.wrappers.GrayscaleObservation,
    "hide_velocity": wrappers.hide_velocity,
    "history": wrappers.History,
    "info_action_masks": wrappers.InfoActionMasks,
    "join_keys": wrappers.join_keys,
    "opencv_greyscale": _opencv_greyscale,
    "pick_key": _pick_key,
    "rescale_action": gym.wrappers.RescaleAction,
    "rescale_observation": gym.wrappers.RescaleObservation,
    "resize": _resize,
    "stack_on_new_axis": gym.wrappers.FrameStackObservation,
    "stop_on_success": wrappers.StopOnSuccess,
    "time_aware": gym.wrappers.TimeAwareObservation,
    "time_feature": wrappers.TimeFeature,
    "time_limit": gym.wrappers.TimeLimit,
    "zero_contact_forces": wrappers.zero_contact_forces,
    **{name: partial(_minigrid, name) for name in MINIGRID_WRAPPERS},
}


def find_wrapper(name: str) -> Callable[..., Env]:
    if ":" in name:
        own: Callable[..., Env] = user_code.resolve(name)
        return own
    if name not in _ALLOWED:
        raise UsageError(f"There is no wrapper called '{name}'. Give one of your own as module:Class.")
    return _ALLOWED[name]
