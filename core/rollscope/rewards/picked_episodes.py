"""Particular episodes of an audit: which to watch, and what the reward looks at in one of their steps.

An episode is named by its place in `audit.episodes`.
"""

from collections.abc import Sequence

from rollscope.episode import Episode
from rollscope.learning.episode_sets import Transitions, stream_transitions
from rollscope.rewards import attribution, disagreement
from rollscope.rewards.api.scoring import call_with_rewards
from rollscope.rewards.audit import BEYOND, DEMONSTRATION, Audit
from rollscope.rewards.gaming import Gaming
from rollscope.rewards.model import Reward
from rollscope.rewards.scoring import ScoredSet
from rollscope.specs import EnvSpec
from rollscope.views.choices import checked_place

LISTED = 10
_BACKGROUND_EPISODES = 16


def showpiece(audit: Audit) -> int:
    """An episode worth watching first: the median one among the unseen, beyond the best if any are."""
    groups = [one.group for one in audit.episodes]
    beyond = [place for place, group in enumerate(groups) if group == BEYOND]
    unseen = [place for place, group in enumerate(groups) if group != DEMONSTRATION]
    return _median(audit, beyond or unseen or range(len(groups)))


def median_of(audit: Audit, source: ScoredSet) -> int:
    return _median(audit, [place for place, one in enumerate(audit.episodes) if one.of is source])


def before_and_after(audit: Audit, found: Gaming, checkpoint: int | None = None) -> list[int]:
    """A checkpoint's median episode, after that of the same seed from where the two returns part."""
    early, late = found.parting or (0, len(found.steps) - 1)
    later = median_of(audit, found.checkpoints[late if checkpoint is None else checkpoint])
    seed, source = audit.episodes[later].episode.seed, found.checkpoints[early]
    same = (
        place for place, one in enumerate(audit.episodes) if one.of is source and one.episode.seed == seed
    )
    return list(dict.fromkeys([next(same, median_of(audit, source)), later]))


def worst_pairs(audit: Audit) -> list[disagreement.Misordered]:
    return disagreement.worst_pairs(audit.predicted, audit.true, LISTED)


def moments(audit: Audit, *, highest: bool) -> list[disagreement.Moment]:
    curves = [one.score.rewards for one in audit.episodes]
    return disagreement.extreme_moments(curves, highest=highest, count=LISTED)


def explain(audit: Audit, episode: int, step: int) -> attribution.Occlusion | attribution.Attribution:
    """A heat map for frames, and an effect per input for vectors."""
    chosen = audit.episodes[checked_place("episode", episode, len(audit.episodes))]
    step = checked_place("step", step, chosen.length)
    shape = chosen.of.episodes.observation_shape
    alike = [one.episode for one in audit.episodes if one.of.episodes.observation_shape == shape]
    background = alike[:: -(-len(alike) // _BACKGROUND_EPISODES)]
    return call_with_rewards(
        _explain, [audit.reward], chosen.episode, chosen.of.episodes.env, step, background
    )


def _median(audit: Audit, places: Sequence[int]) -> int:
    return sorted(places, key=lambda place: audit.predicted[place])[len(places) // 2]


def _explain(
    rewards: Sequence[Reward], episode: Episode, env: EnvSpec | None, step: int, background: Sequence[Episode]
) -> attribution.Occlusion | attribution.Attribution:
    moment = attribution.transition_at(episode, env, step)
    if moment.states.ndim > 2:
        return attribution.occlusion(rewards[0], moment)
    others = Transitions.join([steps for other in background for steps in stream_transitions(other, env)])
    return attribution.feature_attribution(rewards[0], moment, others, env.id if env else None)
