"""From a policy, a spec and some seeds to episodes.

Float rounding depends on a batch's shape and can depend on the row. So a policy computes in blocks of a
fixed size, and an episode always takes row `seed % size` of one: it is the same whatever runs beside it.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from rollscope.engine.env_traits import EnvTraits
from rollscope.engine.lockstep import Lockstep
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
)
from rollscope.engine.shared_state import SharedState, is_known
from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.batch import Batchable
from rollscope.envs.fast import make_fast_batch
from rollscope.episode import Episode
from rollscope.policies.mlp import MlpPolicy
from rollscope.policies.protocol import Policy
from rollscope.specs import RolloutSpec

DEFAULT_BATCH_SIZE = 16
_MOST_ROWS = {"arrays": 500, "mujoco-batch": 100}
"""By simulator. Any other env is an object for each row, and gets one block."""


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
    with closing(TappedEnv(spec.env).env) as env:
        spaces = env.observation_space, env.action_space
    try:
        envs = GymRows(CheckedEnvs(spec.env, shared), len(waiting), *spaces, None)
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
        spaces = self.env.observation_space, self.env.action_space
        for seed in seeds:
            waiting = _queues(policy, self._spec, [seed])
            envs = GymRows(supply, len(waiting), *spaces, self._keep, self._films_live)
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
        if isinstance(bare, Batchable) and not spec.env.wrappers:
            return ArrayRows(bare.make_batch(size), type(bare).__name__, time_limit)
        supply = RenewedEnvs if reuse and not spec.env.wrappers else NewEnvs
        return GymRows(supply(spec.env), size, env.observation_space, env.action_space, keep)
