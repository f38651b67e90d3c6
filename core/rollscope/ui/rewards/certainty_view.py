"""How sure: returns under an ensemble, a dropout net and a posterior, or from published files."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.formats.reward_files.counts import counts_text
from rollscope.rewards.api.offers import EpisodeGroup, by_name
from rollscope.rewards.count_files import count_files
from rollscope.rewards.feature_counts import COUNT_KINDS, CountKind
from rollscope.rewards.model import Reward
from rollscope.rewards.picked_episodes import median_of
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.results.bounds import Bounds, bound_counts, bound_predictions, bounds_of
from rollscope.rewards.views.uncertainty import BoundsView, audited_bounds, stored_bounds
from rollscope.ui.access import advice
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.library import library
from rollscope.ui.rewards.auditing import audit_of
from rollscope.ui.rewards.choices import Choices, burn_in_input, show_next
from rollscope.ui.rewards.layout import lead
from rollscope.ui.rewards.watching import play
from rollscope.ui.selection import say_if_gone, tied
from rollscope.ui.tables import show_grid
from rollscope.ui.text import plain, show_error, show_notes
from rollscope.views.view import View

_MOST_OFFERED = 6
_FROM_EPISODES, _FROM_COUNTS, _FROM_PREDICTIONS = (
    "Rewards and episodes",
    "Chain and count files",
    "pred.txt files",
)


def how_sure(choices: Choices | None) -> None:
    offered = {
        _FROM_EPISODES: choices,
        _FROM_COUNTS: library("chain") and library("counts"),
        _FROM_PREDICTIONS: library("predictions"),
    }
    origins = [origin for origin, present in offered.items() if present]
    if not origins:
        what_to_do = advice("Learn one in the sidebar, or add its folder in the Library.")
        raise UsageError(f"There is no reward yet. {what_to_do}")
    origin = origins[0]
    if len(origins) > 1:
        key = tied("from", choices and choices.source, origin)
        origin = st.sidebar.selectbox("From", origins, key=key, bind="query-params")
    if origin == _FROM_COUNTS:
        _from_counts()
    elif origin == _FROM_PREDICTIONS or choices is None:
        _from_predictions()
    else:
        _from_episodes(choices)


def _from_episodes(choices: Choices) -> None:
    if choices.reward.uncertainty is None:
        _offer_uncertain(choices)
        return
    rewards, options = [choices.reward, *_choose_beside(choices)], _bound_options()
    groups = choices.picked or _with_rivals(choices, rewards)
    first, *others = audits = [audit_of(choices, groups, reward) for reward in rewards]
    clicked = take_click("certainty")
    if clicked and int(clicked[0]) < len(first._audit.sets):
        _watch(first, int(clicked[0]))
    bounds = first.bounds(*others, **options)
    _show(bounds, partial(audited_bounds, bounds, audits, **options), first.notes)
    with st.sidebar:
        _export_counts(first)


def _offer_uncertain(choices: Choices) -> None:
    others = [other for other in choices.siblings() if other.uncertainty and other.spec]
    lead(
        f"{choices.reward.name} is a single reward, so it cannot say how sure it is.",
        advice("Learn an ensemble, a dropout net or a Bayesian REX posterior in the sidebar."),
    )
    if others:
        st.caption("These rewards for the same env can:")
    with st.container(horizontal=True):
        for other in others[:_MOST_OFFERED]:
            assert other.spec is not None
            source = other.spec.source
            st.button(plain(other.name), key=f"uncertain.{source}", on_click=show_next, args=(source,))


def _choose_beside(choices: Choices) -> list[Reward]:
    """At first, one of each other kind from the chosen reward's own folder."""
    others = {other.name: other for other in choices.siblings() if other.uncertainty}
    kinds = {choices.reward.uncertainty: ""}
    # D-REX averages a few nets too, but an ensemble that was asked for has the better claim.
    for other in sorted(others.values(), key=lambda one: bool(one.record and one.record.method == "drex")):
        if other.spec and Path(other.spec.source).parent == Path(choices.source).parent:
            kinds.setdefault(other.uncertainty, other.name)
    names = list(filter(None, kinds.values()))
    if others:
        key = tied("beside", choices.source, names)
        names = st.sidebar.multiselect(
            "Beside it", list(others), names, placeholder="No other reward", key=key, bind="query-params"
        )
    return [others[name] for name in names]


def _with_rivals(choices: Choices, rewards: Sequence[Reward]) -> list[EpisodeGroup]:
    """Beside the checkpoints: agents that were trained on these rewards, and doing nothing."""
    contents, groups = {reward.content for reward in rewards}, list(choices.episodes)
    trained = [
        replace(group, rollouts=group.rollouts[-1:])
        for group in choices.groups
        if group.trained_on in contents
    ]
    idle = [group for group in choices.groups if group.rollouts and group.rollouts[0].policy == "noop"][:1]
    return groups + [group for group in (*trained, *idle) if group.label not in {one.label for one in groups}]


def _from_counts() -> None:
    chains, counts = by_name(library("chain")), by_name(library("counts"))
    with st.sidebar:
        say_if_gone("posterior", chains, "chain")
        chain = chains[st.selectbox("Chain", list(chains), key="posterior", bind="query-params")]
        burn_in = burn_in_input("counts_burn_in", chain)
        say_if_gone(key := tied("counts", chain.env or chain.path, []), counts, "count file")
        picked = st.multiselect(
            "Count files", list(counts), placeholder="All for its game", key=key, bind="query-params"
        )
    files = [counts[name] for name in picked] or [item for item in counts.values() if item.env == chain.env]
    paths, options = [Path(item.path) for item in files], _bound_options()
    modified = [path.stat().st_mtime_ns for path in (Path(chain.path), *paths) if path.exists()]
    unadjusted = _bound_counts(Path(chain.path), paths, burn_in, modified)
    bounds = bounds_of(unadjusted._columns, unadjusted.errors, **options)
    _show(bounds, partial(stored_bounds, bounds, Path(chain.path), paths, burn_in=burn_in, **options))


@st.cache_resource(ttl=300, max_entries=4, show_spinner="Reading the chain…")
def _bound_counts(chain: Path, counts: list[Path], burn_in: int | None, modified: list[int]) -> Bounds:
    """`modified` only keys the cache."""
    return bound_counts(chain, *counts, burn_in=burn_in)


def _from_predictions() -> None:
    files = by_name(library("predictions"))
    with st.sidebar:
        say_if_gone("predictions", files, "file")
        picked = st.multiselect(
            "Files", list(files), placeholder="All", key="predictions", bind="query-params"
        )
    paths, options = [Path(files[name].path) for name in picked or files], _bound_options()
    bounds = bound_predictions(*paths, **options)
    _show(bounds, partial(stored_bounds, bounds, None, paths, **options))


def _bound_options() -> dict[str, Any]:
    mixing = (
        "Pools every episode's return under every reward, as the published ensemble and dropout scripts do."
    )
    measuring = "Rankings fix a reward only up to an offset. An ensemble is always measured like this."
    with st.sidebar:
        return {
            "alpha": st.slider(
                "α, the share of the bad tail", 0.01, 0.5, 0.05, 0.01, key="alpha", bind="query-params"
            ),
            "pooled": st.toggle("Mix in episode noise", key="pooled", bind="query-params", help=mixing),
            "relative": st.toggle(
                "Measure from the weakest policy", key="relative", bind="query-params", help=measuring
            ),
        }


def _show(bounds: Bounds, exhibit: Callable[[BoundsView], View], notes: Sequence[str] = ()) -> None:
    spread = (
        "pools doubt about the reward with episode noise"
        if bounds._columns[0].pooled
        else "is doubt about the reward alone, not episode noise"
    )
    detail = f"Each spread {spread}. Returns are in each reward's own units."
    lead(bounds.headline(), detail, partial(exhibit, "verdict"))
    names = ["Distributions", "Ranking as α changes", "Table"]
    distributions, ranking, table = st.tabs(names, key="tab", on_change="rerun", bind="query-params")
    if distributions.open:
        with distributions:
            show_chart(bounds.plot(), "certainty", partial(exhibit, "distributions"))
    elif ranking.open:
        with ranking:
            show_chart(bounds.plot("ranks"), "ranks", partial(exhibit, "ranks"), clickable=False)
    else:
        with table:
            show_grid(bounds.to_frame(), "bounds", partial(exhibit, "table"), tallest=500)
    show_notes([*bounds.notes, *notes])
    for error in list(dict.fromkeys(bounds.errors))[:3]:
        show_error(f"Left out: {error}")


@st.dialog("The policy's median episode", width="medium")
def _watch(audit: RewardAudit, policy: int) -> None:
    play(audit, [median_of(audit._audit, audit._audit.sets[policy])])


def _export_counts(audit: RewardAudit) -> None:
    with st.popover("Export feature counts", icon=":material/download:", width="stretch"):
        known = all(one.true is not None for one in audit._audit.episodes)
        kinds: list[CountKind] = [kind for kind in COUNT_KINDS if known or not kind.startswith("onehot")]
        kind = st.radio("Count", kinds, format_func=COUNT_KINDS.__getitem__, key="count_kind")
        horizon = (
            st.number_input("Horizon", 1, value=int(audit._audit.lengths.max()))
            if kind.startswith("onehot-")
            else None
        )
        st.download_button(
            "Download",
            partial(_zipped, audit, kind, horizon),
            "feature_counts.zip",
            "application/zip",
            on_click="ignore",
        )


def _zipped(audit: RewardAudit, kind: CountKind, horizon: int | None) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, counts in count_files(audit._audit, kind, horizon).items():
            archive.writestr(name, counts_text(counts))
    return buffer.getvalue()
