"""Views of a reward's audit."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from rollscope.rewards import picked_episodes as reward_episodes
from rollscope.rewards.charts.agreement import Colouring
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.views.sources import audit_subject, reward_argument
from rollscope.views.source import clip
from rollscope.views.view import MOST_CLIPS, Clip, View

Verdict = Literal["agreement", "length", "gaming", "pairs", "highest", "lowest"]
_TITLES = {
    "agreement": "{} against the true reward",
    "length": "{} against episode length",
    "gaming": "Is {} gamed?",
    "pairs": "Where {} is most wrong",
    "highest": "What {} pays most for",
    "lowest": "What {} pays least for",
}


def overview(audit: RewardAudit) -> list[View]:
    """Predicted against true return; and length as its rival, where that may be all there is to it."""
    return [agreement_chart(audit), *([length_chart(audit)] if audit._audit.length_warning else [])]


def verdict(audit: RewardAudit, view: Verdict, rank: int = 0) -> View:
    return audit_subject(audit).about(_title(audit, view)).verdict(view, rank=rank or None)


def agreement_chart(audit: RewardAudit, colour_by: Colouring = "group", playing: Sequence[int] = ()) -> View:
    subject = audit_subject(audit).about(_title(audit, "agreement"), audit.headline())
    colouring = None if colour_by == "group" else colour_by
    return subject.chart(colour_by=colouring, data=audit.to_frame(), clips=_episode_clips(audit, playing))


def length_chart(audit: RewardAudit, playing: Sequence[int] = ()) -> View:
    subject = audit_subject(audit).about(_title(audit, "length"), audit.headline("length"))
    return subject.chart("length", data=audit.to_frame(), clips=_episode_clips(audit, playing))


def correlation_table(audit: RewardAudit, view: Literal["correlations", "length"]) -> View:
    about: Verdict = "length" if view == "length" else "agreement"
    return (
        audit_subject(audit).about(f"{_title(audit, about)}, in numbers", audit.headline(about)).table(view)
    )


def gaming_chart(audit: RewardAudit) -> View:
    found = audit._gaming
    order = dict.fromkeys([*reversed(found.parting or ()), *reversed(range(len(found.steps)))])
    clips = [
        clip(
            f"Step {found.steps[place]:,}",
            partial(audit.watch, *reward_episodes.before_and_after(audit._audit, found, place)),
            [place],
        )
        for place in list(order)[:MOST_CLIPS]
    ]
    subject = audit_subject(audit, "gaming").about(_title(audit, "gaming"), audit.headline("gaming"))
    return subject.chart("gaming", data=audit.to_frame("gaming"), clips=clips)


def attention_chart(audit: RewardAudit, episode: int, step: int) -> View:
    title = f"What {audit._audit.reward.name} looks at"
    subject = audit_subject(audit, "episodes").about(title, f"Step {step} of {_name(audit, episode)}.")
    return subject.chart("attention", episode=episode, step=step)


def rival_chart(audit: RewardAudit, rival: RewardAudit) -> View:
    title = f"{audit._audit.reward.name} against {rival._audit.reward.name}"
    subject = audit_subject(audit, rivals=[rival._audit.reward])
    titled = subject.about(title, audit.headline("against", rival=rival))
    other = reward_argument(rival._audit.reward, rival)
    return titled.chart("against", rival=other, clips=_episode_clips(audit, (), rival))


def episode_film(
    audit: RewardAudit,
    episodes: Sequence[int],
    step: int = 0,
    rival: RewardAudit | None = None,
    says: str = "",
) -> View:
    """`says` is the sentence that the film bears out."""
    title = (
        f"{' beside '.join(_name(audit, episode) for episode in episodes)}, under {audit._audit.reward.name}"
    )
    subject = audit_subject(audit, "episodes", [rival._audit.reward] if rival else ()).about(title, says)
    other = rival and reward_argument(rival._audit.reward, rival)
    return subject.film(*episodes, step=step or None, rival=other)


def _title(audit: RewardAudit, view: Verdict) -> str:
    return _TITLES[view].format(audit._audit.reward.name)


def _name(audit: RewardAudit, episode: int) -> str:
    return audit._audit.episodes[episode].name


def _episode_clips(
    audit: RewardAudit, playing: Sequence[int], rival: RewardAudit | None = None
) -> list[Clip]:
    """A typical episode, the worst-ordered pair, and then the policies' medians, evenly spread."""
    inner = audit._audit
    worst = [place for pair in reward_episodes.worst_pairs(inner)[:1] for place in (pair.worse, pair.better)]
    first = [*playing, reward_episodes.showpiece(inner), *worst]
    sets = inner.sets[:: -(-len(inner.sets) // max(1, MOST_CLIPS - len(first)))]
    places = dict.fromkeys([*first, *(reward_episodes.median_of(inner, one) for one in sets)])
    return [clip(_name(audit, place), partial(audit.watch, place, rival=rival), [place]) for place in places]
