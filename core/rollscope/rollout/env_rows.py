"""B envs side by side, as the engine sees them: ordinary Gymnasium envs, or one array simulator."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space, spaces
from gymnasium.utils import seeding

from rollscope.envs.batch import SIGNALS, Batchable
from rollscope.episode import Array
from rollscope.errors import EpisodeError, MismatchError, RollscopeError, describe_error
from rollscope.media.video import Mp4Writer
from rollscope.policies.protocol import Observations, RunningEnv
from rollscope.rollout.poses import poser_of
from rollscope.rollout.replay import must_film_live
from rollscope.rollout.tapped_env import TappedEnv
from rollscope.specs import EnvSpec


class Transition(NamedTuple):
    """[B] each. Rows that were not stepped hold nothing of meaning."""

    rewards: Array
    terminated: Array
    truncated: Array
    signals: Mapping[str, Array]


class Ending(NamedTuple):
    success: bool | None
    film: bytes | None = None


class RowError(EpisodeError):
    """One row's env failed. The engine knows which seed that was."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class EnvRows(Protocol):
    action_space: Space[Any]

    def reset(self, row: int, seed: int) -> None: ...

    def observe(self) -> Observations:
        """[B, ...], as the policy sees them."""

    def state(self) -> dict[str, Array]:
        """What is stored of the present step, where there is any: `observations` and `poses`, [B, n],
        and the other parts of an observation of which one part is kept."""

    def legal_actions(self, row: int) -> Array: ...

    def running(self, row: int) -> RunningEnv: ...

    def step(self, actions: Array, rows: Sequence[int]) -> Transition: ...

    def end(self, row: int) -> Ending: ...

    def close(self) -> None: ...


def make_rows(spec: EnvSpec, size: int, keep: str | None = None, reuse: bool = False) -> EnvRows:
    example = TappedEnv(spec)
    with closing(example.env) as env:
        bare = env.unwrapped
        if isinstance(bare, Batchable) and not spec.wrappers:
            return _ArrayRows(bare, size, env.spec.max_episode_steps if env.spec else None)
        return _GymRows(spec, size, env.observation_space, env.action_space, keep, reuse)


class _GymRows:
    def __init__(
        self,
        spec: EnvSpec,
        size: int,
        observations: Space[Any],
        actions: Space[Any],
        keep: str | None,
        reuse: bool,
    ) -> None:
        self.action_space = actions
        self._kept_part = keep
        self._spare: list[TappedEnv] | None = [] if reuse and not spec.wrappers else None
        self._observation_space = observations
        self._spec = spec
        self._size = size
        self._film_folder = tempfile.TemporaryDirectory() if must_film_live(spec) else None
        self._envs: dict[int, TappedEnv] = {}
        self._posers: dict[int, Any] = {}
        self._films: dict[int, Mp4Writer] = {}
        self._infos: dict[int, dict[str, Any]] = {}
        self._observations: Any = None
        self._state: dict[str, Array] = {}
        self._parts: dict[str, Array] = {}
        self._signals: dict[str, Array] = {}

    def reset(self, row: int, seed: int) -> None:
        try:
            render = self._film_folder is not None
            tapped = self._spare.pop() if self._spare else TappedEnv(self._spec, render=render)
            self._envs[row] = tapped
            self._posers[row] = poser_of(tapped.env)
            if self._film_folder is not None:
                path = Path(self._film_folder.name) / f"{row}.mp4"
                self._films[row] = Mp4Writer(path, fps=tapped.steps_per_second)
            observation, _ = tapped.env.reset(seed=seed)
            if self._observations is None:
                self._allocate(row, observation)
            self._keep(row, observation)
        except RollscopeError:
            raise
        except Exception as error:
            raise RowError(row, describe_error(error)) from error

    def observe(self) -> Observations:
        observations: Observations = self._observations
        return observations

    def state(self) -> dict[str, Array]:
        return self._state

    def legal_actions(self, row: int) -> Array:
        env = self._envs[row].env
        if not env.has_wrapper_attr("action_masks"):
            raise _no_masks(self._spec.id)
        return np.asarray(env.get_wrapper_attr("action_masks")(), dtype=bool).reshape(-1)

    def running(self, row: int) -> RunningEnv:
        tapped = self._envs[row]
        return RunningEnv(tapped.bare, tapped.bare_observation, tapped.last_action)

    def step(self, actions: Array, rows: Sequence[int]) -> Transition:
        rewards, terminated, truncated = np.zeros(self._size), *np.zeros((2, self._size), dtype=bool)
        for row in rows:
            try:
                outcome = self._envs[row].step(actions[row])
                observation, rewards[row], terminated[row], truncated[row], self._infos[row] = outcome
                self._keep(row, observation)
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
        tapped = self._envs.pop(row)
        if self._spare is None:
            tapped.env.close()
        else:
            tapped.renew()
            self._spare.append(tapped)
        flag = self._infos[row].get("is_success", self._infos[row].get("success"))
        return Ending(None if flag is None else bool(flag), film)

    def close(self) -> None:
        for writer in self._films.values():
            writer.close()
        for tapped in (*self._envs.values(), *(self._spare or ())):
            tapped.env.close()
        if self._film_folder is not None:
            self._film_folder.cleanup()

    def _allocate(self, row: int, observation: Any) -> None:
        self._observations = _empty_batch(self._observation_space, observation, self._size)
        if self._kept_part is not None:
            tapped = self._envs[row]
            parts = _empty_batch(tapped.bare.observation_space, tapped.bare_observation, self._size)
            self._parts = parts
            self._state = {"observations" if name == self._kept_part else name: parts[name] for name in parts}
        elif self._envs[row].has_vector_observations:
            width = len(self._envs[row].vector_observation())
            self._state["observations"] = np.zeros((self._size, width), dtype=np.float32)
        if (poser := self._posers[row]) is not None:
            self._state["poses"] = np.zeros((self._size, len(poser.get_pose())), dtype=np.float32)

    def _keep(self, row: int, observation: Any) -> None:
        if isinstance(self._observations, dict):
            for name, values in self._observations.items():
                values[row] = observation[name]
        else:
            self._observations[row] = observation
        tapped = self._envs[row]
        for name, values in self._parts.items():
            values[row] = tapped.bare_observation[name]
        if tapped.has_vector_observations and not self._parts:
            self._state["observations"][row] = tapped.vector_observation()
        if (poser := self._posers[row]) is not None:
            self._state["poses"][row] = poser.get_pose()
        if self._films:
            self._films[row].add(tapped.frame())


class _ArrayRows:
    def __init__(self, env: Batchable, size: int, time_limit: int | None) -> None:
        self._batch = env.make_batch(size)
        self.action_space: Space[Any] = self._batch.action_space
        self._name = type(env).__name__
        self._time_limit = time_limit or np.inf
        self._elapsed = np.zeros(size, dtype=int)
        self._success = np.zeros(size, dtype=bool)
        self._observations: Array | None = None

    def reset(self, row: int, seed: int) -> None:
        self._batch.reset(row, seeding.np_random(seed)[0])
        self._elapsed[row], self._observations = 0, None

    def observe(self) -> Array:
        if self._observations is None:
            self._observations = self._batch.observe()
        return self._observations

    def state(self) -> dict[str, Array]:
        state = {"observations": self.observe().reshape(len(self._elapsed), -1)}
        if (get_poses := getattr(self._batch, "get_poses", None)) is not None:
            state["poses"] = get_poses().astype(np.float32)
        return state

    def legal_actions(self, row: int) -> Array:
        raise _no_masks(self._name)

    def running(self, row: int) -> RunningEnv:
        raise MismatchError(f"This policy reads its env, which {self._name} does not allow. Choose another.")

    def step(self, actions: Array, rows: Sequence[int]) -> Transition:
        active = np.zeros(len(actions), dtype=bool)
        active[rows] = True
        rewards, terminated, success = self._batch.step(actions, active)
        self._elapsed += active
        self._success, self._observations = np.where(active, success, self._success), None
        signals = getattr(self._batch, "get_signals", dict)()
        return Transition(rewards, terminated, self._elapsed >= self._time_limit, signals)

    def end(self, row: int) -> Ending:
        return Ending(bool(self._success[row]) if getattr(self._batch, "has_success", True) else None)

    def close(self) -> None:
        """Arrays hold nothing that needs releasing."""


def _empty_batch(space: Space[Any], example: Any, size: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _empty_batch(part, example[name], size) for name, part in space.items()}
    if space.shape is None or isinstance(example, str | dict):
        return np.empty(size, dtype=object)
    return np.zeros((size, *np.shape(example)), dtype=space.dtype)


def _no_masks(env_name: str) -> MismatchError:
    return MismatchError(
        f"This policy was trained with action masks, but {env_name} has no action_masks() method. "
        "Add it to the env, or give the wrapper that has it with --import."
    )
