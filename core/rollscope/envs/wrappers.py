"""Wrappers that agents are commonly trained with, rewritten so that they need neither torch nor RL Zoo.

`_ALLOWED` lists every wrapper that a `WrapperSpec` may name without `--import`.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from rollscope import user_code
from rollscope.envs.atari import NEW_LIFE, AtariFrames
from rollscope.envs.batch import Start, Step
from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import UsageError, missing_extra

Env = gym.Env[Any, Any]
ChannelsOrder = str | Mapping[str, str | None] | None
"""`first` or `last`, for a whole observation or for each key of a dict."""
CONTACT_INPUTS = 84
"""Six numbers for each of the 14 bodies of Ant and of Humanoid, at the end of the observation."""
VELOCITIES = {
    "CartPole": [1, 3],
    "MountainCar": [1],
    "MountainCarContinuous": [1],
    "Pendulum": [2],
    "LunarLander": [2, 3, 5],
    "LunarLanderContinuous": [2, 3, 5],
}
_MAX_REPEATS = 256
MINIGRID_WRAPPERS = (
    *("FlatObsWrapper", "FullyObsWrapper", "ImgObsWrapper", "OneHotPartialObsWrapper"),
    *("RGBImgObsWrapper", "RGBImgPartialObsWrapper", "SymbolicObsWrapper", "ViewSizeWrapper"),
)


def is_image(space: Space) -> bool:
    """To Stable-Baselines3, a grid of bytes is an image only if its bounds are 0 and 255."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def stacking_axis(space: Space, order: str | None = None) -> int:
    """With no `order`, the last axis, unless it is a grid of bytes whose first axis is its shortest."""
    if order is not None:
        return {"first": 0, "last": -1}[order]
    shape = space.shape or ()
    return 0 if len(shape) == 3 and space.dtype == np.uint8 and np.argmin(shape) == 0 else -1


def sb3_channels_order(space: Space) -> ChannelsOrder:
    """What makes `FrameStack` stack as `VecFrameStack` does; None where it does so anyway."""
    if isinstance(space, spaces.Dict):
        return {key: "last" for key, part in space.items() if sb3_channels_order(part)} or None
    return "last" if stacking_axis(space) == 0 and not is_image(space) else None


def _order_of(order: ChannelsOrder, key: str = "") -> str | None:
    return order.get(key) if isinstance(order, Mapping) else order


def stacked_space(space: Space, count: int, order: ChannelsOrder = None) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, stacked_space(space[key], count, _order_of(order, key))) for key in space])
    box, axis = _box(space), stacking_axis(space, _order_of(order))
    low, high = (np.concatenate([bound] * _repeats(count), axis) for bound in (box.low, box.high))
    return _box_between(low, high, box)


class _Rewriter(gym.Wrapper[Any, Any, Any, Any]):
    """Rewrites observations from what it remembers of the episode."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        observation, info = self.env.reset(seed=seed, options=options)
        self.forget()
        return self.rewrite(observation, None, info), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.rewrite(observation, action, info), reward, terminated, truncated, info

    def forget(self) -> None:
        raise NotImplementedError

    def rewrite(self, observation: Any, action: Any, info: dict[str, Any]) -> Any:
        """`action` led to the observation; it is None after a reset."""
        raise NotImplementedError


class FrameStack(_Rewriter):
    """`VecFrameStack` for one env: newest last, and zeros where the episode is too young.

    With `padding="first"`, copies of the first frame stand there, as in Gymnasium's frame stack.
    """

    def __init__(
        self, env: Env, n_stack: int, channels_order: ChannelsOrder = None, padding: str = "zeros"
    ) -> None:
        super().__init__(env)
        self.observation_space = stacked_space(env.observation_space, n_stack, channels_order)
        self._count = n_stack
        self._order = channels_order
        self._pad: Callable[[Array], Array] = np.asarray if padding == "first" else np.zeros_like
        self._frames: list[Any] = []

    def forget(self) -> None:
        self._frames = []

    def rewrite(self, observation: Any, action: Any, info: dict[str, Any]) -> Any:
        if info.get(NEW_LIFE):
            self.forget()
        is_dict = isinstance(observation, dict)
        frame = (
            {key: np.array(part) for key, part in observation.items()} if is_dict else np.array(observation)
        )
        self._frames = [*self._frames, frame][-self._count :]
        space = self.env.observation_space
        if isinstance(space, spaces.Dict):
            return {key: self._join([past[key] for past in self._frames], space[key], key) for key in space}
        return self._join(self._frames, space)

    def _join(self, frames: list[Array], space: Space, key: str = "") -> Array:
        padding = [self._pad(frames[0])] * (self._count - len(frames))
        return np.concatenate(padding + frames, stacking_axis(space, _order_of(self._order, key)))


class TimeFeature(_Rewriter):
    """sb3-contrib's `TimeFeatureWrapper`: appends the share of the time limit that is left."""

    def __init__(self, env: Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        box = _box(_state_space(env))
        self._dtype = box.dtype
        longer = _box_between(np.append(box.low, 0), np.append(box.high, 1), box)
        self.observation_space = _with_state(env.observation_space, longer)
        self._limit = (env.spec and env.spec.max_episode_steps) or max_steps
        self._frozen = test_mode
        self._steps = 0

    def forget(self) -> None:
        self._steps = 0

    def rewrite(self, observation: Any, action: Any, info: dict[str, Any]) -> Any:
        left = np.array(1 if self._frozen else 1 - self._steps / self._limit, self._dtype)
        self._steps += 1
        return _map_state(observation, lambda state: np.append(state, left))


class History(_Rewriter):
    """RL Zoo's `HistoryWrapper`: the last `horizon` observations, then the last `horizon` actions."""

    def __init__(self, env: Env, horizon: int = 2) -> None:
        super().__init__(env)
        self._boxes = (_box(_state_space(env)), _box(env.action_space))
        self._horizon = _repeats(horizon)
        low = np.concatenate([np.tile(box.low, horizon) for box in self._boxes])
        high = np.concatenate([np.tile(box.high, horizon) for box in self._boxes])
        self.observation_space = _with_state(env.observation_space, _box_between(low, high, self._boxes[0]))
        self.forget()

    def forget(self) -> None:
        self._states, self._actions = (
            np.zeros((self._horizon, *box.shape), box.dtype) for box in self._boxes
        )

    def rewrite(self, observation: Any, action: Any, info: dict[str, Any]) -> Any:
        def remember(state: Array) -> Array:
            self._states = np.vstack([self._states[1:], state])
            if action is not None:
                self._actions = np.vstack([self._actions[1:], action])
            return np.append(self._states, self._actions).astype(self._boxes[0].dtype)

        return _map_state(observation, remember)


class InfoActionMasks(_Rewriter):
    """Offers the `action_mask` that an env such as Taxi puts in its `info` as `action_masks()`."""

    def forget(self) -> None:
        self._mask: Array = np.zeros(0, bool)

    def rewrite(self, observation: Any, action: Any, info: dict[str, Any]) -> Any:
        self._mask = np.asarray(info["action_mask"], bool)
        return observation

    def action_masks(self) -> Array:
        return self._mask


class FrameSkip(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, skip: int = 4) -> None:
        super().__init__(env)
        self._skip = _repeats(skip)

    def step(self, action: Any) -> Step:
        total = 0.0
        for _ in range(self._skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class StopOnSuccess(gym.Wrapper[Any, Any, Any, Any]):
    """RL Zoo's `TruncatedOnSuccessWrapper`, without its reward offset."""

    def __init__(self, env: Env, n_successes: int = 1) -> None:
        super().__init__(env)
        self._needed = n_successes
        self._streak = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        self._streak = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._streak = self._streak + 1 if info.get("is_success") else 0
        return observation, reward, terminated, truncated or self._streak >= self._needed, info


class FixedStart(gym.Wrapper[Any, Any, Any, Any]):
    """Every episode starts from one seed, whichever it is given."""

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env)
        self._seed = seed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        return self.env.reset(seed=self._seed, options=options)


class ActionIndices(gym.Wrapper[Any, Any, Any, Any]):
    """Stable-Baselines3 ignores a space's `start`: the env is given the chosen index, counted from zero."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        space: Any = env.action_space
        is_single = isinstance(space, spaces.Discrete)
        self.action_space = spaces.Discrete(space.n) if is_single else spaces.MultiDiscrete(space.nvec)


def channels_first(env: Env) -> Env:
    """`VecTransposeImage`: the channels of every image move from its last axis to its first."""

    def moved(space: Space) -> Space:
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, moved(part)) for key, part in space.items()])
        if not is_image(space) or stacking_axis(space) == 0:
            return space
        height, width, channels = _box(space).shape
        return spaces.Box(0, 255, (channels, height, width), np.uint8)

    def move(observation: Any, space: Space) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: move(observation[key], part) for key, part in space.items()}
        is_moved = np.shape(observation) != space.shape and len(space.shape or ()) == 3
        return np.transpose(observation, (2, 0, 1)) if is_moved else observation

    wanted = moved(env.observation_space)
    return TransformObservation(env, lambda observation: move(observation, wanted), wanted)


def hide_velocity(env: Env) -> Env:
    """RL Zoo's `MaskVelocityWrapper`, which makes a task need memory."""
    name = env.spec.name if env.spec else ""
    if name not in VELOCITIES:
        raise ValueError(f"it knows the velocities of {', '.join(VELOCITIES)} only")
    return _zero_inputs(env, VELOCITIES[name])


def _zero_inputs(env: Env, indices: Sequence[int]) -> Env:
    hidden = np.zeros(_box(env.observation_space).shape, bool)
    hidden[list(indices)] = True
    return TransformObservation(env, lambda state: np.where(hidden, 0, state), env.observation_space)


def zero_contact_forces(env: Env, append: bool) -> Env:
    """Ant-v4 leaves the forces out, so they are appended; Humanoid-v4 has them, so they are blanked."""
    if not append:
        return _zero_inputs(env, range(-CONTACT_INPUTS, 0))
    space = spaces.Box(-np.inf, np.inf, (_box(env.observation_space).shape[0] + CONTACT_INPUTS,), np.float64)
    return TransformObservation(env, lambda state: np.append(state, np.zeros(CONTACT_INPUTS)), space)


def join_keys(env: Env, keys: Sequence[str]) -> Env:
    """Parts of a dict observation end to end, as the first versions of HER fed them to a network."""
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not set(keys) <= set(space.keys()):
        raise ValueError(f"it needs a dict observation with the keys {', '.join(keys)}")
    boxes = [_box(space[key]) for key in keys]
    low, high = np.concatenate([box.low for box in boxes]), np.concatenate([box.high for box in boxes])
    joined = _box_between(low, high, boxes[0])
    return TransformObservation(env, lambda parts: np.concatenate([parts[key] for key in keys]), joined)


def _repeats(count: int) -> int:
    if not isinstance(count, int) or not 1 <= count <= _MAX_REPEATS:
        raise ValueError(f"{count!r} is not a whole number from 1 to {_MAX_REPEATS}")
    return count


def _box(space: Space) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise ValueError(f"it needs a Box space, not {type(space).__name__}")
    return space


def _box_between(low: Array, high: Array, like: spaces.Box) -> spaces.Box:
    return spaces.Box(low.astype(like.dtype), high.astype(like.dtype), dtype=like.dtype.type)


# In a goal env, these wrappers act on the `observation` key alone.
def _state_space(env: Env) -> Space:
    space = env.observation_space
    return space["observation"] if isinstance(space, spaces.Dict) else space


def _with_state(space: Space, state: Space) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict(list({**space.spaces, "observation": state}.items()))
    return state


def _map_state(observation: Any, change: Callable[[Array], Array]) -> Any:
    if isinstance(observation, Mapping):
        return {**observation, "observation": change(observation["observation"])}
    return change(observation)


def _baselines_atari(env: Env) -> Env:
    return FrameStack(AtariFrames(env, terminal_on_life_loss=False), 4)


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
    "action_indices": ActionIndices,
    "atari": AtariFrames,
    "baselines_atari": _baselines_atari,
    "channels_first": channels_first,
    "clip_action": gym.wrappers.ClipAction,
    "filter_keys": gym.wrappers.FilterObservation,
    "fixed_start": FixedStart,
    "flatten": gym.wrappers.FlattenObservation,
    "frame_skip": FrameSkip,
    "frame_stack": FrameStack,
    "greyscale": gym.wrappers.GrayscaleObservation,
    "hide_velocity": hide_velocity,
    "history": History,
    "info_action_masks": InfoActionMasks,
    "join_keys": join_keys,
    "opencv_greyscale": _opencv_greyscale,
    "pick_key": _pick_key,
    "rescale_action": gym.wrappers.RescaleAction,
    "rescale_observation": gym.wrappers.RescaleObservation,
    "resize": _resize,
    "stack_on_new_axis": gym.wrappers.FrameStackObservation,
    "stop_on_success": StopOnSuccess,
    "time_aware": gym.wrappers.TimeAwareObservation,
    "time_feature": TimeFeature,
    "time_limit": gym.wrappers.TimeLimit,
    "zero_contact_forces": zero_contact_forces,
    **{name: partial(_minigrid, name) for name in MINIGRID_WRAPPERS},
}


def find_wrapper(name: str) -> Callable[..., Env]:
    if ":" in name:
        own: Callable[..., Env] = user_code.resolve(name)
        return own
    if name not in _ALLOWED:
        raise UsageError(f"There is no wrapper called '{name}'. Give one of your own as module:Class.")
    return _ALLOWED[name]
