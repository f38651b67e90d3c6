"""The one evaluation loop: episodes step together, with one batched call to the policy."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from rollscope.engine.heartbeat import beat
from rollscope.engine.rows import EnvRows, RowError
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, MismatchError, RollscopeError, describe_error
from rollscope.policies.baselines import random_action
from rollscope.policies.protocol import CRITIC_INPUTS, Policy, PolicyInput
from rollscope.specs import RolloutSpec

# Tags that keep an episode's streams apart from each other and from the env's, which has the bare seed.
_POLICY_STREAM, _NOISE_STREAM = 1, 2


class Lockstep:
    """Rows of running episodes. When one ends, its row takes the next seed from its queue in `waiting`."""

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
        self._policy_state: Any = None
        self._states, self._transitions, self._signals = (
            _StepArrays(size),
            _StepArrays(size),
            _StepArrays(size),
        )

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
            yield row, self._finish(row, terminated=False, capped=capped, final_signals=signals)
        if not self._seeds:
            return
        if self._spec.epsilon:
            self._add_noise(actions, masks)
        self._refuse_non_finite(actions, "the policy gave the action")
        rewards, terminated, truncated, env_signals = self._envs.step(actions, self._is_stepping.copy())
        self._refuse_non_finite(rewards, "the env paid")

        self._transitions.write(self._steps, {"actions": actions, "rewards": rewards})
        self._signals.write(self._steps, {**signals, **env_signals})
        self._steps += self._is_stepping
        self._record_state()

        ended = (terminated | truncated | (self._steps >= self._spec.max_steps)) & self._is_stepping
        for row in ended.nonzero()[0].tolist():
            self._is_stepping[row] = False
            capped = not (terminated[row] or truncated[row])
            if ("value" in signals or CRITIC_INPUTS in signals) and not terminated[row]:
                self._to_value[row] = capped
            else:
                yield (
                    row,
                    self._finish(row, terminated=bool(terminated[row]), capped=capped, final_signals={}),
                )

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
                actions[row] = random_action(
                    self._envs.action_space, rng, None if masks is None else masks[row]
                )

    def _refuse_non_finite(self, values: Array, what: str) -> None:
        if values.dtype.kind == "f" and len(values) == self._size and not np.isfinite(values).all():
            for row in self._stepping():
                if not np.isfinite(values[row]).all():
                    raise RowError(row, f"{what} {values[row]} at step {self._steps[row]}")

    def _finish(
        self, row: int, *, terminated: bool, capped: bool, final_signals: Mapping[str, Array]
    ) -> Episode:
        """`final_signals` are the batch's signals at the row's last observation, if that is to be valued."""
        length = int(self._steps[row])
        states, transitions = self._states.cut(row, length + 1), self._transitions.cut(row, length)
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
        observations, poses = states.pop("observations", None), states.pop("poses", None)
        checksums = states.pop("checksums", None)
        return Episode(
            seed=self._seeds.pop(row),
            actions=transitions["actions"],
            rewards=transitions["rewards"],
            observations=observations,
            poses=poses,
            checksums=checksums,
            signals=signals | {name: part[:-1] for name, part in states.items()},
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
