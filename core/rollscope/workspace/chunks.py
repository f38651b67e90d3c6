"""The unit of work that a worker is handed: some seeds of one spec. It touches no workspace file."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.episode import Episode
from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Policy
from rollscope.specs import RolloutSpec
from rollscope.workspace.episode_store import EpisodeSummary
from rollscope.workspace.payloads import encode_episodes

_POLICIES_KEPT = 8
_loaded: OrderedDict[str, Policy] = OrderedDict()


@dataclass(frozen=True, kw_only=True)
class ChunkResult:
    payload: bytes
    summaries: list[EpisodeSummary]
    error: str | None
    """What stopped the chunk. The episodes that had ended by then are still here."""


def run_chunk(spec: RolloutSpec, seeds: Sequence[int], policy: Policy | None = None) -> ChunkResult:
    from rollscope.rollout.engine import stream_episodes

    episodes: list[Episode] = []
    error = None
    try:
        for episode in stream_episodes(policy or loaded_policy(spec), spec, seeds):
            episodes.append(episode)
    except RollscopeError as failure:
        error = str(failure)
    summaries = [EpisodeSummary.of(episode) for episode in episodes]
    return ChunkResult(payload=encode_episodes(spec, episodes), summaries=summaries, error=error)


def loaded_policy(spec: RolloutSpec) -> Policy:
    from rollscope.workspace.policy_loaders import load_policy

    key = spec.key
    _loaded[key] = _loaded.pop(key) if key in _loaded else load_policy(spec)
    if len(_loaded) > _POLICIES_KEPT:
        _loaded.popitem(last=False)
    return _loaded[key]
