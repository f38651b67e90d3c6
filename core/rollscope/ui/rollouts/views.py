"""The parts of the Rollouts page that show one job's results."""

import streamlit as st

from rollscope.errors import UsageError
from rollscope.rollouts.api import ROLLOUT_JOB, can_resume, start_rollout
from rollscope.rollouts.results import Rollout, Rollouts, WatchState
from rollscope.rollouts.views import critic_chart, policy_table, returns_chart, views_of
from rollscope.ui.access import can_launch
from rollscope.ui.charts import show_chart
from rollscope.ui.rollouts.questions import show_questions
from rollscope.ui.rollouts.watching import Watching, forget_watching
from rollscope.ui.tables import csv_button, show_grid
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.views.theme import TALL
from rollscope.wording import counted
from rollscope.workspace.job_store import JobRecord

CHART = "returns"
_MOST_LISTED = 8
_VIEWS = {"policy": "By policy", "step": "By step"}
_VERDICT_BADGES = {
    "matches": ":green-badge[:material/check: matches]",
    "differs": ":orange-badge[:material/warning: differs]",
    "too few episodes to tell": ":blue-badge[:material/help: too few episodes to tell]",
}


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
                    csv_button(results.to_frame("policies"), "rollouts.csv")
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
