"""The unit of work that a worker is handed: some seeds of one spec. It touches no workspace file."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from rollscope.episode import Episode
from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Policy
from rollscope.specs import EnvTraits, RolloutSpec
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes

if TYPE_CHECKING:
    from rollscope.engine.running import PlainLoop
    from rollscope.envs.wrappers import Env
    from rollscope.policies.mlp import MlpPolicy

_POLICIES_KEPT = 8
_loaded: OrderedDict[str, Policy] = OrderedDict()
_USERS_PROCESS = threading.Lock()
"""Two loops in one process would share whatever the env keeps outside itself."""


@dataclass(frozen=True, kw_only=True)
class ChunkResult:
    payload: bytes
    summaries: list[EpisodeSummary]
    error: str | None = None
    """What stopped the chunk. The episodes that had ended by then are still here."""
    seconds: float = 0.0
    """Spent on its episodes, apart from loading the policy."""
    batch_size: int = 1
    left_state: bool = False
    """The env turned out to need running in order, so there are no episodes."""
    played_again: int = 0
    """Earlier episodes that a loop had to run first."""


def run_chunk(spec: RolloutSpec, seeds: Sequence[int], policy: Policy | None = None) -> ChunkResult:
    from rollscope.engine.rows import LeftStateError
    from rollscope.engine.running import batch_size_of, stream_checked, stream_episodes

    traits = EnvTraits.of(spec)
    is_checked = traits is not None and traits.side_by_side and policy is None
    ended: dict[int | None, Episode] = {}
    try:
        policy = policy or loaded_policy(spec)
        start = time.perf_counter()
        for episode in (stream_checked if is_checked else stream_episodes)(policy, spec, seeds):
            ended[episode.seed] = episode
    except LeftStateError:
        return chunk_result(spec, [], left_state=True)
    except RollscopeError as failure:
        # A checked episode counts only if every one before it has passed its check.
        kept = takewhile(ended.__contains__, seeds) if is_checked else ended
        return chunk_result(spec, [ended[seed] for seed in kept], error=str(failure))
    seconds = time.perf_counter() - start
    return chunk_result(spec, list(ended.values()), seconds=seconds, batch_size=batch_size_of(policy))


def run_chunks(chunks: Sequence[tuple[RolloutSpec, Sequence[int]]]) -> list[ChunkResult]:
    """What `run_chunk` gives for each. The specs differ only in their policies, and MLPs of one design
    run side by side."""
    results: dict[int, ChunkResult] = {}
    for stack in _stacks([spec for spec, _ in chunks]) if len(chunks) > 1 else ():
        # If one of them fails, running each alone tells which.
        with suppress(RollscopeError):
            results |= zip(stack, _run_stack(list(stack.values()), [chunks[i] for i in stack]), strict=True)
    return [results.get(index) or run_chunk(*chunk) for index, chunk in enumerate(chunks)]


def loaded_policy(spec: RolloutSpec, env: "Env | None" = None) -> Policy:
    """`load_policy`, with the last few policies kept in this process."""
    from rollscope.engine.policy_loaders import load_policy

    # One load serves every cell of a stress test, unless an argument may have changed the env's spaces.
    key = (spec if spec.env.varied("argument") else replace(spec, env=replace(spec.env, variations=()))).key
    if (policy := _loaded.pop(key, None)) is None:
        policy = load_policy(spec, env)
        # A file that was overwritten while it was read must not pass for the one that was planned.
        for file in spec.policy.files.values():
            file.verified_path()
    _loaded[key] = policy
    if len(_loaded) > _POLICIES_KEPT:
        _loaded.popitem(last=False)
    return policy


def _stacks(specs: Sequence[RolloutSpec]) -> list[dict[int, "MlpPolicy"]]:
    """The MLPs among them, by their index, grouped by design."""
    from rollscope.policies.mlp import MlpPolicy

    designs: list[object] = []
    stacks: list[dict[int, MlpPolicy]] = []
    for index, spec in enumerate(specs):
        with suppress(RollscopeError):
            if isinstance(policy := loaded_policy(spec), MlpPolicy):
                if policy.design not in designs:
                    designs.append(policy.design)
                    stacks.append({})
                stacks[designs.index(policy.design)][index] = policy
    return stacks


def _run_stack(
    policies: Sequence["MlpPolicy"], chunks: Sequence[tuple[RolloutSpec, Sequence[int]]]
) -> list[ChunkResult]:
    from rollscope.engine.running import stream_side_by_side

    episodes: list[list[Episode]] = [[] for _ in chunks]
    start = time.perf_counter()
    for index, episode in stream_side_by_side(policies, chunks[0][0], [seeds for _, seeds in chunks]):
        episodes[index].append(episode)
    share = (time.perf_counter() - start) / len(chunks)
    return [
        chunk_result(spec, own, seconds=share, batch_size=policies[0].batch_size)
        for (spec, _), own in zip(chunks, episodes, strict=True)
    ]


def chunk_result(spec: RolloutSpec, episodes: Sequence[Episode], **about: Any) -> ChunkResult:
    summaries = [EpisodeSummary.of(episode) for episode in episodes]
    return ChunkResult(payload=encode_episodes(spec, episodes), summaries=summaries, **about)


class LoopRunner:
    """Runs one plain loop, a chunk at a time, and keeps its env open in between.

    The env's state cannot be stored. So a loop that has lost its process, or is extended later, plays its
    earlier episodes again before it goes on.
    """

    def __init__(self, spec: RolloutSpec, first_seed: int, policy: Policy | None = None) -> None:
        """A Python `policy` means that this is the user's own process."""
        self._spec, self._next_seed, self._policy = spec, first_seed, policy
        self._is_in_users_process = policy is not None
        self._loop: PlainLoop | None = None
        self._has_lock = False

    def run(self, seeds: Sequence[int], *, is_last: bool) -> ChunkResult:
        wanted, episodes = set(seeds), list[Episode]()
        try:
            loop, policy = self._opened()
            start, due = time.perf_counter(), range(self._next_seed, seeds[-1] + 1)
            episodes.extend(episode for episode in loop.play(policy, due) if episode.seed in wanted)
        except RollscopeError as failure:
            self.close()
            return chunk_result(self._spec, episodes, error=str(failure))
        self._next_seed, seconds = due.stop, (time.perf_counter() - start) * len(seeds) / len(due)
        if is_last:
            self.close()
        return chunk_result(self._spec, episodes, seconds=seconds, played_again=len(due) - len(seeds))

    def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            with suppress(Exception):  # Its episodes are over, and stand.
                loop.close()
        if self._has_lock:
            self._has_lock = False
            _USERS_PROCESS.release()

    def _opened(self) -> tuple["PlainLoop", Policy]:
        from rollscope.engine.running import PlainLoop

        if self._loop is None:
            self._has_lock = self._is_in_users_process and _USERS_PROCESS.acquire()
            self._loop = PlainLoop(self._spec)
        if self._policy is None:
            self._policy = loaded_policy(self._spec, self._loop.env)
        return self._loop, self._policy


_runner: LoopRunner | None = None


def run_in_order(spec: RolloutSpec, first_seed: int, seeds: Sequence[int], is_last: bool) -> ChunkResult:
    """For a worker that does nothing but this one loop."""
    global _runner
    _runner = _runner or LoopRunner(spec, first_seed)
    return _runner.run(seeds, is_last=is_last)
