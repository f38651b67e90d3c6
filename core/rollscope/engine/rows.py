"""A batch of B envs, one in each row: the interface that the evaluation loop steps, and its three kinds."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from gymnasium.utils import seeding

from rollscope.engine.heartbeat import beat
from rollscope.engine.probe import state_after_reset
from rollscope.engine.shared_state import SharedState
from rollscope.engine.tapped_env import TappedEnv, poser_of
from rollscope.env_info import InfoLog
from rollscope.envs.atari import NEW_LIFE
from rollscope.envs.batch import SIGNALS, Simulations
from rollscope.envs.fast import ALE_INFO, STACK, DirectFrames
from rollscope.envs.wrappers import Env
from rollscope.episode import Array
from rollscope.errors import EpisodeError, MismatchError, describe_error
from rollscope.media.video import Mp4Writer
from rollscope.policies.protocol import Observations, RunningEnv
from rollscope.specs import EnvSpec, digest

# Making an emulator takes as long as 250 steps, so those of the latest game are kept.
_idle: dict[str, list[DirectFrames]] = {}


class Transition(NamedTuple):
    """[B] each. Rows that were not stepped hold nothing of meaning."""

    rewards: Array
    terminated: Array
    truncated: Array
    signals: Mapping[str, Array]
    info: Mapping[str, Array] = {}
    """From an env that reports the same names at every step. Any other gives them in its `Ending`."""


class Ending(NamedTuple):
    success: bool | None
    film: bytes | None = None
    info: Mapping[str, Array] = {}


class RowError(EpisodeError):
    """One row's env failed. The engine knows which seed that was."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class EnvRows(ABC):
    name: str
    """The env's, for messages."""
    action_space: Space[Any]

    @abstractmethod
    def reset(self, row: int, seed: int) -> None: ...

    @abstractmethod
    def observe(self) -> Observations:
        """[B, ...], as the policy sees them."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Transition:
        """Advance the rows where `active` is true."""

    @abstractmethod
    def end(self, row: int) -> Ending: ...

    @abstractmethod
    def close(self) -> None: ...

    def state(self) -> dict[str, Array]:
        """What is stored of the present step, where there is any: `observations` and `poses`, [B, n],
        `checksums`, and the other parts of an observation of which one part is kept."""
        return {}

    def legal_actions(self, row: int) -> Array:
        raise MismatchError(
            f"This policy was trained with action masks, but {self.name} has no action_masks() method. "
            "Add it to the env, or give the wrapper that has it with --import."
        )

    def running(self, row: int) -> RunningEnv:
        raise MismatchError(f"This policy reads its env, which {self.name} does not allow. Choose another.")


class ArrayRows(EnvRows):
    """A simulator that steps all of its copies at once."""

    def __init__(self, batch: Simulations, name: str, time_limit: int | None) -> None:
        self.name, self.action_space = name, batch.action_space
        self._batch = batch
        self._time_limit = time_limit or np.inf
        self._elapsed = np.zeros(batch.count, dtype=int)
        self._success = np.zeros(batch.count, dtype=bool)
        self._observations: Array | None = None

    def reset(self, row: int, seed: int) -> None:
        self._batch.reset(row, seeding.np_random(seed)[0])
        self._elapsed[row], self._observations = 0, None

    def observe(self) -> Array:
        if self._observations is None:
            self._observations = self._batch.observe()
        return self._observations

    def state(self) -> dict[str, Array]:
        flat = self.observe().reshape(self._batch.count, -1)
        state = {"observations": flat.astype(np.float32, copy=False)}
        if (get_poses := getattr(self._batch, "get_poses", None)) is not None:
            state["poses"] = get_poses().astype(np.float32)
        return state

    def step(self, actions: Array, active: Array) -> Transition:
        rewards, terminated, success = self._batch.step(actions, active)
        self._elapsed += active
        self._success, self._observations = np.where(active, success, self._success), None
        signals: dict[str, Array] = getattr(self._batch, "get_signals", dict)()
        info: dict[str, Array] = getattr(self._batch, "get_info", dict)()
        if getattr(self._batch, "has_success", True):
            info = info | {"is_success": self._success.astype(bool)}
        return Transition(rewards, terminated, self._elapsed >= self._time_limit, signals, info)

    def end(self, row: int) -> Ending:
        return Ending(bool(self._success[row]) if getattr(self._batch, "has_success", True) else None)

    def close(self) -> None:
        """Arrays hold nothing that needs releasing."""


class AtariRows(EnvRows):
    """Atari games, with their frame stacks in one array."""

    def __init__(self, spec: EnvSpec, size: int) -> None:
        key = digest(asdict(spec))
        if key not in _idle:
            _idle.clear()
        self._spare = _idle.setdefault(key, [])
        self._spec = spec
        self._pads_with_first = spec.wrappers[-1].kwargs.get("padding") == "first"
        self._games: dict[int, tuple[int, DirectFrames]] = {}
        if not self._spare:
            self._spare.append(DirectFrames(spec))
        example = self._spare[-1]
        self.name, self.action_space = spec.id, example.action_space
        screen = (example.observation_space.shape or ())[:2]
        self._stacks = np.zeros((size, *screen, STACK), np.uint8)
        # A pixel's four frames are the bytes of one number, so a shift drops the oldest.
        self._pixels = self._stacks.view("<u4")
        self._counts = np.zeros((size, len(ALE_INFO)))

    def reset(self, row: int, seed: int) -> None:
        beat(seed)
        game = self._spare.pop() if self._spare else DirectFrames(self._spec)
        self._games[row] = seed, game
        self._push(row, game.reset(seed=seed)[0], afresh=True)

    def observe(self) -> Array:
        return self._stacks

    def step(self, actions: Array, active: Array) -> Transition:
        rewards, terminated, truncated = np.zeros(len(active)), *np.zeros((2, len(active)), dtype=bool)
        for row in active.nonzero()[0].tolist():
            seed, game = self._games[row]
            beat(seed)
            frame, rewards[row], terminated[row], truncated[row], info = game.step(int(actions[row]))
            self._push(row, frame, afresh=NEW_LIFE in info)
            self._counts[row] = game.counts()
        return Transition(
            rewards, terminated, truncated, {}, dict(zip(ALE_INFO, self._counts.T, strict=True))
        )

    def end(self, row: int) -> Ending:
        self._spare.append(self._games.pop(row)[1])
        return Ending(None)

    def close(self) -> None:
        for row in list(self._games):
            self.end(row)

    def _push(self, row: int, frame: Array, *, afresh: bool) -> None:
        if afresh:
            self._stacks[row] = frame if self._pads_with_first else 0
        self._pixels[row] >>= 8
        self._stacks[row, ..., -1:] = frame


class LeftStateError(EpisodeError):
    """An episode left something behind, so those that ran beside it or after it are not the plain loop's."""

    def __init__(self) -> None:
        super().__init__("The env keeps state from one episode to the next, so it must be run in order.")


class NewEnvs:
    """Where a row's env comes from, and what becomes of it afterwards: here, a new one for each episode."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def take(self) -> TappedEnv:
        return TappedEnv(self.spec)

    def give_back(self, tapped: TappedEnv) -> None:
        tapped.env.close()

    def close(self) -> None:
        """Closes the envs that it holds."""


class RenewedEnvs(NewEnvs):
    """Envs that are used again, after `TappedEnv.renew`."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        self._spare: list[TappedEnv] = []

    def take(self) -> TappedEnv:
        return self._spare.pop() if self._spare else super().take()

    def give_back(self, tapped: TappedEnv) -> None:
        tapped.renew()
        self._spare.append(tapped)

    def close(self) -> None:
        for tapped in self._spare:
            tapped.env.close()


class CheckedEnvs(NewEnvs):
    """New envs, each checked after its episode: one more reset must make it the same as an unused one.

    A probe plays at random, and so misses a curriculum that only a good policy moves. This does not.
    """

    def __init__(self, spec: EnvSpec, shared: SharedState) -> None:
        super().__init__(spec)
        self._shared = shared
        with closing((unused := self.take()).env):
            self._start = self._state(unused)
        shared.note_new_modules()

    def give_back(self, tapped: TappedEnv) -> None:
        with closing(tapped.env):
            if self._start is None or self._state(tapped) != self._start:
                raise LeftStateError

    def _state(self, tapped: TappedEnv) -> bytes | None:
        with suppress(Exception):
            return state_after_reset(tapped, self._shared)
        return None


class OneEnv(NewEnvs):
    """The same env for every episode. Whoever made it closes it."""

    def __init__(self, spec: EnvSpec, tapped: TappedEnv) -> None:
        super().__init__(spec)
        self._tapped = tapped

    def take(self) -> TappedEnv:
        self._tapped.last_action = None
        return self._tapped

    def give_back(self, tapped: TappedEnv) -> None:
        """It is left as its episode ended."""


class GymRows(EnvRows):
    """Ordinary Gymnasium envs, stepped one by one."""

    def __init__(
        self, supply: NewEnvs, size: int, like: Env, keep: str | None = None, films_live: bool = False
    ) -> None:
        """`like` has the spaces of the supply's envs. It may be closed."""
        self.name, self.action_space = supply.spec.id, like.action_space
        self._kept_part = keep
        self._supply = supply
        self._observation_space = like.observation_space
        self._size = size
        self._film_folder = tempfile.TemporaryDirectory() if films_live else None
        self._envs: dict[int, TappedEnv] = {}
        self._seeds: dict[int, int] = {}
        self._posers: dict[int, Any] = {}
        self._films: dict[int, Mp4Writer] = {}
        self._logs: dict[int, InfoLog] = {}
        self._observations: Any = None
        self._state: dict[str, Array] = {}
        self._parts: dict[str, Array] = {}
        self._signals: dict[str, Array] = {}

    def reset(self, row: int, seed: int) -> None:
        self._seeds[row], self._logs[row] = seed, InfoLog()
        with self._errors_of_row(row):
            tapped = self._envs[row] = self._supply.take()
            self._posers[row] = poser_of(tapped.env)
            if self._film_folder is not None:
                path = Path(self._film_folder.name) / f"{row}.mp4"
                self._films[row] = Mp4Writer(path, fps=tapped.steps_per_second)
            observation, _ = tapped.env.reset(seed=seed)
            if self._observations is None:
                self._allocate(row, observation)
            self._record(row, observation)

    def observe(self) -> Observations:
        observations: Observations = self._observations
        return observations

    def state(self) -> dict[str, Array]:
        return self._state

    def legal_actions(self, row: int) -> Array:
        legal = self._envs[row].legal_actions()
        return super().legal_actions(row) if legal is None else legal

    def running(self, row: int) -> RunningEnv:
        tapped = self._envs[row]
        return RunningEnv(tapped.bare, tapped.bare_observation, tapped.last_action)

    def step(self, actions: Array, active: Array) -> Transition:
        rewards, terminated, truncated = np.zeros(self._size), *np.zeros((2, self._size), dtype=bool)
        for row in active.nonzero()[0].tolist():
            beat(self._seeds[row])
            try:
                tapped = self._envs[row]
                observation, rewards[row], terminated[row], truncated[row], info = tapped.step(actions[row])
                self._logs[row].add(tapped.numbers)
                self._record(row, observation)
                for name, value in info.get(SIGNALS, {}).items():
                    if name not in self._signals:
                        self._signals[name] = np.zeros_like(value, shape=(self._size, *np.shape(value)))
                    self._signals[name][row] = value
            except Exception as error:
                raise RowError(row, describe_error(error)) from error
        return Transition(rewards, terminated, truncated, self._signals)

    def end(self, row: int) -> Ending:
        film = None
        if (writer := self._films.pop(row, None)) is not None:
            writer.close()
            film = writer.path.read_bytes()
        last = self._envs[row].numbers
        with self._errors_of_row(row):
            self._supply.give_back(self._envs.pop(row))
        flag = last.get("is_success", last.get("success"))
        return Ending(None if flag is None else bool(flag), film, self._logs.pop(row).arrays())

    def close(self) -> None:
        for writer in self._films.values():
            writer.close()
        # These have no episode to finish, and an error here would hide the one that stopped them.
        for tapped in self._envs.values():
            with suppress(Exception):
                self._supply.give_back(tapped)
        with suppress(Exception):
            self._supply.close()
        if self._film_folder is not None:
            self._film_folder.cleanup()

    @contextmanager
    def _errors_of_row(self, row: int) -> Iterator[None]:
        beat(self._seeds[row])
        try:
            yield
        except LeftStateError:
            raise
        except Exception as error:
            raise RowError(row, describe_error(error)) from error

    def _allocate(self, row: int, observation: Any) -> None:
        tapped = self._envs[row]
        self._observations = _empty_batch(self._observation_space, observation, self._size)
        if self._kept_part is not None:
            space = tapped.bare.observation_space
            self._parts = parts = _empty_batch(space, tapped.bare_observation, self._size)
            self._state = {"observations" if name == self._kept_part else name: parts[name] for name in parts}
        elif tapped.has_vector_observations:
            width = len(tapped.vector_observation())
            self._state["observations"] = np.zeros((self._size, width), dtype=np.float32)
        if (poser := self._posers[row]) is not None:
            self._state["poses"] = np.zeros((self._size, len(poser.get_pose())), dtype=np.float32)
        if isinstance(self._supply, OneEnv):
            self._state["checksums"] = np.zeros(self._size, dtype=np.uint32)

    def _record(self, row: int, observation: Any) -> None:
        _put(self._observations, row, observation)
        tapped = self._envs[row]
        for name, values in self._parts.items():
            values[row] = tapped.bare_observation[name]
        if tapped.has_vector_observations and not self._parts:
            self._state["observations"][row] = tapped.vector_observation()
        if (poser := self._posers[row]) is not None:
            self._state["poses"][row] = poser.get_pose()
        if "checksums" in self._state:
            self._state["checksums"][row] = tapped.checksum()
        if self._films:
            self._films[row].add(tapped.frame())


def _put(batch: Any, row: int, observation: Any) -> None:
    if isinstance(batch, dict):
        for name, part in batch.items():
            _put(part, row, observation[name])
    else:
        batch[row] = observation


def _empty_batch(space: Space[Any], example: Any, size: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _empty_batch(part, example[name], size) for name, part in space.items()}
    if space.shape is None or isinstance(example, str | dict):
        return np.empty(size, dtype=object)
    return np.zeros((size, *np.shape(example)), dtype=space.dtype)
