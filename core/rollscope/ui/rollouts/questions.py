"""Asks what a checkpoint's files left open, and offers each part of a reading of bare weights."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from rollscope.api.questions import answers_to, is_question
from rollscope.api.rollout_results import Rollouts
from rollscope.api.rollouts import answer_question
from rollscope.figures.numbers import counted, number_text
from rollscope.formats.plan import AUTOMATIC
from rollscope.policies.reading import CHOICES, word_or_number
from rollscope.ui.access import can_launch
from rollscope.ui.selection import show_folded, tied
from rollscope.ui.text import errors_shown, plain
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.rollout_records import RolloutRecord

_MOST_OPEN = 3
_WORDED_PARTS = {
    "activation": "Activation",
    "squash": "Output squashing",
    "action_scale": "Action scale",
    "outputs": "Discrete outputs are",
    "norm_order": "Norm layer, to the activation",
    "pixels": "Pixels",
}
_NUMBERED_PARTS = {"obs_clip": "Scaler's clip", "obs_epsilon": "Scaler's epsilon"}


def show_questions(job: JobRecord, results: Rollouts, show_job: Callable[[str], None]) -> None:
    """Checkpoints of one folder that have the same answers are asked about once."""
    groups: dict[str, list[RolloutRecord]] = {}
    for record in (rollout._record for rollout in results if is_question(rollout._record)):
        answers = [answer.arguments for answer in answers_to(record)]
        groups.setdefault(repr([record.policy.rpartition("/")[0], answers]), []).append(record)
    for place, asked in enumerate(groups.values()):
        first = asked[0]
        others = f" and {counted(len(asked) - 1, 'other checkpoint')}" if len(asked) > 1 else ""
        title = f"How is **{plain(first.name)}**{others} run?"
        with st.expander(title, icon=":material/help:", expanded=place < _MOST_OPEN):
            st.markdown(plain(str(first.error).splitlines()[0]))
            for index, answer in enumerate(answers_to(first)):
                with st.container(horizontal=True, vertical_alignment="center"):
                    key = f"answer.{first.id}.{index}"
                    picked = st.button(plain(answer.label), key=key, disabled=not can_launch(), width=340)
                    if answer.trial_score is not None:
                        st.caption(f"{plain(number_text(answer.trial_score))} in the trial")
                if picked:
                    with errors_shown(), st.spinner("Checking the policies…"):
                        show_job(answer_question(job, asked, answer).id)
                        st.rerun()


def reading_inputs(policies: Sequence[str]) -> dict[str, Any]:
    """Keyword arguments of `start_rollout`. They are cleared when other policies are chosen."""
    parts: dict[str, Any] = {}
    with st.expander("How the weights are read"):
        for part, label in _WORDED_PARTS.items():
            chosen = st.selectbox(
                label,
                CHOICES[part],
                index=None,
                key=tied(part, policies, None),
                placeholder="From the evidence",
                accept_new_options=part == "action_scale",
            )
            parts[part] = chosen and word_or_number(chosen)
        for part, label in _NUMBERED_PARTS.items():
            key = tied(part, policies, None)
            parts[part] = st.number_input(
                label, 0.0, value=None, format="%g", key=key, placeholder="As saved"
            )
        if st.checkbox("Forget the reading picked earlier", key=tied("forget_reading", policies, False)):
            parts["reading"] = AUTOMATIC
    given = {part: value for part, value in parts.items() if value is not None}
    show_folded(f"{part.replace('_', ' ')} {value}" for part, value in given.items())
    return given
