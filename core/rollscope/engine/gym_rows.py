"""Rows of ordinary Gymnasium envs, stepped one by one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.engine.env_rows import Ending, EnvRows, RowError, Transition
from rollscope.engine.env_supply import LeftStateError, NewEnvs, OneEnv
from rollscope.engine.heartbeat import beat
from rollscope.engine.poses import poser_of
from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.batch import SIGNALS
from rollscope.episode import Array
from rollscope.errors import describe_error
from rollscope.media.video import Mp4Writer
from rollscope.policies.protocol import Observations, RunningEnv


class GymRows(EnvRows):
    def __init__(
        self,
        supply: NewEnvs,
        size: int,
        observations: Space[Any],
        actions: Space[Any],
        keep: str | None,
        films_live: bool = False,
    ) -> None:
        self.name, self.action_space = supply.spec.id, actions
        self._kept_part = keep
        self._supply = supply
        self._observation_space = observations
        self._size = size
        self._film_folder = tempfile.TemporaryDirectory() if films_live else None
        self._envs: dict[int, TappedEnv] = {}
        self._seeds: dict[int, int] = {}
        self._posers: dict[int, Any] = {}
        self._films: dict[int, Mp4Writer] = {}
        self._infos: dict[int, dict[str, Any]] = {}
        self._observations: Any = None
        self._state: dict[str, Array] = {}
        self._parts: dict[str, Array] = {}
        self._signals: dict[str, Array] = {}

    def reset(self, row: int, seed: int) -> None:
        self._seeds[row] = seed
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
                outcome = self._envs[row].step(actions[row])
                observation, rewards[row], terminated[row], truncated[row], self._infos[row] = outcome
                self._record(row, observation)
                for name, value in self._infos[row].get(SIGNALS, {}).items():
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
        with self._errors_of_row(row):
            self._supply.give_back(self._envs.pop(row))
        flag = self._infos[row].get("is_success", self._infos[row].get("success"))
        return Ending(None if flag is None else bool(flag), film)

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
            self._parts = parts = _empty_batch(
                tapped.bare.observation_space, tapped.bare_observation, self._size
            )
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
