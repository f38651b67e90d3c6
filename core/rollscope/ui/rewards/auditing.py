"""What the views share: the sentence on top, the player, and audits, cached or scored as a job."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.rewards.api.audits import AuditPlan
from rollscope.rewards.api.episodes import Gathered, gather_episodes
from rollscope.rewards.api.offers import EpisodeGroup
from rollscope.rewards.options import Truth
from rollscope.rewards.results import OpenedReward, RewardAudit
from rollscope.rewards.views import episode_film
from rollscope.specs import digest
from rollscope.ui.access import advice, can_launch
from rollscope.ui.rewards.choices import EPISODES, Choices, modified_times
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import download_button, show_player, show_verdict, take_click
from rollscope.ui.text import headline, plain, show_error, show_notes
from rollscope.views.tables import csv_text
from rollscope.views.view import View

_TABLES = {"episodes": "Each episode's true and predicted return", "correlations": "Correlations"}


class NotScoredError(Exception):
    """There are no episodes, or a worker has yet to score them. The page has said so already."""


class _PendingError(Exception):
    """Raised, not returned, so that it is never cached."""


def audit_of(
    choices: Choices, groups: Sequence[EpisodeGroup] | None = None, reward: OpenedReward | None = None
) -> RewardAudit:
    groups = choices.episodes if groups is None else groups
    reward = reward or choices.reward
    if not groups:
        of_env = f" of {reward.env}" if reward.env else ""
        lead(
            f"There are no episodes{of_env} for {reward.name} to score yet.",
            advice("Launch some on the Rollouts page, where noop and random need no checkpoint."),
        )
        raise NotScoredError
    # Every reward scores the same episodes, but only the chosen one was trained on the demonstrations.
    groups = [*groups, *(group for group in choices.demonstrations if group not in groups)]
    shown = choices.demonstrations if reward is choices.reward else ()
    marked = [name for group in shown for name in group.source_names]
    stamp = episodes_stamp(groups)
    plan = AuditPlan.of(reward.model, _gathered(stamp, groups))
    try:
        return _audit((plan.reward.key, plan.reward.name, stamp), choices.truth, marked, plan)
    except _PendingError:
        _show_scoring(plan)
        raise NotScoredError from None


def episodes_stamp(groups: Sequence[EpisodeGroup]) -> str:
    """Changes when more episodes finish, or a file is written again."""
    files = [(group.file, modified_times(group.file)) for group in groups if group.file]
    return repr([files, [(one.id, len(one.summaries)) for group in groups for one in group.rollouts]])


def episodes_line(groups: Sequence[EpisodeGroup]) -> str:
    labels = [group.label for group in groups]
    more = f", and {len(labels) - 3} more" if len(labels) > 3 else ""
    return f"Episodes of {'; '.join(labels[:3])}{more}."


def show_remarks(audit: RewardAudit, *, warnings: bool = True) -> None:
    for warning in audit.warnings if warnings else ():
        st.warning(plain(warning), icon=":material/warning:")
    show_left_out(audit.errors)
    show_notes(audit.notes)
    with st.sidebar.popover("Download tables", icon=":material/download:", width="stretch"):
        for table, label in _TABLES.items():
            content = partial(lambda table: csv_text(audit.to_frame(table)), table)
            download_button(label, content, f"audit-{table}.csv", type="tertiary")


def show_left_out(errors: Sequence[str]) -> None:
    for error in list(dict.fromkeys(errors))[:3]:
        show_error(f"Left out: {error}")


@st.cache_resource(max_entries=6, show_spinner=False)
def _gathered(stamp: str, _groups: Sequence[EpisodeGroup]) -> Gathered:
    return gather_episodes([source for group in _groups for source in group.sources])


@st.cache_resource(max_entries=16, show_spinner=False)
def _audit(key: tuple[str, ...], truth: Truth, marked: list[str], _plan: AuditPlan) -> RewardAudit:
    if (scores := _plan.ready_scores()) is None:
        raise _PendingError
    return _plan.audit(scores, truth, marked)


def _show_scoring(plan: AuditPlan) -> None:
    reward, job = plan.reward, plan.latest_job()
    if job is not None and job.state == "running":
        lead(f"{reward.label} is scoring the episodes.", "The scores are kept, so this happens only once.")
        return
    if not can_launch():
        lead(f"{reward.label} has not scored these episodes yet.", advice())
        return
    if job is not None and job.state in ("failed", "cancelled"):
        lead(f"Scoring with {reward.label} {'failed' if job.error else 'was cancelled'}.", job.error or "")
        if not st.button("Score them", type="primary"):
            return
    plan.start_scoring()
    st.rerun()


_top: ContextVar[DeltaGenerator] = ContextVar("top")


def reserve_lead() -> None:
    """The answer stands first on the page, but is known last."""
    _top.set(st.empty())


def lead(sentence: str, detail: str = "") -> None:
    """For what cannot be pinned, such as why there is no answer yet."""
    with _top.get():
        headline(sentence, detail)


def lead_with(verdict: View, detail: str) -> None:
    with _top.get():
        show_verdict(verdict, detail)


def watched(audit: RewardAudit, chart: str) -> int:
    """The episode that was last clicked in the chart, or else a typical one.

    The address names it by its source.
    """
    tokens = [
        f"{digest([one.of.episodes.source, one.of.episodes.name])[:8]}.{one.index}"
        for one in audit.details.episodes
    ]
    clicked = take_click(chart)
    if clicked and int(clicked[0]) < len(tokens):
        choose(watch=tokens[int(clicked[0])])
    return tokens.index(among("watch", tokens, tokens[audit.details.typical_episode()], of=EPISODES))


def play(
    audit: RewardAudit,
    episodes: Sequence[int],
    step: int = 0,
    rival: RewardAudit | None = None,
    says: str = "",
) -> None:
    """`says` is the sentence that a pin of the film leads with."""
    show_player(episode_film(audit, episodes, step, rival, says), "reward-player")
