"""The How it fails view: one policy's groups, the starts that predict them, and branches of an episode."""

from dataclasses import replace

import streamlit as st

from rollscope.failures import views
from rollscope.failures.api import (
    BRANCH_JOB,
    FAILURES_JOB,
    branches_of,
    can_run_again,
    start_branch,
    start_failures,
    stored_failures,
)
from rollscope.failures.options import BranchOptions, FailureOptions
from rollscope.failures.results import Branches, Failures
from rollscope.files import short_path, workspace_root
from rollscope.formats.items import Item
from rollscope.formats.names import item_name
from rollscope.rollout_options import ComputeOptions, Overrides
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import job_panel, let_results_arrive, show_why_incomplete
from rollscope.ui.library import library
from rollscope.ui.options import control, option_named
from rollscope.ui.pickers import option_box, select_box, tabs
from rollscope.ui.rollouts.playing import RESULTS, Watching, play
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import pinnable, show_chart, show_player, show_table
from rollscope.ui.text import errors_shown, errors_toasted, headline, plain, show_notes

_POLICY, _TAB, _TRY = "examined", "failures", "try"
_CHARTS: dict[str, views.Chart] = {"Groups": "groups", "Episodes": "episodes", "Starts": "starts"}
_ENOUGH_EPISODES = 200


def show(results: Rollouts, current: Watching) -> None:
    lead, by_id = st.container(), {one.id: one for one in results}
    with st.container(horizontal=True, vertical_alignment="bottom", gap="small"):
        names, usual = {one.id: one.name for one in results}, _opening(results, current.policy).id
        of = (*RESULTS, "policy")
        picked = select_box("Policy", names, _POLICY, usual, of=of, format_func=names.__getitem__, width=300)
        rollout = by_id[picked]
        failures = _failures(rollout, _limits(rollout))
        _offer_more(failures)
    for job in job_panel(FAILURES_JOB, BRANCH_JOB, live=True)[:1]:
        if job.request["key"] == rollout.record.key:
            show_why_incomplete(job)
    with lead, pinnable("failures", verdict := views.verdict(failures)):
        headline(verdict.headline, "Click a bar or a dot to watch its episode.")

    is_ours = current.is_chosen and current.rollouts[0].record.key == rollout.record.key
    seed = current.seed if is_ours and current.seed in failures.analysis.seeds else failures.typical
    titles = [title for title in (*_CHARTS, "Table", "Branch") if title != "Starts" or failures.rules]
    with tabs(titles, _TAB, of=RESULTS) as title, errors_shown():
        if title == "Branch":
            _show_branch(results, failures, seed)
        elif title == "Table":
            show_table(views.table(failures), "groups")
        else:
            _show_chart(failures, _CHARTS[title], seed)


def _opening(results: Rollouts, policy: Rollout) -> Rollout:
    """The best policy may never fail. Then one that has been looked into has more to show."""
    if (
        policy.id != results.best().id
        or stored_failures(policy)
        or _failures(policy, FailureOptions()).failing
    ):
        return policy
    keys = [job.request["key"] for job in FAILURES_JOB.recent()]
    return next((one for key in keys for one in results if one.record.key == key), policy)


def _failures(rollout: Rollout, options: FailureOptions) -> Failures:
    found = replace(stored_failures(rollout) or Failures(rollout, options), options=options)
    sizes = [(one.id, len(one.seeds), one.error) for one in (found.rollout, found.fresh) if one]
    return _kept(found, repr((workspace_root(), sizes, options)))


@st.cache_resource(max_entries=4, show_spinner=False)
def _kept(_found: Failures, key: str) -> Failures:
    """It holds its episodes and its rules, so that a click works nothing out again."""
    return _found


def _limits(rollout: Rollout) -> FailureOptions:
    with st.popover("What counts as failure", key="limits"):
        names = {name: name for name in rollout.measures.names(replay=False)}
        metric = select_box("Metric", names, "fail_on", "return", of=RESULTS)
        low, high = (
            option_box(option_named(FailureOptions, end), of=RESULTS) for end in ("fail_below", "fail_above")
        )
    is_limited = (low, high) != (None, None)
    return FailureOptions(fail_below=low, fail_above=high, metric=metric if is_limited else "return")


def _offer_more(failures: Failures) -> None:
    record = failures.rollout.record
    if not can_launch() or not can_run_again(record) or record.error:
        return

    def run(episodes: int) -> None:
        with errors_toasted():
            start_failures(replace(record, episodes=episodes), failures.options, ComputeOptions())

    more = max(_ENOUGH_EPISODES, 2 * record.episodes)
    st.button(f"Run {more:,} episodes", key="more", on_click=run, args=(more,))
    if failures.is_unchecked:
        st.button("Check on fresh seeds", key="fresh", type="primary", on_click=run, args=(record.episodes,))


def _show_chart(failures: Failures, chart: views.Chart, seed: int) -> None:
    left, right = st.columns([11, 9], gap="medium")
    with left:
        if chart == "starts":
            st.markdown(plain(failures.rule_headline()))
        view = views.chart(failures, chart, None if chart == "groups" else seed)
        show_chart(view, f"failing-{chart}", on_click=lambda rollout_id, clicked: play([rollout_id], clicked))
        if chart == "groups":
            st.markdown("\n".join(f"- {plain(line)}" for line in failures.start_lines()))
        show_notes(failures.notes)
    with right:
        show_player(views.film(failures, seed), "player")
        if failures.group_of(seed).failed and failures.parting(seed) is None:
            st.caption("No step is marked: none stands out, or too few episodes go better to compare with.")
        st.button("Branch this episode", key="to-branch", on_click=choose, kwargs={_TAB: "Branch"})


def _show_branch(results: Rollouts, failures: Failures, seed: int) -> None:
    if can_launch():
        _branch_form(results, failures, seed)
    branches = branches_of(failures, seed)
    if branches and branches.hand_overs:
        _show_tries(branches)
        return
    if branches and branches.errors:
        st.error(plain(branches.headline()))
    else:
        st.caption(advice(f"Hand seed {seed} to another policy, or let its own sample again."))
    show_player(views.film(failures, seed, beside_good=True), "player")


def _show_tries(branches: Branches) -> None:
    tries = {
        f"{one.step}.{place}": (one.step, place) for one in branches.hand_overs for place in range(one.tries)
    }
    usual = branches.at()
    playing = tries[among(_TRY, tries, f"{usual.step}.{usual.shown[0]}", of=("episode", _POLICY))]
    st.markdown(f"**{plain(branches.headline())}**")
    left, right = st.columns([8, 12], gap="medium")
    with left:
        chart = views.branch_chart(branches, playing)
        show_chart(chart, "branches", on_click=lambda step, place: choose(**{_TRY: f"{step}.{place}"}))
        show_notes(branches.notes)
    with right:
        show_player(views.branch_film(branches, *playing), "player")


def _branch_form(results: Rollouts, failures: Failures, seed: int) -> None:
    origin, heirs = failures.rollout, _heirs(results, failures.rollout)
    length = origin.lengths[origin.seeds.index(seed)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox(f"Hand seed {seed} to", list(heirs), key=f"heir.{origin.id}")
        step = st.number_input(
            "At step", 0, length - 1, None, key=f"at.{origin.id}.{seed}", placeholder="Several", width=170
        )
        tries = control(option_named(BranchOptions, "tries"), "tries", width=140)
        if not st.button("Branch", key="branch", type="primary"):
            return
    with errors_shown(), st.spinner("Checking the policy…"):
        options = BranchOptions(episode=seed, steps=() if step is None else (step,), tries=tries)
        let_results_arrive(start_branch(failures, heirs[name], options, Overrides(), ComputeOptions()).id)
        st.rerun()


def _heirs(results: Rollouts, origin: Rollout) -> dict[str, Rollout | Item | None]:
    """Its own policy, then the others on the page from the best down, then the Library's for this env."""
    others = [one for one in results if one.record.key != origin.record.key and can_run_again(one.record)]
    others.sort(key=lambda one: -sum(one.returns) / len(one.returns))
    envs = {origin.env, origin.record.proof and origin.record.proof.trained_on} - {None}
    listed = {one.policy for one in results}
    saved = [one for one in library("checkpoint") if one.env in envs and short_path(one.path) not in listed]
    heirs: dict[str, Rollout | Item | None] = {"The same policy, sampling": None}
    return heirs | {one.name: one for one in others} | {item_name(one): one for one in saved}
