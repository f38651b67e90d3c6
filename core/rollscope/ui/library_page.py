"""The Library page: its folders, its table, the buttons that launch, and the workspace's size."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import streamlit as st

from rollscope.comparisons.api import start_race
from rollscope.files import DEMO_FOLDER, short_path, workspace_root
from rollscope.formats.items import Item
from rollscope.formats.names import item_name, printable
from rollscope.library import api
from rollscope.library.api import add_demo, add_folder, checkpoint_facts, remove_folder
from rollscope.library.results import PARTS, RETURN_MEANING, Show, item_table, shown_columns
from rollscope.rollout_options import EpisodeOptions
from rollscope.rollouts.api import ROLLOUT_JOB, running_watch, start_rollout_at_once, watch_folder
from rollscope.rollouts.results import WatchState
from rollscope.specs import digest
from rollscope.training.api import TRAINING_JOB
from rollscope.ui.access import can_launch
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.launch_form import preselect
from rollscope.ui.library import library, rescan
from rollscope.ui.pickers import select_box
from rollscope.ui.rollouts.race import RACE_HELP
from rollscope.ui.selection import among, choose, go_to
from rollscope.ui.showing import number_format, pinnable
from rollscope.ui.style import growing_frame
from rollscope.ui.text import errors_shown, plain
from rollscope.views.tables import heading
from rollscope.views.view import View
from rollscope.wording import counted, size_text
from rollscope.workspace.folders import folder_names, library_folders, lies_within
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs

_POLL_SECONDS = 3
_EVERY_FOLDER = "All folders"
_ROWS_SHOWN = 12
VIEWS: dict[str, Show] = {"Runs": "runs", "Checkpoints": "checkpoints", "Other files": "other"}
_PAGES_FOR = {
    "seeds": ("Compare their scores on Seeds", {"log"}),
    "rewards": ("Audit them on Rewards", {"reward"}),
    "hierarchy": ("Compose them on Hierarchy", {"low", "high"}),
    "demos": ("Look through them on Demos", {"demonstrations"}),
}


def folder_controls() -> None:
    st.subheader("Folders", anchor=False)
    if can_launch():
        _folder_form()
    folders = library_folders()
    for folder in folders:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.text(_tail(folder), width="stretch", help=plain(folder) if folder != DEMO_FOLDER else None)
            if can_launch():
                st.button(
                    ":material/close:",
                    key=f"remove.{digest(str(folder))}",
                    type="tertiary",
                    help="Take it off this list. No file is touched.",
                    on_click=_remove,
                    args=(folder,),
                )
    if can_launch():
        with st.container(horizontal=True):
            st.button("Rescan", icon=":material/refresh:", on_click=rescan)
            if DEMO_FOLDER not in folders:
                st.button("Add the demo", on_click=add_demo)


def shown_folders() -> Sequence[Path]:
    """The one that the user picks, at first the newest, or all of them."""
    folders = library_folders()
    choices = {name: [folder] for name, folder in folder_names(folders).items()} | {_EVERY_FOLDER: folders}
    if len(folders) < 2:
        return choices[among("in", choices, next(iter(choices)), what="folder")]
    return choices[select_box("Folder", choices, "in", what="folder", label_visibility="collapsed")]


def follow_new_files(drawn: tuple[Item, ...]) -> None:
    """While a run trains here or a folder is watched, redraw the page as its checkpoints appear."""
    running = [job for job in recent_jobs(TRAINING_JOB, ROLLOUT_JOB) if job.state == "running"]
    if any(job.kind != ROLLOUT_JOB.name or WatchState.of(job) for job in running):

        @st.fragment(run_every=_POLL_SECONDS)
        def poll() -> None:
            if library() != drawn:
                st.rerun()

        poll()


def _folder_form() -> None:
    with st.form("add_folder", border=False):
        typed = st.text_input("A folder on this machine", placeholder="~/runs", key="folder")
        with st.container(horizontal=True, wrap=False):
            added = st.form_submit_button("Add folder", icon=":material/add:", width="stretch")
            watched = st.form_submit_button(
                "Watch",
                icon=":material/visibility:",
                help="Add it, and roll out each checkpoint as training writes it. It may still be empty.",
            )
    if added or watched:
        with errors_shown(), st.spinner("Scanning…", show_time=True):
            add_folder(typed, may_be_empty=watched)
            rescan()
            folders = library_folders()
            if watched:
                start_watching(folders[0])
            choose(**{"in": next(iter(folder_names(folders)))})


def _remove(folder: Path) -> None:
    remove_folder(folder)
    choose(**{"in": None})


def _tail(folder: Path) -> str:
    shown = printable(short_path(folder))
    return shown if len(shown) <= 28 else "…" + shown[-27:]


def table_within(items: tuple[Item, ...], folders: Sequence[Path]) -> pd.DataFrame:
    """Indexed by place in `items`. It is kept, since it takes longer to build than the rest of the page."""
    known = st.session_state.get("library.table")
    if known is None or known[0] is not items or known[1] != folders:
        places = [place for place, item in enumerate(items) if lies_within(item, folders)]
        table = item_table([items[place] for place in places]).rename(index=places.__getitem__)
        known = st.session_state["library.table"] = (items, folders, table)
    kept: pd.DataFrame = known[2]
    return kept


def selectable_table(rows: pd.DataFrame, show: Show, view: View) -> pd.DataFrame:
    """Draws the table and returns its selected rows."""
    table, long = shown_columns(rows, show), len(rows) > _ROWS_SHOWN
    columns = {
        "step": st.column_config.NumberColumn("Last step" if show == "runs" else "Step", format="localized"),
        "mean_return": st.column_config.NumberColumn(
            "Return", format=number_format(rows["mean_return"]), help=RETURN_MEANING
        ),
        "problem": st.column_config.TextColumn("Problem", width="medium"),
    }
    with pinnable("library", view):
        state = (growing_frame("library", 460) if long else st.container()).dataframe(
            table,
            hide_index=True,
            height="stretch" if long else "content",
            placeholder="–",
            on_select="rerun",
            # A selection is by row number, so it must not outlive the rows that it was made in.
            key=f"library.{digest(table['path'].tolist())}",
            column_config={str(name): heading(name) for name in table} | columns,
        )
    return rows.iloc[state["selection"]["rows"]]


def show_details(items: Sequence[Item]) -> None:
    """The problems of what is selected, and the make-up of its last checkpoint."""
    for problem in list(dict.fromkeys(item.problem for item in items if item.problem))[:3]:
        st.warning(plain(problem), icon=":material/warning:")
    checkpoints = [item for item in items if item.kind in ("checkpoint", "low", "high", "flat")]
    if not checkpoints:
        return
    item = max(checkpoints, key=lambda candidate: candidate.step or 0)
    st.markdown(f"**{plain(item_name(item))}**")
    with errors_shown():
        facts = checkpoint_facts(item)
        sections = list(dict.fromkeys(fact.section for fact in facts))
        for section, tab in zip(sections, st.tabs(sections) if sections else (), strict=True):
            rows = [
                {
                    "Name": fact.name,
                    "Value": fact.value,
                    "Source": f"Guess: {fact.source}" if fact.guessed else fact.source,
                }
                for fact in facts
                if fact.section == section
            ]
            tab.table(
                [{name: plain(text) for name, text in row.items()} for row in rows], border="horizontal"
            )


def launch_buttons(checkpoints: Sequence[Item], folders: Sequence[Path], *, whole: bool) -> None:
    """`whole` says that these are all the checkpoints of the folders."""
    own_folder = folders[0] if whole and len(folders) == 1 and folders[0] != DEMO_FOLDER else None
    if DEMO_FOLDER not in folders or not whole:
        # Whoever brings a folder, or picks from one, is about to roll it out.
        open_workspace().runner.warm_up({item.format for item in checkpoints})
    verb = "Roll out all" if whole and len(checkpoints) > 1 else "Roll out"
    label = f"{verb} {counted(len(checkpoints), 'checkpoint')}"
    fields = [env for env, count in Counter(item.env for item in checkpoints).most_common() if count > 1]
    with st.container(horizontal=True, vertical_alignment="center"):
        launched = st.button(label, type="primary", icon=":material/play_circle:", key="roll_out")
        raced = fields and st.button("Find the best", key="race", help=RACE_HELP)
        adjusted = st.button("With options…", key="with_options")
        watched = own_folder is not None and st.button(
            "Watch for new ones",
            icon=":material/visibility:",
            key="watch_folder",
            help="Roll these out, then each new checkpoint as training writes it.",
        )
        beside = st.empty()
        beside.caption(f"{EpisodeOptions().episodes} episodes each, from the same start states.")
    if adjusted:
        preselect(checkpoints)
        go_to("rollouts")
    with errors_shown():
        if launched:
            with beside, st.spinner(f"Checking {counted(len(checkpoints), 'checkpoint')}…", show_time=True):
                job = start_rollout_at_once(*checkpoints)
                let_results_arrive(job.id)
            go_to("rollouts", job=job.id)
        if raced:
            with beside, st.spinner(f"Checking {counted(len(checkpoints), 'checkpoint')}…"):
                races = []
                for env in fields:
                    with errors_shown():
                        races.append(start_race(*(one for one in checkpoints if one.env == env)))
            if len(races) == len(fields):
                go_to("rollouts", job=races[0].id)
        if watched and own_folder is not None:
            start_watching(own_folder)


def other_pages(kinds: Iterable[str], folders: Sequence[Path]) -> None:
    """Where to go with files that are no checkpoints."""
    with st.container(horizontal=True):
        for page, (label, wanted) in _PAGES_FOR.items():
            if wanted.intersection(kinds) and st.button(label, key=f"to_{page}", type="primary"):
                runs = [printable(short_path(folder)) for folder in folders]
                go_to(page, **{"runs_from": runs} if page == "seeds" else {})


def start_watching(folder: Path) -> None:
    watch = running_watch(folder) or watch_folder(folder)
    go_to("rollouts", job=watch.id)


def workspace_summary() -> None:
    st.subheader("Workspace", anchor=False)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text(f"{size_text(_total(str(workspace_root())))} on disk", width="stretch")
        if can_launch() and st.button("Manage", icon=":material/hard_drive:", key="manage"):
            _manage()


@st.cache_data(ttl=60, show_spinner=False)
def _total(root: str) -> int:
    return api.workspace_usage().total


@st.dialog("Workspace", width="medium", on_dismiss=_total.clear)
def _manage() -> None:
    # The sizes stand first, but are read last, once the buttons beneath have acted.
    sizes = st.container()
    _film_controls()
    _result_controls()
    usage = api.workspace_usage()
    parts = sorted(((size, PARTS[part]) for part, size in usage.parts.items() if size), reverse=True)
    sizes.markdown(f"**{size_text(usage.total)}** in {plain(usage.root)}")
    sizes.caption(" · ".join(f"{name} {size_text(size)}" for size, name in parts))


def _film_controls() -> None:
    cap = open_workspace().films.cap / 1e6
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.number_input(
            "Most MB of films to keep",
            min_value=1,
            value=max(1, round(cap)),
            step=500,
            key=f"film_cap.{cap}",  # Or a cap set elsewhere meanwhile would be set back.
            width=220,
            help="The films that were watched longest ago go first. Any film can be made again.",
        )
        cleared = st.button("Clear films", key="clear_films")
    with errors_shown():
        if chosen != max(1, round(cap)):
            api.set_film_cap(chosen)
        if cleared:
            api.clear_films()


def _result_controls() -> None:
    results = api.stored_results()
    if not results:
        st.caption("There are no finished results of your own to delete.")
        return
    table = pd.DataFrame(
        {
            "Result": [printable(one.title) for one in results],
            "When": [time.strftime("%d %b %Y, %H:%M", time.localtime(one.created)) for one in results],
            "MB": [one.size / 1e6 for one in results],
        }
    )
    state = st.dataframe(
        table,
        hide_index=True,
        height="content" if len(results) <= 6 else 260,
        on_select="rerun",
        key=f"stored.{digest([one.id for one in results])}",
        column_config={"MB": st.column_config.NumberColumn(format="%,.2f")},
    )
    ids = [results[row].id for row in state["selection"]["rows"]]
    with st.container(horizontal=True, vertical_alignment="center"):
        label = f"Delete {counted(len(ids), 'result')}" if ids else "Select results to delete"
        deleted = st.button(label, icon=":material/delete:", disabled=not ids, key="delete_results")
        st.caption("Pins keep their own copies, and your folders are never touched.")
    if deleted:
        with errors_shown():
            api.delete_results(ids)
            st.rerun(scope="fragment")
