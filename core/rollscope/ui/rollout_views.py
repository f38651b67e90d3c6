"""The parts of the Rollouts page that show one job's results."""

import time
from collections import Counter
from collections.abc import Sequence

import streamlit as st

from rollscope.api.calibration import calibration
from rollscope.api.rollout_results import Rollout, Rollouts
from rollscope.api.rollouts import ROLLOUT_JOB, RolloutJob, can_resume, resume_job, start_rollout
from rollscope.errors import UsageError
from rollscope.figures.numbers import counted
from rollscope.figures.returns import TALL
from rollscope.formats.tables import to_csv
from rollscope.ui.charts import show_chart
from rollscope.ui.rollout_watch import Watching, forget_watching
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.workspace.job_store import JobStatus

CHART = "returns"
_MOST_LISTED = 8
_VERDICT_BADGES = {
    "matches": ":green-badge[:material/check: matches]",
    "differs": ":orange-badge[:material/warning: differs]",
}


def chosen_job(jobs: Sequence[JobStatus]) -> JobStatus:
    """The job that the URL names, or else the newest."""
    try:
        named = RolloutJob(st.query_params.get("job", "")).status()
    except UsageError:
        return jobs[0]
    return named if named.kind == ROLLOUT_JOB else jobs[0]


def show_job(job_id: str) -> None:
    forget_watching()
    st.query_params["job"] = job_id


def job_picker(jobs: Sequence[JobStatus], current: JobStatus) -> None:
    def label(job: JobStatus) -> str:
        when = time.strftime("%d %b %H:%M:%S", time.localtime(job.created)) if job.created > 1e6 else "demo"
        return f"{job.title} · {when}"

    labels = {job.id: label(job) for job in (*jobs, current)}
    # A new key for each job: a poll may still carry the old widget's value, which would count as a change.
    key = f"shown_job.{current.id}"
    st.container(key="shown_job").selectbox(
        "Results on screen",
        list(labels),
        index=list(labels).index(current.id),
        format_func=labels.__getitem__,
        key=key,
        on_change=lambda: show_job(st.session_state[key]),
    )


def show_job_trouble(job: JobStatus, results: Rollouts) -> None:
    if job.error:
        show_error(job.error)
    if job.state in ("cancelled", "interrupted"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"This job was {job.state}. Its finished episodes are kept.", width="content")
            if can_resume(job):
                st.button("Resume", key="resume", on_click=lambda: show_job(resume_job(job).id))
    failed = [rollout for rollout in results if rollout.error]
    if len(failed) == 1:
        show_error(f"{failed[0].name} failed. {failed[0].error}")
    elif failed:
        with st.expander(f"{len(failed)} policies failed", icon=":material/error:", expanded=len(failed) < 4):
            for rollout in failed:
                st.markdown(f"**{plain(rollout.name)}**: {plain(rollout.error)}")


def summary_line(results: Rollouts) -> str:
    """How the episodes were run, and how many scores agree with their logs."""
    actions = " or ".join(dict.fromkeys(r.actions for r in results if r.policy not in ("noop", "random")))
    seeds = results[0].record.seeds
    starts = f"Seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"Seed {seeds[0]}"
    verdicts = Counter(rollout.proof.verdict for rollout in results)
    logged = verdicts["matches"] + verdicts["differs"]
    agreement = f" {verdicts['matches']} of {counted(logged, 'logged score')} reproduced." if logged else ""
    return f"{starts}{actions and f', {actions} actions'}.{agreement} Click a dot to watch that episode."


def show_views(results: Rollouts, current: Watching) -> None:
    steps_in_a_run = Counter(rollout.record.run for rollout in results if rollout.record.step is not None)
    several_steps = len({rollout.record.step for rollout in results} - {None}) > 1
    views = ["By policy", "By step"] if several_steps else ["By policy"]
    if max(steps_in_a_run.values(), default=0) >= 3:
        views.reverse()
    tabs = st.tabs([*views, "Table", "Critic"], key="view", on_change="rerun", bind="query-params")
    for view, tab in zip([*views, "Table", "Critic"], tabs, strict=True):
        if tab.open:
            with tab, errors_shown():
                if view == "Table":
                    _show_table(results)
                elif view == "Critic":
                    _show_calibration(current.rollouts[0])
                else:
                    figure = results.plot("step" if view == "By step" else "policy", marked=current.marks)
                    tall = figure.layout.height > TALL
                    with st.container(height=TALL if tall else "content", border=False):
                        show_chart(figure, CHART)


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
    names: dict[str, list[str]] = {}
    for rollout in results:
        for note in rollout.notes:
            names.setdefault(note, []).append(rollout.name)
    show_notes(
        note
        if len(who) == len(results)
        else f"{', '.join(who) if len(who) < 3 else f'{len(who)} policies'}: {note}"
        for note, who in list(names.items())[: 2 * _MOST_LISTED]
    )
    if len(names) > 2 * _MOST_LISTED:
        st.caption("The table has more notes.")


def _show_proof(rollout: Rollout) -> None:
    proof = rollout.proof
    if not rollout.record.proof:
        return
    badge = _VERDICT_BADGES.get(str(proof.verdict), ":gray-badge[nothing logged]")
    causes = "".join(f"\n- {plain(cause)}" for cause in proof.causes)
    st.markdown(f"{badge} **{plain(rollout.name)}**: {plain(proof.evidence)}{causes}")
    if proof.retries:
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


def _show_table(results: Rollouts) -> None:
    rows = results.table()
    scale = max(abs(row["Mean"]) for row in rows)
    number = st.column_config.NumberColumn(format="%,.0f" if scale >= 100 else "%.2f")
    st.dataframe(
        rows,
        hide_index=True,
        height=min(400, 38 + 35 * len(rows)),
        placeholder="–",
        column_order=["Policy", "Mean", "Logged", "Against log", *list(rows[0])[2:4], *list(rows[0])[6:]],
        column_config={
            **dict.fromkeys(("Mean", "95% low", "95% high", "Logged"), number),
            "Mean length": st.column_config.NumberColumn(format="%,.0f"),
        },
    )
    table = to_csv(list(rows[0]), [list(row.values()) for row in rows])
    st.download_button(
        "CSV", table, "rollouts.csv", "text/csv", icon=":material/download:", on_click="ignore"
    )


def _show_calibration(rollout: Rollout) -> None:
    try:
        found = calibration(rollout)
    except UsageError as error:
        st.info(plain(error))
        return
    st.markdown(plain(found.sentence()))
    show_chart(found.plot(), CHART)
    show_notes(found.notes)
