"""What kept a rollout job from its scores, and the buttons that put it right."""

import streamlit as st

from rollscope.rollouts.api import ROLLOUT_JOB, answer_question, can_resume
from rollscope.rollouts.results import Rollouts, WatchState
from rollscope.ui.access import can_launch
from rollscope.ui.selection import choose
from rollscope.ui.text import errors_shown, plain, show_error
from rollscope.wording import counted, number_text
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.rollout_records import Answer, RolloutRecord

_MOST_OPEN = 3


def show_job_trouble(job: JobRecord, results: Rollouts) -> None:
    if job.error:
        show_error(job.error)
    if job.state in ("cancelled", "interrupted"):
        with st.container(horizontal=True, vertical_alignment="center"):
            ended = "No longer watching" if WatchState.of(job) else f"This job was {job.state}"
            st.caption(f"{ended}. Its finished episodes are kept.", width="content")
            if can_launch() and can_resume(job):
                st.button("Resume", key="resume", on_click=lambda: choose(job=ROLLOUT_JOB.resume(job).id))
    _show_questions(job, results)
    failed = [rollout for rollout in results if rollout.error and not rollout.record.is_question]
    if len(failed) == 1:
        show_error(f"{failed[0].name} failed. {failed[0].error}")
    elif failed:
        with st.expander(f"{len(failed)} policies failed", icon=":material/error:", expanded=len(failed) < 4):
            for rollout in failed:
                st.markdown(f"**{plain(rollout.name)}**: {plain(rollout.error)}")


def _show_questions(job: JobRecord, results: Rollouts) -> None:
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
                    choose(job=answer_question(job, asked, answer).id)
                    st.rerun()


def _answer_label(answer: Answer) -> str:
    if answer.trial_score is None:
        return plain(answer.label)
    return f"{plain(answer.label)} :gray[(trial: {plain(number_text(answer.trial_score))})]"
