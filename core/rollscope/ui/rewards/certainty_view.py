"""How sure: returns under an ensemble, a dropout net and a posterior, or from published files."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from rollscope.api.reward_audits import RewardAudit
from rollscope.api.reward_bounds import Bounds, bound_counts, bound_predictions, bounds_of
from rollscope.api.reward_library import EpisodeGroup, by_name
from rollscope.errors import UsageError
from rollscope.figures.numbers import number_text
from rollscope.figures.reward_risk import return_distributions
from rollscope.formats.reward_files.counts import counts_text
from rollscope.rewards.feature_counts import COUNT_KINDS, CountKind
from rollscope.rewards.model import Reward
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.library import library
from rollscope.ui.rewards.auditing import audit_of, show_remarks
from rollscope.ui.rewards.choices import Choices, burn_in_input
from rollscope.ui.rewards.layout import lead, show_table
from rollscope.ui.rewards.watching import play
from rollscope.ui.text import plain, show_error, show_notes

_FROM_EPISODES, _FROM_COUNTS, _FROM_PREDICTIONS = (
    "Rewards and episodes",
    "Chain and count files",
    "pred.txt files",
)
_HEADINGS = {
    "mean": "Mean",
    "var": "VaR",
    "cvar": "CVaR",
    "reward_sd": "Sd between rewards",
    "episode_sd": "Sd between episodes",
    "true_mean": "True mean",
}


def how_sure(choices: Choices | None) -> None:
    offered = {
        _FROM_EPISODES: choices,
        _FROM_COUNTS: library("chain") and library("counts"),
        _FROM_PREDICTIONS: library("predictions"),
    }
    origins = [origin for origin, present in offered.items() if present]
    if not origins:
        raise UsageError(
            "There is no reward yet. Learn one in the sidebar, or add its folder in the Library."
        )
    with st.sidebar:
        origin = (
            st.selectbox("From", origins, key="from", bind="query-params") if len(origins) > 1 else origins[0]
        )
        alpha = st.slider(
            "α, the share of the bad tail", 0.01, 0.5, 0.05, 0.01, key="alpha", bind="query-params"
        )
    if origin != _FROM_EPISODES or choices is None:
        _show([_from_counts() if origin == _FROM_COUNTS else _from_predictions()], alpha)
        return
    rewards = _one_of_each_kind(choices)
    groups = choices.picked or _with_rivals(choices, rewards)
    audits = [audit_of(choices, groups, reward) for reward in rewards]
    clicked = take_click("certainty")
    if clicked and int(clicked[0]) < len(audits[0].sets):
        _watch(audits[0], int(clicked[0]))
    _show([bounds_of(audit) for audit in audits], alpha)
    show_remarks(audits[0], warnings=False)
    with st.sidebar:
        _export_counts(audits[0])


def _one_of_each_kind(choices: Choices) -> list[Reward]:
    """The chosen reward comes first, if it is uncertain at all."""
    kinds: dict[str | None, Reward] = {}
    # D-REX averages a few nets too, but an ensemble that was asked for has the better claim.
    others = sorted(
        choices.siblings(), key=lambda other: other.record is not None and other.record.method == "drex"
    )
    for reward in (choices.reward, *others):
        kinds.setdefault(reward.uncertainty, reward)
    kinds.pop(None, None)
    if not kinds:
        raise UsageError(
            f"{choices.reward.name} is a single reward, so it cannot say how sure it is. Learn an ensemble, "
            "a dropout net or a Bayesian REX posterior in the sidebar."
        )
    return list(kinds.values())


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


def _from_counts() -> Bounds:
    chains, counts = by_name(library("chain")), by_name(library("counts"))
    with st.sidebar:
        chain = chains[st.selectbox("Chain", list(chains), key="posterior", bind="query-params")]
        burn_in = burn_in_input("counts_burn_in")
        picked = st.multiselect(
            "Count files", list(counts), placeholder="All for its game", key="counts", bind="query-params"
        )
    files = [counts[name] for name in picked] or [item for item in counts.values() if item.env == chain.env]
    return _bound_counts(chain.path, [item.path for item in files], burn_in)


@st.cache_resource(ttl=300, max_entries=4, show_spinner="Reading the chain…")
def _bound_counts(chain: str, counts: list[str], burn_in: int | None) -> Bounds:
    return bound_counts(chain, *counts, burn_in=burn_in)


def _from_predictions() -> Bounds:
    files = by_name(library("predictions"))
    with st.sidebar:
        picked = st.multiselect(
            "Files", list(files), placeholder="All", key="predictions", bind="query-params"
        )
    return bound_predictions(*(files[name].path for name in picked or files))


def _show(columns: Sequence[Bounds], alpha: float) -> None:
    with st.sidebar:
        pooled = st.toggle(
            "Mix in episode noise",
            key="pooled",
            bind="query-params",
            help=(
                "Pools every episode's return under every reward, "
                "as the published ensemble and dropout scripts do."
            ),
        )
        relative = st.toggle(
            "Measure from the weakest policy",
            key="relative",
            bind="query-params",
            help="Rankings fix a reward only up to an offset. An ensemble is always measured like this.",
        )
    found = [
        replace(one.distributions.from_weakest() if relative else one.distributions, pooled=pooled)
        for one in columns
    ]
    first = Bounds(distributions=found[0])
    spread = (
        "pools doubt about the reward with episode noise"
        if pooled
        else "is doubt about the reward alone, not episode noise"
    )
    lead(first.headline(alpha), f"Each spread {spread}. Returns are in each reward's own units.")
    distributions, ranking, table = st.tabs(["Distributions", "Ranking as α changes", "Table"])
    with distributions:
        show_chart(return_distributions(found, alpha), "certainty")
    with ranking:
        show_chart(first.plot_ranks(), "ranks", clickable=False)
    with table:
        for one in found:
            st.markdown(
                f"**{plain(one.name)}**"
                + (f", measured from {plain(one.reference)}" if one.reference else "")
            )
            rows = Bounds(distributions=one).rows(alpha)
            show_table(
                [
                    {
                        "Policy": row["name"],
                        **{title: number_text(row[key]) for key, title in _HEADINGS.items()},
                    }
                    for row in rows
                ]
            )
    show_notes(note for one in found for note in one.notes_at(alpha))
    for error in columns[0].errors[:3]:
        show_error(f"Left out: {error}")


@st.dialog("The policy's median episode", width="medium")
def _watch(audit: RewardAudit, policy: int) -> None:
    play(audit, [audit.median_of(audit.sets[policy])])


def _export_counts(audit: RewardAudit) -> None:
    with st.popover("Export feature counts", icon=":material/download:", width="stretch"):
        known = all(one.true is not None for one in audit.episodes)
        kinds: list[CountKind] = [kind for kind in COUNT_KINDS if known or not kind.startswith("onehot")]
        kind = st.radio("Count", kinds, format_func=COUNT_KINDS.__getitem__, key="count_kind")
        horizon = (
            st.number_input("Horizon", 1, value=int(audit.lengths.max()))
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
        for name, counts in audit.feature_counts(kind, horizon).items():
            archive.writestr(name, counts_text(counts))
    return buffer.getvalue()
