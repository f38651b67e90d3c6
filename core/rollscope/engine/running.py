"""From a policy, a spec and some seeds to episodes.

Float rounding depends on a batch's shape and can depend on the row. So a policy computes in blocks of a
fixed size, and an episode always takes row `seed % size` of one: it is the same whatever runs beside it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, cast

import numpy as np

from rollscope.engine.heartbeat import beat
from rollscope.engine.motors import CHOSEN_ACTION, FaultyMotors
from rollscope.engine.prefix import Prefix
from rollscope.engine.rows import (
    ArrayRows,
    AtariRows,
    CheckedEnvs,
    EnvRows,
    GymRows,
    LeftStateError,
    NewEnvs,
    OneEnv,
    RenewedEnvs,
    RowError,
)
from rollscope.engine.shared_state import SharedState, is_known
from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.batch import Batchable
from rollscope.envs.fast import make_fast_batch
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, MismatchError, RollscopeError, describe_error
from rollscope.policies.baselines import random_action
from rollscope.policies.mlp import MlpPolicy
from rollscope.policies.protocol import CRITIC_INPUTS, Policy, PolicyInput
from rollscope.specs import EnvTraits, RolloutSpec

DEFAULT_BATCH_SIZE = 16
_MOST_ROWS = {"arrays": 500, "mujoco-batch": 100}
"""By simulator. Any other env is an object for each row, and gets one block."""
# Tags that keep an episode's streams apart from each other and from the env's, which has the bare seed.
_POLICY_STREAM, _NOISE_STREAM = 1, 2
_STATES = ("observations", "poses", "checksums")


def run_episodes(policy: Policy, spec: RolloutSpec, seeds: Iterable[int]) -> list[Episode]:
    """One episode from `reset(seed=s)` for each seed, in the order given.

    An env that is not known runs as a `PlainLoop`. Otherwise the seeds are fixed in advance,
    because taking the first N episodes to finish would favour short ones.
    """
    wanted = [int(seed) for seed in seeds]
    finished = {episode.seed: episode for episode in stream_episodes(policy, spec, dict.fromkeys(wanted))}
    return [finished[seed] for seed in wanted]


def stream_episodes(
    policy: Policy,
    spec: RolloutSpec,
    seeds: Iterable[int],
    *,
    keep: str | None = None,
    reuse_envs: bool = False,
) -> Iterator[Episode]:
    """As `run_episodes`, but yields each episode as it ends.

    Args:
        keep: the part of the bare env's dict observation to keep as `observations`. The other parts,
            as they were before each action, join the signals.
        reuse_envs: see `TappedEnv.renew`.
    """
    if not is_known(spec.env):
        with closing(PlainLoop(spec, keep=keep)) as loop:
            yield from loop.play(policy, seeds)
        return
    waiting = _queues(policy, spec, seeds)
    yield from _play(policy, spec, _make_rows(spec, len(waiting), keep, reuse_envs), waiting)


def stream_checked(policy: Policy, spec: RolloutSpec, seeds: Iterable[int]) -> Iterator[Episode]:
    """Episodes of a probed env, each in an env of its own. They are the plain loop's only if neither they
    nor any with an earlier seed leave state behind.

    Raises:
        LeftStateError: if one of these does. What was yielded before does not count.
    """
    shared, waiting = SharedState(spec.env), _queues(policy, spec, seeds)
    (example := TappedEnv(spec.env).env).close()
    try:
        envs = GymRows(CheckedEnvs(spec.env, shared), len(waiting), example)
        yield from _play(policy, spec, envs, waiting)
    finally:
        # After an error too, since one episode may have broken another.
        if not shared.is_untouched():
            raise LeftStateError


class PlainLoop:
    """One env, made once, and one episode after another: what every other way of running must equal."""

    def __init__(self, spec: RolloutSpec, *, keep: str | None = None) -> None:
        self._spec, self._keep = spec, keep
        self._films_live = (EnvTraits.of(spec) or EnvTraits()).films_live
        self._tapped = TappedEnv(spec.env, render=self._films_live)
        self.env = self._tapped.env

    def play(self, policy: Policy, seeds: Iterable[int]) -> Iterator[Episode]:
        supply = OneEnv(self._spec.env, self._tapped)
        for seed in seeds:
            waiting = _queues(policy, self._spec, [seed])
            envs = GymRows(supply, len(waiting), self.env, self._keep, self._films_live)
            yield from _play(policy, self._spec, envs, waiting)

    def close(self) -> None:
        self.env.close()


def stream_side_by_side(
    policies: Sequence[MlpPolicy], spec: RolloutSpec, seeds: Sequence[Iterable[int]]
) -> Iterator[tuple[int, Episode]]:
    """The episodes of several networks of one design, from one loop, each with its network's index.

    They are the episodes that each would give alone. `spec.policy` is not read.
    """
    queues = [_queues(policy, spec, own) for policy, own in zip(policies, seeds, strict=True)]
    owners = [index for index, own in enumerate(queues) for _ in own]
    stack = MlpPolicy.side_by_side([policies[index] for index in owners[:: policies[0].batch_size]])
    with closing(_make_rows(spec, len(owners))) as envs:
        for row, episode in Lockstep(stack, spec, envs, [queue for own in queues for queue in own]).run():
            yield owners[row], episode


def batch_size_of(policy: Policy) -> int:
    return getattr(policy, "batch_size", DEFAULT_BATCH_SIZE)


def _play(policy: Policy, spec: RolloutSpec, envs: EnvRows, waiting: list[deque[int]]) -> Iterator[Episode]:
    with closing(envs):
        for _, episode in Lockstep(policy, spec, envs, waiting).run():
            yield episode


def _queues(policy: Policy, spec: RolloutSpec, seeds: Iterable[int]) -> list[deque[int]]:
    """The seeds that each row may take. The same row of every block shares one queue."""
    size = batch_size_of(policy)
    block: list[deque[int]] = [deque() for _ in range(size)]
    for seed in seeds:
        block[seed % size].append(seed)
    most_rows = _MOST_ROWS.get(spec.code.get("simulator", ""), 0) if getattr(policy, "takes_blocks", 0) else 0
    return block * max(1, min(most_rows // size, max(map(len, block))))


def _make_rows(spec: RolloutSpec, size: int, keep: str | None = None, reuse: bool = False) -> EnvRows:
    if spec.code.get("simulator") == "ale-direct":
        return AtariRows(spec.env, size)
    with closing(TappedEnv(spec.env).env) as env:
        bare, time_limit = env.unwrapped, env.spec.max_episode_steps if env.spec else None
        if "simulator" in spec.code:
            return ArrayRows(make_fast_batch(bare, size), spec.env.id, time_limit)
        if isinstance(bare, Batchable) and not spec.env.wrappers and spec.env.varies_only("action"):
            return ArrayRows(bare.make_batch(size), type(bare).__name__, time_limit)
        supply = RenewedEnvs if reuse and not spec.env.wrappers else NewEnvs
        return GymRows(supply(spec.env), size, env, keep)


class Lockstep:
    """The one evaluation loop: episodes step together, with one batched call to the policy.

    When one ends, its row takes the next seed from its queue in `waiting`.
    """

    def __init__(
        self, policy: Policy, spec: RolloutSpec, envs: EnvRows, waiting: Sequence[deque[int]]
    ) -> None:
        self._policy = policy
        self._spec = spec
        self._envs = envs
        self._waiting = waiting
        self._size = size = len(waiting)
        self._seeds: dict[int, int] = {}
        self._free = list(range(size))
        self._is_live = np.zeros(size, dtype=bool)
        self._is_stepping = np.zeros(size, dtype=bool)
        # Truncated rows stay for one more call, only to have their last observation valued.
        self._to_value: dict[int, bool] = {}
        self._steps = np.zeros(size, dtype=int)
        self._starts = np.zeros(size, dtype=bool)
        self._policy_rngs: list[np.random.Generator | None] = [None] * size
        self._noise_rngs: dict[int, np.random.Generator] = {}
        self._motor_faults = spec.env.varied("action")
        self._motors: dict[int, FaultyMotors] = {}
        self._policy_state: Any = None
        self._prefix = spec.branch and Prefix(spec.branch)
        self._states = _StepArrays(size)
        self._transitions = _StepArrays(size)
        self._signals = _StepArrays(size)
        self._info = _StepArrays(size)

    def run(self) -> Iterator[tuple[int, Episode]]:
        """Each episode as it ends, with its row."""
        try:
            while self._refill():
                yield from self._step()
        except RowError as error:
            raise EpisodeError(
                f"The episode with seed {self._seeds[error.row]} failed on {self._spec.env.id}: {error}"
            ) from error

    def _refill(self) -> bool:
        free, self._free, started = sorted(self._free), [], False
        for row in free:
            if not self._waiting[row]:
                continue
            seed = self._seeds[row] = self._waiting[row].popleft()
            self._envs.reset(row, seed)
            self._policy_rngs[row] = np.random.default_rng([seed, _POLICY_STREAM])
            if self._spec.epsilon:
                self._noise_rngs[row] = np.random.default_rng([seed, _NOISE_STREAM])
            if self._motor_faults:
                self._motors[row] = FaultyMotors(self._motor_faults, self._envs.action_space, seed)
            self._steps[row] = 0
            self._starts[row] = self._is_stepping[row] = self._is_live[row] = started = True
        if started:
            self._record_state()
        return bool(self._seeds)

    def _step(self) -> Iterator[tuple[int, Episode]]:
        masks = self._action_masks() if getattr(self._policy, "needs_action_masks", False) else None
        actions, signals = self._decide(masks)
        while self._to_value:
            row, capped = self._to_value.popitem()
            yield row, self._finish(row, signals, terminated=False, capped=capped)
        if not self._seeds:
            return
        if self._spec.epsilon:
            self._add_noise(actions, masks)
        self._refuse_non_finite(actions, "the policy gave the action")
        if self._motors:
            signals[CHOSEN_ACTION] = chosen = actions.copy()
            for row in self._stepping():
                actions[row] = self._motors[row].received(chosen[row], None if masks is None else masks[row])
        if self._prefix:
            self._prefix.impose(actions, self._steps)
        rewards, terminated, truncated, env_signals, info = self._envs.step(actions, self._is_stepping.copy())
        self._refuse_non_finite(rewards, "the env paid")

        self._transitions.write(self._steps, {"actions": actions, "rewards": rewards})
        self._signals.write(self._steps, {**signals, **env_signals})
        self._info.write(self._steps, info)
        self._steps += self._is_stepping
        self._record_state()

        ended = (terminated | truncated | (self._steps >= self._spec.max_steps)) & self._is_stepping
        for row in ended.nonzero()[0].tolist():
            self._is_stepping[row] = False
            capped = not (terminated[row] or truncated[row])
            if ("value" in signals or CRITIC_INPUTS in signals) and not terminated[row]:
                self._to_value[row] = capped
            else:
                yield row, self._finish(row, {}, terminated=bool(terminated[row]), capped=capped)

    def _stepping(self) -> list[int]:
        rows: list[int] = self._is_stepping.nonzero()[0].tolist()
        return rows

    def _record_state(self) -> None:
        state = self._envs.state()
        seen = state.get("observations")
        # Infinity is let through: some sensors report it when nothing is in range.
        if seen is not None and seen.dtype.kind == "f" and np.isnan(seen).any():
            for row in self._stepping():
                if np.isnan(seen[row]).any():
                    raise RowError(row, f"the env's observation held nan at step {self._steps[row]}")
        self._states.write(self._steps, state)

    def _decide(self, masks: Array | None) -> tuple[Array, dict[str, Array]]:
        read_rows = self._stepping() if getattr(self._policy, "needs_envs", False) else ()
        step = PolicyInput(
            envs={row: self._envs.running(row) for row in read_rows},
            observations=self._envs.observe(),
            starts=self._starts,
            rngs=self._policy_rngs,
            greedy=self._spec.mode == "greedy",
            action_masks=masks,
            live=self._is_live,
            state=self._policy_state,
        )
        beat()
        try:
            output = self._policy.act(step)
        except RollscopeError:
            raise
        except Exception as error:
            raise EpisodeError(
                f"The policy failed on {self._spec.env.id}: {describe_error(error)}"
            ) from error
        self._policy_state, self._starts = output.state, np.zeros(self._size, dtype=bool)
        signals = {name: np.asarray(values) for name, values in output.signals.items()}
        return self._as_env_actions(np.asarray(output.actions)), signals

    def _as_env_actions(self, actions: Array) -> Array:
        space = self._envs.action_space
        if actions.ndim and actions.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
            self._refuse_non_finite(actions, "the policy gave the action")
            actions = np.nan_to_num(actions, posinf=0, neginf=0)  # On padding.
        converted = actions.astype(space.dtype) if actions.dtype.kind in "biuf" else None
        whole = converted is not None and (
            converted.dtype.kind == "f" or actions.dtype.kind != "f" or (converted == actions).all()
        )
        if converted is None or not whole or actions.size != self._size * math.prod(space.shape or ()):
            first = np.atleast_1d(actions)[0]
            raise MismatchError(
                f"The policy gave the action {first!r}, but {self._spec.env.id} takes {space}. "
                "Choose the env that the policy was made for, or change what it returns."
            )
        return converted.reshape(self._size, *(space.shape or ()))

    def _action_masks(self) -> Array | None:
        legal = {row: self._envs.legal_actions(row) for row in self._seeds}
        padding = np.ones_like(next(iter(legal.values())))
        return np.array([legal[row] if self._is_stepping[row] else padding for row in range(self._size)])

    def _add_noise(self, actions: Array, masks: Array | None) -> None:
        for row in self._stepping():
            rng = self._noise_rngs[row]
            if rng.random() < self._spec.epsilon:
                legal = None if masks is None else masks[row]
                actions[row] = random_action(self._envs.action_space, rng, legal)

    def _refuse_non_finite(self, values: Array, what: str) -> None:
        if values.dtype.kind == "f" and len(values) == self._size and not np.isfinite(values).all():
            for row in self._stepping():
                if not np.isfinite(values[row]).all():
                    raise RowError(row, f"{what} {values[row]} at step {self._steps[row]}")

    def _finish(
        self, row: int, final_signals: Mapping[str, Array], *, terminated: bool, capped: bool
    ) -> Episode:
        """`final_signals` are the batch's signals at the row's last observation, if that is to be valued."""
        length = int(self._steps[row])
        states, transitions = self._states.cut(row, length + 1), self._transitions.cut(row, length)
        if self._prefix:
            self._prefix.check(transitions["rewards"], states.get("observations"))
        signals, value = self._signals.cut(row, length), None
        if (inputs := signals.pop(CRITIC_INPUTS, None)) is not None:
            if final_signals:
                inputs = np.vstack([inputs, final_signals[CRITIC_INPUTS][row]])
            values = cast("Any", self._policy).values(row, inputs)
            signals["value"], value = values[:length], float(values[-1]) if final_signals else None
        elif final_signals:
            value = float(final_signals["value"][row])
        ending = self._envs.end(row)
        self._policy_rngs[row], self._is_live[row] = None, False
        self._free.append(row)
        kept: dict[str, Any] = {name: states.pop(name, None) for name in _STATES}
        return Episode(
            seed=self._seeds.pop(row),
            actions=transitions["actions"],
            rewards=transitions["rewards"],
            **kept,
            signals=signals | {name: part[:-1] for name, part in states.items()},
            info=self._info.cut(row, length) | dict(ending.info),
            terminated=terminated,
            truncated=not terminated,
            capped=capped,
            success=ending.success,
            final_value=value,
            film=ending.film,
        )


class _StepArrays:
    """Per-step arrays of B running episodes, written a whole batch at a time."""

    def __init__(self, size: int) -> None:
        self._rows = np.arange(size)
        self._arrays: dict[str, Array] = {}

    def write(self, steps: Array, values: Mapping[str, Array]) -> None:
        """Put row r of each [B, ...] value at step `steps[r]` of that row's episode."""
        for name, batch in values.items():
            try:
                self._arrays[name][self._rows, steps] = batch
            except (KeyError, IndexError):
                self._grow(name, batch, 2 * int(steps.max()) + 256)
                self._arrays[name][self._rows, steps] = batch

    def cut(self, row: int, length: int) -> dict[str, Array]:
        return {name: array[row, :length].copy() for name, array in self._arrays.items()}

    def _grow(self, name: str, batch: Array, length: int) -> None:
        array = np.empty((len(batch), length, *batch.shape[1:]), dtype=batch.dtype)
        if (old := self._arrays.get(name)) is not None:
            array[:, : old.shape[1]] = old
        self._arrays[name] = array
