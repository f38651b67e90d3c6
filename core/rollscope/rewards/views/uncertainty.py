"""Views of how sure rewards are, and how far apart they lie."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rollscope.files import short_path
from rollscope.rewards import picked_episodes as reward_episodes
from rollscope.rewards.model import Reward
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.results.bounds import Bounds
from rollscope.rewards.results.distances import RewardDistances
from rollscope.rewards.views.sources import audit_subject, reward_argument
from rollscope.rollouts.protocols import hashed
from rollscope.views.snippets import Code, call, flags
from rollscope.views.source import ViewSource, clip
from rollscope.views.view import MOST_CLIPS, Clip, Provenance, View

BoundsView = Literal["verdict", "distributions", "ranks", "table"]
_BOUNDS_TITLES = {
    "verdict": "The safest policy",
    "distributions": "Returns under an uncertain reward",
    "ranks": "The ranking as α changes",
    "table": "Bounds on each policy's return",
}


def audited_bounds(bounds: Bounds, audits: Sequence[RewardAudit], view: BoundsView, **options: Any) -> View:
    """`options` are those that `audits[0].bounds` was given, beside the other audits."""
    first, rivals = audits[0], [audit._audit.reward for audit in audits[1:]]
    subject = _derived(first, rivals, "bounds", bounds, **_given(options))
    medians = [reward_episodes.median_of(first._audit, one) for one in first._audit.sets[:MOST_CLIPS]]
    clips = [
        clip(f"{one.episodes.name}, median", partial(first.watch, median), [place])
        for place, (one, median) in enumerate(zip(first._audit.sets, medians, strict=False))
    ]
    return _bounds_view(subject, view, clips)


def stored_bounds(
    bounds: Bounds, chain: Path | None, files: Sequence[Path], view: BoundsView, **options: Any
) -> View:
    """From a chain and count files, or with no chain from files of predictions."""
    paths, given = [*([chain] if chain else []), *files], _given(options)
    opening = call(f"rollscope.bound_{'counts' if chain else 'predictions'}", *paths, **given)
    provenance = Provenance(
        files=[file for path in paths for file in hashed(path.name, path)],
        command=["rollscope", "bound", *map(short_path, paths), *flags(**given)] if chain else (),
    )
    subject = ViewSource(result=bounds, name="bounds", setup=[f"bounds = {opening}"], provenance=provenance)
    return _bounds_view(subject, view, ())


def distances(
    found: RewardDistances, audit: RewardAudit, rivals: Sequence[Reward], view: Literal["verdict", "matrix"]
) -> View:
    subject = _derived(audit, rivals, "distances", found)
    provenance = replace(
        subject.provenance,
        interval="bootstrap over transitions, 95%",
        notes=[*found.notes, *audit.notes],
    )
    titled = replace(subject, provenance=provenance).about("Distances between rewards", found.headline())
    return titled.verdict() if view == "verdict" else titled.chart(data=found.to_frame())


def _derived(
    audit: RewardAudit, rivals: Sequence[Reward], method: str, result: object, **options: Any
) -> ViewSource:
    """What one of an audit's methods gives. No command makes these."""
    subject, others = audit_subject(audit, "episodes", rivals), [reward_argument(one) for one in rivals]
    opening = call(f"audit.{method}", *(Code(other.name) for other in others), **options)
    setup = [*(line for other in others for line in other.setup), *subject.setup, f"{method} = {opening}"]
    more = {label: text for label, text in subject.provenance.more.items() if label != "Command"}
    provenance = replace(subject.provenance, command=(), more=more)
    return ViewSource(result=result, name=method, setup=setup, provenance=provenance)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _bounds_view(subject: ViewSource, view: BoundsView, clips: Sequence[Clip]) -> View:
    bounds: Bounds = subject.result
    spread = "the reward and episode noise" if bounds._columns[0].pooled else "the reward alone"
    provenance = replace(
        subject.provenance,
        interval=f"VaR and CVaR at α = {bounds.alpha:g}, over doubt about {spread}",
        notes=list(dict.fromkeys([*bounds.shown_notes(), *subject.provenance.notes])),
    )
    titled = replace(subject, provenance=provenance).about(_BOUNDS_TITLES[view], bounds.headline())
    match view:
        case "verdict":
            return titled.verdict()
        case "table":
            return titled.table()
    return titled.chart(view, data=bounds.to_frame(), clips=clips if view == "distributions" else ())
