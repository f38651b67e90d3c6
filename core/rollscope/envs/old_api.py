"""Runs an env written for `gym` under Gymnasium's API."""

import inspect
import random
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.spaces import rebuild_space


def needs_adapter(creator: object) -> bool:
    """Whether a class is not a Gymnasium env, or is one in name only."""
    if not isinstance(creator, type):
        return False
    return not (issubclass(creator, gym.Env) and _accepts(creator.reset, "seed"))


class OldApiEnv(gym.Env[Any, Any]):
    """Accepts both of gym's APIs, whichever version is installed and whichever the env was written for.

    Shimmy has one adapter for each and needs `gym` itself, so it would have to be told which applies.
    """

    def __init__(self, env: Any, render_mode: str | None = None) -> None:
        self.old_env = env
        self.observation_space = rebuild_space(env.observation_space, _read_live_space)
        self.action_space = rebuild_space(env.action_space, _read_live_space)
        self.render_mode = render_mode
        old = getattr(env, "metadata", {})
        frame_rate = old.get("render_fps") or old.get("video.frames_per_second") or 30
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": frame_rate}
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            # Many such envs draw their start state from the global generators.
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
        if "seed" in inspect.signature(getattr(self.old_env, "unwrapped", self.old_env).reset).parameters:
            result = self.old_env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self.old_env, "seed"):
                self.old_env.seed(seed)
            result = self.old_env.reset()
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, *ends, info = self.old_env.step(action)
        if len(ends) == 1:
            truncated = bool(ends[0] and info.get("TimeLimit.truncated", False))
            ends = [ends[0] and not truncated, truncated]
        return observation, float(reward), bool(ends[0]), bool(ends[1]), info

    def render(self) -> Any:
        if "mode" in inspect.signature(self.old_env.render).parameters:
            return self.old_env.render(mode="rgb_array")
        self.old_env.render_mode = "rgb_array"
        return self.old_env.render()

    def close(self) -> None:
        if hasattr(self.old_env, "close"):
            self.old_env.close()


def _accepts(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _read_live_space(space: object) -> tuple[str, dict[str, Any]]:
    return type(space).__name__, vars(space)
