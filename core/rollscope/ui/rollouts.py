"""The Rollouts page: one job's results, and the episodes that are playing, which are kept in the URL."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import streamlit as st

from rollscope.errors import UsageError
from rollscope.rollouts.api import ROLLOUT_JOB, answer_question, can_resume, start_rollout
from rollscope.rollouts.results import Pick, Rollout, Rollouts, WatchState
from rollscope.rollouts.views import critic_chart, episode_film, policy_table, returns_chart, views_of
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.showing import download_button, download_buttons, show_chart, show_grid, show_player
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.views.player.tracks import MOST_TRACKS
from rollscope.views.tables import csv_text
from rollscope.views.theme import TALL
from rollscope.wording import counted, number_text
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.rollout_records import Answer, RolloutRecord

_PARAMETERS = ("watch", "episode", "step")
CHART = "returns"
_MOST_LISTED = 8
_VIEWS = {"policy": "By policy", "step": "By step"}
_VERDICT_BADGES = {
    "matches": ":green-badge[:material/check: matches]",
    "differs": ":orange-badge[:material/warning: differs]",
    "too few episodes to tell": ":blue-badge[:material/help: too few episodes to tell]",
}
_MOST_OPEN = 3


@dataclass(frozen=True, kw_only=True)
class Watching:
    """One start state, played by one to four policies."""

    rollouts: tuple[Rollout, ...]
    seed: int
    step: int = 0

    @property
    def marks(self) -> tuple[tuple[str, int], ...]:
        return tuple((rollout.id, self.seed) for rollout in self.rollouts)


def watching(results: Rollouts, *, arriving: bool) -> Watching:
    """What the URL names; by default the median episode of the best policy."""
    by_id = {rollout.id: rollout for rollout in results}
    named = [by_id[name] for name in dict.fromkeys(st.query_params.get_all("watch")) if name in by_id]
    first = named[0] if named else results.best()
    seed = _number("episode")
    if seed is None or seed not in first.seeds:
        seed = first.seed_of("median")
    if not named and arriving:
        # The best policy changes as results arrive; the film should not keep changing with it.
        held, seed = st.session_state.setdefault(f"held.{results[0].id}", (first.id, seed))
        first = by_id.get(held, first)
    beside = [rollout for rollout in named[1:MOST_TRACKS] if seed in rollout.seeds]
    return Watching(rollouts=(first, *beside), seed=seed, step=_number("step") or 0)


def watch_click(clicked: list[Any] | None) -> None:
    """Play the episode behind a chart's dot. Policies that play beside it stay."""
    if clicked is not None:
        rollout_id, seed, *step = clicked
        shown = st.query_params.get_all("watch")
        _watch([rollout_id, *(shown if rollout_id in shown else shown[1:])], seed, *step)


def forget_watching() -> None:
    for name in _PARAMETERS:
        st.query_params.pop(name, None)


def show_watching(results: Rollouts, current: Watching) -> None:
    with errors_shown():
        film = episode_film(current.rollouts, current.seed, current.step)
        tracks = show_player(film, "player", downloads=False)
        with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
            ids = [rollout.id for rollout in current.rollouts]
            for pick in get_args(Pick):
                seed = current.rollouts[0].seed_of(pick)
                st.button(pick.title(), key=pick, on_click=_watch, args=(ids, seed))
            with st.popover("Compare", key="compare"):
                _policy_picker(results, current)
            with st.popover("Save", key="save"):
                download_buttons(tracks, "player")


def _policy_picker(results: Rollouts, current: Watching) -> None:
    ids = {rollout.name: rollout.id for rollout in results if current.seed in rollout.seeds}
    # Keyed by what is playing, so that both widgets follow clicks that are made elsewhere.
    names, start = (f"{name}.{digest(current.marks)}" for name in ("beside", "start"))

    def changed() -> None:
        _watch([ids[name] for name in st.session_state[names]], st.session_state[start])

    st.container(key="beside").multiselect(
        "Up to four policies, side by side",
        list(ids),
        default=[rollout.name for rollout in current.rollouts],
        key=names,
        max_selections=MOST_TRACKS,
        on_change=changed,
        select_all=False,
        wrap=True,
        width=380,
    )
    seeds = current.rollouts[0].seeds
    label = "From the start state of seed"
    st.number_input(label, seeds[0], seeds[-1], current.seed, key=start, on_change=changed)


def _watch(ids: list[str], seed: int, step: int = 0) -> None:
    forget_watching()
    st.query_params.update({"watch": list(dict.fromkeys(ids)), "episode": str(seed)})
    if step:
        st.query_params["step"] = str(step)


def _number(name: str) -> int | None:
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 12 else None


def show_job(job_id: str) -> None:
    forget_watching()
    st.query_params["job"] = job_id


def show_job_trouble(job: JobRecord, results: Rollouts) -> None:
    if job.error:
        show_error(job.error)
    if job.state in ("cancelled", "interrupted"):
        with st.container(horizontal=True, vertical_alignment="center"):
            ended = "No longer watching" if WatchState.of(job) else f"This job was {job.state}"
            st.caption(f"{ended}. Its finished episodes are kept.", width="content")
            if can_launch() and can_resume(job):
                st.button("Resume", key="resume", on_click=lambda: show_job(ROLLOUT_JOB.resume(job).id))
    show_questions(job, results, show_job)
    failed = [rollout for rollout in results if rollout.error and not rollout.record.is_question]
    if len(failed) == 1:
        show_error(f"{failed[0].name} failed. {failed[0].error}")
    elif failed:
        with st.expander(f"{len(failed)} policies failed", icon=":material/error:", expanded=len(failed) < 4):
            for rollout in failed:
                st.markdown(f"**{plain(rollout.name)}**: {plain(rollout.error)}")


def show_views(results: Rollouts, current: Watching, *, in_training: bool) -> None:
    offered = views_of(results)
    charts = {_VIEWS[view]: view for view in (sorted(offered, reverse=True) if in_training else offered)}
    names = [*charts, "Table", "Critic"]
    # As checkpoints arrive another chart may come to lead, and whoever has not left the first follows.
    if st.session_state.get("view.leading", names[0]) == st.session_state.get("view") != names[0]:
        st.session_state["view"] = names[0]
    st.session_state["view.leading"] = names[0]
    tabs = st.tabs(names, key="view", on_change="rerun", bind="query-params")
    for name, tab in zip(names, tabs, strict=True):
        if tab.open:
            with tab, errors_shown():
                if name == "Table":
                    show_grid(policy_table(results), "scores")
                    download_button("CSV", partial(csv_text, results.to_frame("policies")), "rollouts.csv")
                elif name == "Critic":
                    _show_critic(current.rollouts[0])
                else:
                    show_chart(returns_chart(results, charts[name], current.marks), CHART, tallest=TALL)


def show_proofs(results: Rollouts, watched: Rollout) -> None:
    """The verdict on the policy that is playing, and on any other whose score differs from its log."""
    _show_proof(watched)
    others = [rollout for rollout in results if rollout is not watched]
    differing = [rollout for rollout in others if rollout.proof.verdict == "differs"]
    if differing:
        title = f"{counted(len(differing), 'other score differs', 'other scores differ')} from the log"
        with st.expander(title, icon=":material/warning:"):
            for rollout in differing[:_MOST_LISTED]:
                _show_proof(rollout)
            if len(differing) > _MOST_LISTED:
                st.caption("The table has the rest. Click a policy's dot to see its causes.")
    notes = results.notes
    show_notes(notes[: 2 * _MOST_LISTED])
    if len(notes) > 2 * _MOST_LISTED:
        st.caption("The table's CSV file has more notes.")


def _show_proof(rollout: Rollout) -> None:
    proof = rollout.proof
    if rollout.record.proof is None:
        return
    badge = _VERDICT_BADGES.get(str(proof.verdict), ":gray-badge[nothing logged]")
    causes = "".join(f"\n- {plain(cause)}" for cause in proof.causes)
    st.markdown(f"{badge} **{plain(rollout.name)}**: {plain(proof.evidence)}{causes}")
    if proof.retries and can_launch():
        with st.container(horizontal=True, gap="xsmall"):
            tried = [
                retry
                for index, retry in enumerate(proof.retries)
                if st.button(f"Try: {plain(retry.label)}", key=f"retry.{rollout.id}.{index}")
            ]
        with errors_shown():
            for retry in tried:
                show_job(start_rollout(rollout.policy, **retry.arguments).id)
                st.rerun()


def _show_critic(rollout: Rollout) -> None:
    try:
        st.markdown(plain(rollout.headline("critic")))
    except UsageError as error:
        st.info(plain(error))
        return
    show_chart(critic_chart(rollout), CHART)
    show_notes(rollout.critic.notes)


def show_questions(job: JobRecord, results: Rollouts, show_job: Callable[[str], None]) -> None:
    """Checkpoints of one folder that have the same answers are asked about once."""
    groups: dict[str, list[RolloutRecord]] = {}
    for record in (rollout.record for rollout in results if rollout.record.is_question):
        offered = [answer.arguments for answer in (record.answers or ())]
        groups.setdefault(repr([record.policy.rpartition("/")[0], offered]), []).append(record)
    most_open = 1 if results.by_env() else _MOST_OPEN
    for place, asked in enumerate(groups.values()):
        first, answers = asked[0], (asked[0].answers or ())
        others = f" and {counted(len(asked) - 1, 'other checkpoint')}" if len(asked) > 1 else ""
        title = f"No score yet for **{plain(first.name)}**{others}"
        with st.expander(title, icon=":material/help:", expanded=place < most_open):
            # The lines after the first name flags. They are the only way out where there is no button.
            st.markdown(plain(str(first.error).splitlines()[0] if answers else first.error))
            with st.container(horizontal=True, gap="xsmall"):
                picked = [
                    answer
                    for index, answer in enumerate(answers)
                    if st.button(
                        _answer_label(answer), key=f"answer.{first.id}.{index}", disabled=not can_launch()
                    )
                ]
            for answer in picked:
                with errors_shown(), st.spinner("Checking the policies…"):
                    show_job(answer_question(job, asked, answer).id)
                    st.rerun()


def _answer_label(answer: Answer) -> str:
    if answer.trial_score is None:
        return plain(answer.label)
    return f"{plain(answer.label)} :gray[(trial: {plain(number_text(answer.trial_score))})]"
