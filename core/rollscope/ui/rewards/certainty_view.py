"""How sure: returns under an ensemble, a dropout net and a posterior, or from published files."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from rollscope.errors import UsageError
from rollscope.rewards.api.audits import bound_counts, bound_predictions
from rollscope.rewards.api.offers import EpisodeGroup, by_name
from rollscope.rewards.options import BoundOptions, CountKind
from rollscope.rewards.results import Bounds, OpenedReward, RewardAudit
from rollscope.rewards.views import BoundsView, audited_bounds, stored_bounds
from rollscope.ui.access import advice
from rollscope.ui.library import library
from rollscope.ui.options import option_named
from rollscope.ui.pickers import multi_select, number_box, option_box, select_box, tabs
from rollscope.ui.rewards.auditing import audit_of, lead, lead_with, play, show_left_out
from rollscope.ui.rewards.choices import REWARD, Choices, burn_in_input, modified_times, show_next
from rollscope.ui.showing import download_button, show_chart, show_grid, take_click
from rollscope.ui.text import plain, show_notes
from rollscope.views.tables import csv_text
from rollscope.views.view import View

_MOST_OFFERED = 6
_COUNT_KINDS: dict[CountKind, str] = {
    "learned": "Learned features",
    "bias": "Learned features, then length as a bias",
    "onehot": "Negative, zero and positive steps",
    "onehot-terminal": "Those, then the unplayed steps of a fixed horizon",
    "onehot-padded": "Those, with unplayed steps counted as zero",
}
_FROM_EPISODES = "Rewards and episodes"
_FROM_COUNTS = "Chain and count files"
_FROM_PREDICTIONS = "pred.txt files"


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
        with st.sidebar:
            origin = select_box("From", origins, "from", of=REWARD)
    if origin == _FROM_COUNTS:
        _from_counts()
    elif origin == _FROM_PREDICTIONS or choices is None:
        _from_predictions()
    else:
        _from_episodes(choices)


def _from_episodes(choices: Choices) -> None:
    if choices.reward.model.uncertainty is None:
        _offer_uncertain(choices)
        return
    rewards, options = [choices.reward, *_choose_beside(choices)], _bound_options()
    groups = choices.picked or _with_rivals(choices, rewards)
    first, *others = audits = [audit_of(choices, groups, reward) for reward in rewards]
    clicked = take_click("certainty")
    if clicked and int(clicked[0]) < len(first.details.sets):
        _watch(first, int(clicked[0]))
    bounds = first.bounds(*others, options=options)
    _show(bounds, partial(audited_bounds, bounds, audits, options), first.notes)
    with st.sidebar:
        _export_counts(first)


def _offer_uncertain(choices: Choices) -> None:
    others = [other for other in choices.siblings() if other.gives_bounds]
    lead(
        f"{choices.reward.name} is a single reward, so it cannot say how sure it is.",
        advice("Learn an ensemble, a dropout net or a Bayesian REX posterior in the sidebar."),
    )
    if others:
        st.caption("These rewards for the same env can:")
    with st.container(horizontal=True):
        for other in others[:_MOST_OFFERED]:
            source = other.model.source
            st.button(plain(other.name), key=f"uncertain.{source}", on_click=show_next, args=(source,))


def _choose_beside(choices: Choices) -> list[OpenedReward]:
    """At first, one of each other kind from the chosen reward's own folder."""
    others = {other.name: other for other in choices.siblings() if other.model.uncertainty}
    kinds = {choices.reward.model.uncertainty: ""}
    # D-REX averages a few nets too, but an ensemble that was asked for has the better claim.
    for other in sorted(others.values(), key=lambda one: getattr(one.model.record, "method", "") == "drex"):
        if other.gives_bounds and Path(other.model.source).parent == Path(choices.source).parent:
            kinds.setdefault(other.model.uncertainty, other.name)
    names = list(filter(None, kinds.values()))
    if others:
        with st.sidebar:
            names = multi_select(
                "Beside it", others, "beside", names, of=REWARD, placeholder="No other reward"
            )
    return [others[name] for name in names]


def _with_rivals(choices: Choices, rewards: Sequence[OpenedReward]) -> list[EpisodeGroup]:
    """Beside the checkpoints: agents that were trained on these rewards, and doing nothing."""
    contents, groups = {reward.model.content for reward in rewards}, list(choices.episodes)
    trained = [
        replace(one, rollouts=one.rollouts[-1:]) for one in choices.groups if one.trained_on in contents
    ]
    idle = [group for group in choices.groups if group.rollouts and group.rollouts[0].policy == "noop"][:1]
    return groups + [group for group in (*trained, *idle) if group.label not in {one.label for one in groups}]


def _from_counts() -> None:
    chains, counts = by_name(library("chain")), by_name(library("counts"))
    with st.sidebar:
        chain = chains[select_box("Chain", chains, "posterior", what="chain")]
        burn_in = burn_in_input("counts_burn_in", chain)
        picked = multi_select(
            "Count files", counts, "counts", of="posterior", what="count file", placeholder="All for its game"
        )
    files = [counts[name] for name in picked] or [item for item in counts.values() if item.env == chain.env]
    paths, options = [Path(item.path) for item in files], _bound_options()
    unadjusted = _bound_counts(Path(chain.path), paths, burn_in, modified_times(chain.path, *paths))
    bounds = Bounds.of(unadjusted.distributions, unadjusted.errors, options)
    _show(bounds, partial(stored_bounds, bounds, Path(chain.path), paths, options, burn_in=burn_in))


@st.cache_resource(ttl=300, max_entries=4, show_spinner="Reading the chain…")
def _bound_counts(chain: Path, counts: list[Path], burn_in: int | None, modified: list[int]) -> Bounds:
    """`modified` only keys the cache."""
    return bound_counts(chain, *counts, burn_in=burn_in)


def _from_predictions() -> None:
    files = by_name(library("predictions"))
    with st.sidebar:
        picked = multi_select("Files", files, "predictions", what="file", placeholder="All")
    paths, options = [Path(files[name].path) for name in picked or files], _bound_options()
    bounds = bound_predictions(*paths, options=options)
    _show(bounds, partial(stored_bounds, bounds, None, paths, options))


def _bound_options() -> BoundOptions:
    label = "α, the share of the bad tail"
    with st.sidebar:
        return BoundOptions(
            alpha=number_box(label, "alpha", 0.01, 0.5, BoundOptions.alpha, 0.01, box=st.slider),
            pooled=option_box(option_named(BoundOptions, "pooled")),
            relative=option_box(option_named(BoundOptions, "relative")),
        )


def _show(bounds: Bounds, make_view: Callable[[BoundsView], View], notes: Sequence[str] = ()) -> None:
    spread = (
        "pools uncertainty about the reward with episode noise"
        if bounds.distributions[0].pooled
        else "is uncertainty about the reward alone, not episode noise"
    )
    detail = f"Each spread {spread}. Returns are in each reward's own units."
    lead_with(make_view("verdict"), detail)
    with tabs(["Distributions", "Ranking as α changes", "Table"], "tab") as title:
        if title == "Distributions":
            show_chart(make_view("distributions"), "certainty")
        elif title == "Table":
            show_grid(make_view("table"), "bounds", tallest=500)
            download_button("CSV", partial(csv_text, bounds.to_frame()), "bounds.csv")
        else:
            show_chart(make_view("ranks"), "ranks", clickable=False)
    show_notes([*bounds.notes, *notes])
    show_left_out(bounds.errors)


@st.dialog("The policy's median episode", width="medium")
def _watch(audit: RewardAudit, policy: int) -> None:
    play(audit, [audit.details.median_of(audit.details.sets[policy])])


def _export_counts(audit: RewardAudit) -> None:
    with st.popover("Export feature counts", icon=":material/download:", width="stretch"):
        known = all(one.true is not None for one in audit.details.episodes)
        kinds: list[CountKind] = [kind for kind in _COUNT_KINDS if known or not kind.startswith("onehot")]
        kind = st.radio("Count", kinds, format_func=_COUNT_KINDS.__getitem__, key="count_kind")
        longest = int(audit.details.lengths.max())
        horizon = st.number_input("Horizon", 1, value=longest) if kind.startswith("onehot-") else None
        zipped = partial(_zipped, audit, kind, horizon)
        st.download_button("Download", zipped, "feature_counts.zip", "application/zip", on_click="ignore")


def _zipped(audit: RewardAudit, kind: CountKind, horizon: int | None) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in audit.count_files(kind, horizon).items():
            archive.writestr(name, text)
    return buffer.getvalue()
