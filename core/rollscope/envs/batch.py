"""Envs that simulate many copies of themselves in one set of arrays."""

from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import gymnasium as gym
import numpy as np

from rollscope.episode import Array

SIGNALS = "rollscope_signals"
"""The `info` key under which a Gymnasium env may report a mapping of arrays about the step just taken,
with the same names and shapes every time. They are stored in `Episode.signals`."""


Start = tuple[Any, dict[str, Any]]
Step = tuple[Any, Any, bool, bool, dict[str, Any]]
"""What a Gymnasium env's `reset` and `step` return."""


class Outcome(NamedTuple):
    """[B] each. Rows that were not active hold nothing of meaning."""

    rewards: Array
    terminated: Array
    success: Array


class Simulations(Protocol):
    """B independent copies of an env, without a time limit. The spaces are those of one copy.

    A batch may also have `get_poses()`, [B, p]; `get_signals()`, a mapping of [B, ...] arrays about the
    step just taken, which are stored in `Episode.signals`; `get_info()`, the same for [B] floats and
    `Episode.info`; and `has_success = False`, where `Outcome.success` means nothing.
    """

    count: int
    observation_space: gym.spaces.Box

    @property
    def action_space(self) -> gym.Space[Any]:
        """Any space whose samples are arrays or whole numbers."""

    def reset(self, row: int, rng: np.random.Generator) -> None:
        """Start an episode that depends on `rng` alone. The row keeps drawing from it."""

    def observe(self) -> Array:
        """[B, ...], a new array."""

    def step(self, actions: Array, active: Array) -> Outcome:
        """Advance the rows where `active` is true, and leave the others as they are."""


class EnvBatch(Simulations, Protocol):
    """Simulations that can be trained in."""

    def restart(self, row: int) -> None:
        """Start the row's next episode, which may carry on from where the last one left the body."""


@runtime_checkable
class Batchable(Protocol):
    def make_batch(self, count: int) -> EnvBatch: ...


Batch = TypeVar("Batch", bound=EnvBatch)
_ONLY_ROW = np.ones(1, dtype=bool)


class SingleEnv(gym.Env[Array, Array], Generic[Batch]):
    """A batch of one, as a Gymnasium env. Subclasses say how to make the batch."""

    def __init__(self) -> None:
        self.batch = self.make_batch(1)
        self.observation_space = self.batch.observation_space
        self.action_space = self.batch.action_space
        self._started = False

    def make_batch(self, count: int) -> Batch:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        if seed is None and self._started:
            self.batch.restart(0)
        else:
            self.batch.reset(0, self.np_random)
        self._started = True
        return self.batch.observe()[0], {}

    def step(self, action: Array) -> Step:
        rewards, terminated, success = self.batch.step(np.asarray(action)[None], _ONLY_ROW)
        numbers: dict[str, Array] = getattr(self.batch, "get_info", dict)()
        info: dict[str, Any] = {name: values[0].item() for name, values in numbers.items()}
        if getattr(self.batch, "has_success", True):
            info["is_success"] = bool(success[0])
        if (get_signals := getattr(self.batch, "get_signals", None)) is not None:
            info[SIGNALS] = {name: np.array(values[0]) for name, values in get_signals().items()}
        return self.batch.observe()[0], float(rewards[0]), bool(terminated[0]), False, info


class PosableEnv(SingleEnv[Batch]):
    """For a batch that has `get_poses`."""

    _shown: Array | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        self._shown = None
        return super().reset(seed=seed, options=options)

    def step(self, action: Array) -> Step:
        self._shown = None
        return super().step(action)

    def get_pose(self) -> Array:
        pose: Array = cast(Any, self.batch).get_poses()[0] if self._shown is None else self._shown
        return pose

    def set_pose(self, pose: Array) -> None:
        """Changes what is drawn until the next step, and not the simulation."""
        self._shown = pose


def unbounded_box(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)


def symmetric_box(size: int, limit: float = 1.0) -> gym.spaces.Box:
    return gym.spaces.Box(-limit, limit, (size,), np.float32)
