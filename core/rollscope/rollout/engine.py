"""The one evaluation loop: episodes step in lock-step, with one batched call to the policy."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, MismatchError, RollscopeError, describe_error
from rollscope.policies.baselines import random_action
from rollscope.policies.protocol import Policy, PolicyInput
from rollscope.rollout.env_rows import EnvRows, RowError, make_rows
from rollscope.rollout.tape import Tape
from rollscope.specs import RolloutSpec

DEFAULT_BATCH_SIZE = 16
# Tags that keep an episode's streams apart from each other and from the env's, which has the bare seed.
_POLICY_STREAM, _NOISE_STREAM = 1, 2


def run_episodes(policy: Policy, spec: RolloutSpec, seeds: Iterable[int]) -> list[Episode]:
    """One episode from `reset(seed=s)` for each seed, in the order given.

    Seeds are dealt out in advance. Taking the first N episodes to finish would favour short ones.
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
    size = getattr(policy, "batch_size", DEFAULT_BATCH_SIZE)
    with closing(make_rows(spec.env, size, keep, reuse_envs)) as envs:
        batch = _Batch(policy, spec, envs, size, seeds)
        try:
            while batch.refill():
                yield from batch.step()
        except RowError as error:
            seed = batch.seeds[error.row]
            raise EpisodeError(f"The episode with seed {seed} failed on {spec.env.id}: {error}") from error


class _Batch:
    """Rows of running episodes.

    Float rounding depends on a batch's shape and can depend on the row. So the shape is fixed, and an
    episode always takes row `seed % size`: its result is the same whatever runs beside it.
    """

    def __init__(
        self, policy: Policy, spec: RolloutSpec, envs: EnvRows, size: int, seeds: Iterable[int]
    ) -> None:
        self._policy = policy
        self._spec = spec
        self._envs = envs
        self._size = size
        self._waiting: list[deque[int]] = [deque() for _ in range(size)]
        for seed in seeds:
            self._waiting[seed % size].append(seed)
        self.seeds: dict[int, int] = {}
        self._free = list(reversed(range(size)))
        self._stepping: list[int] = []
        self._is_stepping = np.zeros(size, dtype=bool)
        # Truncated rows stay for one more call, only to have their last observation valued.
        self._to_value: dict[int, bool] = {}
        self._steps = np.zeros(size, dtype=int)
        self._starts = np.zeros(size, dtype=bool)
        self._policy_rngs: list[np.random.Generator | None] = [None] * size
        self._noise_rngs: dict[int, np.random.Generator] = {}
        self._policy_state: Any = None
        self._states, self._moves, self._signals = Tape(size), Tape(size), Tape(size)

    def refill(self) -> bool:
        starting = [row for row in self._free if self._waiting[row]]
        self._free.clear()
        for row in sorted(starting):
            seed = self.seeds[row] = self._waiting[row].popleft()
            self._envs.reset(row, seed)
            self._policy_rngs[row] = np.random.default_rng([seed, _POLICY_STREAM])
            if self._spec.epsilon:
                self._noise_rngs[row] = np.random.default_rng([seed, _NOISE_STREAM])
            self._steps[row], self._starts[row], self._is_stepping[row] = 0, True, True
            self._stepping.append(row)
        if starting:
            self._states.write(self._steps, self._envs.state())
        return bool(self.seeds)

    def step(self) -> Iterator[Episode]:
        masks = self._action_masks() if getattr(self._policy, "needs_action_masks", False) else None
        actions, signals = self._decide(masks)
        while self._to_value:
            row, capped = self._to_value.popitem()
            yield self._finish(row, terminated=False, capped=capped, value=float(signals["value"][row]))
        if not self._stepping:
            return
        if self._spec.epsilon:
            self._add_noise(actions, masks)
        self._refuse_non_finite(actions, "the policy gave the action")
        rewards, terminated, truncated, env_signals = self._envs.step(actions, self._stepping)
        self._refuse_non_finite(rewards, "the env paid")

        self._moves.write(self._steps, {"actions": actions, "rewards": rewards})
        self._signals.write(self._steps, {**signals, **env_signals})
        self._steps += self._is_stepping
        self._states.write(self._steps, self._envs.state())

        ended = (terminated | truncated | (self._steps >= self._spec.max_steps)) & self._is_stepping
        for row in ended.nonzero()[0].tolist():
            self._stepping.remove(row)
            self._is_stepping[row] = False
            capped = not (terminated[row] or truncated[row])
            if "value" in signals and not terminated[row]:
                self._to_value[row] = capped
            else:
                yield self._finish(row, terminated=bool(terminated[row]), capped=capped, value=None)

    def _decide(self, masks: Array | None) -> tuple[Array, dict[str, Array]]:
        watched = self._stepping if getattr(self._policy, "needs_envs", False) else ()
        step = PolicyInput(
            envs={row: self._envs.running(row) for row in watched},
            observations=self._envs.observe(),
            starts=self._starts,
            rngs=self._policy_rngs,
            greedy=self._spec.mode == "greedy",
            action_masks=masks,
            state=self._policy_state,
        )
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
        converted = actions.astype(space.dtype) if actions.dtype.kind in "biuf" else None
        whole = converted is not None and (
            converted.dtype.kind == "f" or actions.dtype.kind != "f" or (converted == actions).all()
        )
        if converted is None or not whole or actions.size != self._size * math.prod(space.shape or ()):
            raise MismatchError(
                f"The policy gave the action {actions[0]!r}, but {self._spec.env.id} takes {space}. "
                "Choose the env that the policy was made for, or change what it returns."
            )
        return converted.reshape(self._size, *(space.shape or ()))

    def _action_masks(self) -> Array | None:
        legal = {row: self._envs.legal_actions(row) for row in self.seeds}
        padding = np.ones_like(next(iter(legal.values())))
        return np.array([legal[row] if self._is_stepping[row] else padding for row in range(self._size)])

    def _add_noise(self, actions: Array, masks: Array | None) -> None:
        for row in self._stepping:
            rng = self._noise_rngs[row]
            if rng.random() < self._spec.epsilon:
                actions[row] = random_action(
                    self._envs.action_space, rng, None if masks is None else masks[row]
                )

    def _refuse_non_finite(self, values: Array, what: str) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            for row in self._stepping:
                if not np.isfinite(values[row]).all():
                    raise RowError(row, f"{what} {values[row]} at step {self._steps[row]}")

    def _finish(self, row: int, *, terminated: bool, capped: bool, value: float | None) -> Episode:
        length = int(self._steps[row])
        states, moves = self._states.cut(row, length + 1), self._moves.cut(row, length)
        ending = self._envs.end(row)
        self._policy_rngs[row] = None
        self._free.append(row)
        observations, poses = states.pop("observations", None), states.pop("poses", None)
        return Episode(
            seed=self.seeds.pop(row),
            actions=moves["actions"],
            rewards=moves["rewards"],
            observations=observations,
            poses=poses,
            signals=self._signals.cut(row, length) | {name: part[:-1] for name, part in states.items()},
            terminated=terminated,
            truncated=not terminated,
            capped=capped,
            success=ending.success,
            final_value=value,
            film=ending.film,
        )
