"""Which algorithm wins, from the logs in the Library."""

import streamlit as st

from rollscope.errors import RollscopeError
from rollscope.seeds.api import EVALUATION_JOB, checkpoints_to_evaluate, compare_runs, start_evaluation
from rollscope.seeds.views import verdict
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import job_panel
from rollscope.ui.seeds.controls import choose_options, choose_runs, in_page_words, show_naming
from rollscope.ui.seeds.views import show_open_run, show_views
from rollscope.ui.showing import show_verdict
from rollscope.ui.text import errors_shown, headline, plain, show_error
from rollscope.wording import counted

lead = st.container()
jobs = job_panel(EVALUATION_JOB)
run_set = choose_runs()

if run_set is None:
    with lead:
        headline(
            "No runs to compare yet.",
            advice("Add a folder of logs in the Library, and choose it in the sidebar."),
        )
else:
    options, plan = choose_options(run_set)
    try:
        comparison = compare_runs(run_set, options, plan)
    except RollscopeError as error:
        with lead:
            headline("These runs cannot be compared yet.")
            st.warning(plain(in_page_words(error)), icon=":material/help:")
        show_naming(run_set, asking=True)
        st.stop()
    show_naming(run_set, asking=bool(run_set.questions))
    with errors_shown():
        fresh = options.is_fresh
        with lead:
            if fresh and not comparison.evaluations:
                headline("These runs have not been scored on fresh episodes yet.", advice(comparison.method))
            else:
                show_verdict(verdict(comparison), comparison.advice)
            if comparison.problems:
                others = len(comparison.problems) - 1
                more = f" (The notes list {others} more.)" if others else ""
                st.warning(plain(in_page_words(comparison.problems[0]) + more), icon=":material/warning:")
            if fresh and can_launch() and not (jobs and jobs[0].state == "running"):
                if jobs and jobs[0].error:
                    show_error(jobs[0].error)
                wanted = checkpoints_to_evaluate(run_set, options)
                missing = len(wanted) > len(comparison.evaluations)
                label = f"Roll out {counted(len(wanted), 'run')}" if missing else "Roll out again"
                if (lead if missing else st.sidebar).button(label, key="evaluate", type="primary"):
                    start_evaluation(wanted, plan)
                    st.rerun()
        if comparison.evaluations or not fresh:
            show_views(comparison)
            show_open_run(comparison)
