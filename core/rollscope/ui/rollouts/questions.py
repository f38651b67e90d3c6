"""Asks what a checkpoint's files left open, and offers each part of a reading of bare weights."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from rollscope.options import declared
from rollscope.rollout_options import AUTOMATIC, ReadingOptions
from rollscope.rollouts.api import answer_question
from rollscope.rollouts.results import Rollouts
from rollscope.ui.access import can_launch
from rollscope.ui.options import control
from rollscope.ui.selection import show_folded, tied
from rollscope.ui.text import errors_shown, plain
from rollscope.wording import counted, number_text
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.rollout_records import Answer, RolloutRecord

_MOST_OPEN = 3
_OPTION_LABELS = {
    "linear": "None",
    "bounds": "To the env's bounds",
    "unscaled": "Unscaled",
    "twice": "By the bound, twice",
    "saved": "As saved",
    "logits": "Logits",
    "values": "Action values",
    "before": "Before the activation",
    "after": "After the activation",
    "unit": "From 0 to 1",
    "bytes": "From 0 to 255",
}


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
                    if st.button(_label(answer), key=f"answer.{first.id}.{index}", disabled=not can_launch())
                ]
            for answer in picked:
                with errors_shown(), st.spinner("Checking the policies…"):
                    show_job(answer_question(job, asked, answer).id)
                    st.rerun()


def _label(answer: Answer) -> str:
    if answer.trial_score is None:
        return plain(answer.label)
    return f"{plain(answer.label)} :gray[(trial: {plain(number_text(answer.trial_score))})]"


def reading_inputs(policies: Sequence[str]) -> dict[str, Any]:
    """Fields of `Overrides`. They are cleared when other policies are chosen."""
    parts: dict[str, Any] = {}
    with st.expander("How the weights are read"):
        for one in declared(ReadingOptions):
            names = {choice: _OPTION_LABELS.get(choice, choice) for choice in one.choices} or None
            parts[one.name] = control(one, tied(one.name, policies, None if names else ""), names=names)
        if st.checkbox("Forget the reading picked earlier", key=tied("forget_reading", policies, False)):
            parts["reading"] = AUTOMATIC
    given = {part: value for part, value in parts.items() if value is not None}
    show_folded(f"{part.replace('_', ' ')} {value}" for part, value in given.items())
    return given
