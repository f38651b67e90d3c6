"""The Report page: boards, their pins, Present and Export."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.errors import RollscopeError
from rollscope.files import short_path
from rollscope.formats.names import printable
from rollscope.report.api import (
    FORMATS,
    board_remarks,
    boards,
    check_format,
    current_board,
    editable_boards,
    export_board,
    filming,
    make_current,
    pin_problems,
    start_folder_board,
    wait_for_films,
)
from rollscope.report.options import SizeOptions
from rollscope.report.results import Board, Pin, contents_text, file_stem
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.pickers import showing
from rollscope.ui.routes import BOARD_ROUTE
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import download_button
from rollscope.ui.style import growing_frame
from rollscope.ui.text import errors_toasted, headline, plain, show_error, show_notes
from rollscope.wording import counted, size_text
from rollscope.workspace.folders import library_folders
from rollscope.workspace.job_store import JobRecord

_ICONS = {"chart": "monitoring", "film": "movie", "table": "table", "verdict": "format_quote"}
_PREVIEW_HEIGHT = 500
_LIST_STYLE = """<style>
.st-key-pin-list { gap: 0.1rem !important; }
.st-key-pin-list button { min-height: 0; padding: 0.3rem 0.5rem; border-color: transparent; }
.st-key-pin-list button[kind="secondary"] { background: rgba(46, 134, 222, 0.18); }
.st-key-pin-list button :is(div, span) { justify-content: flex-start; text-align: left; }
.st-key-pin-list button p { font-size: 0.875rem; line-height: 1.25; }
[class*="-preview"] iframe { border: 1px solid rgba(138, 146, 163, 0.35); border-radius: 0.5rem; }
</style>"""
# A note is saved when its box is left, which may be the very click on Present. So the slides follow edits.
_FOLLOW_EDITS = """<script>
document.onclick = (event) => {
    const link = event.target.closest(".st-key-present a");
    if (link) {
        event.preventDefault();
        window.slides = { address: link.href, tab: window.open(link.href) };
    }
};
if (window.slides?.tab?.closed === false && window.slidesWording !== "WORDING") {
    const { location } = window.slides.tab;
    location.href === "about:blank" ? location.replace(window.slides.address) : location.reload();
}
window.slidesWording = "WORDING";
</script>"""
_ABOUT = {
    ".html": "One file that opens offline: live charts, films, slides and every protocol.",
    ".pptx": "A slide for each pin, with its film inside and its protocol in the notes.",
    ".pdf": "For print: vector charts, frames from each film, and every protocol.",
    ".zip": "For a paper: PDF, SVG, PNG, GIF, MP4, CSV and Python files, in a folder for each pin.",
}
_MOST_FOR_EMAIL = 20_000_000
_WRITTEN = "report.written"


def attempt(change: Callable[..., object], *arguments: object) -> None:
    """For a widget's callback. Another tab may have removed what it is about to change."""
    with errors_toasted():
        change(*arguments)


def saved_text(
    widget: Callable[..., object],
    label: str,
    stored: str,
    name: str,
    save: Callable[[str], None],
    **options: Any,
) -> None:
    """A field that is written only when its user changes it, and follows what other tabs write."""
    key = f"{name}.{digest(stored)[:8]}"
    widget(label, stored, key=key, on_change=lambda: attempt(save, st.session_state[key].strip()), **options)


def chosen_board() -> Board | None:
    """Draws the picker. Gives the board that the URL names, or else the one that pins go to."""
    known, problems = boards().listing()
    for problem in problems:
        show_error(problem)
    by_id = {board.id: board for board in known}
    usual = current_board()
    board = by_id.get(among("board", by_id, usual.id if usual else "", what="board"), usual)
    if board is None:
        return None
    titles = {one.id: one.title for one in (*known, board)}
    link = showing("board", board.id, partial(attempt, _open), labels=titles)
    st.selectbox("Board", list(titles), list(titles).index(board.id), titles.__getitem__, **link)
    if can_launch():
        # Keyed by the board, so that they close when another one opens.
        with st.container(horizontal=True, gap="xsmall", wrap=False):
            with st.popover("Edit", icon=":material/edit:", width="stretch", key=f"edit.{board.id}"):
                _board_editor(board)
            with st.popover("New", icon=":material/add:", width="stretch", key=f"new.{board.id}"):
                st.button("Start an empty board", on_click=attempt, args=(_create,))
                _folder_form("another")
    return board


def show_empty(board: Board | None, filling: JobRecord | None) -> None:
    if filling is not None and filling.state == "running":
        headline("The report is being made.", "Each part appears here as it is ready.")
    elif not can_launch():
        headline(
            "Nothing is pinned yet.", "This dashboard is read-only. Its owner can pin results to show here."
        )
    else:
        headline(
            "This board has no pins yet." if board else "Nothing is pinned yet.",
            "Click the pin beside any chart, table, film or verdict, to present or send it from here.",
        )
        with st.container(border=True, width=520):
            _folder_form("first")


def _folder_form(key: str) -> None:
    folders = {printable(short_path(folder)): folder for folder in library_folders()}
    if not folders:
        st.caption("Add a folder in the Library, and a whole report of it is one click away.")
        return
    name = st.selectbox("Or let Rollscope report on a folder", list(folders), key=f"folder.{key}")
    st.caption("It pins the seed comparison, best checkpoints, films, reward audits, hierarchies and teams.")
    make = partial(attempt, lambda: _open(start_folder_board(folders[name]).id))
    st.button("Make the report", type="primary", key=f"make.{key}", on_click=make)


def _board_editor(board: Board) -> None:
    def save(field: str) -> Callable[[str], None]:
        return lambda text: editable_boards().edit(board.id, **{field: text})

    saved_text(st.text_input, "Title", board.title, f"board-title.{board.id}", save("title"), width=360)
    saved_text(st.text_area, "Introduction", board.note, f"board-note.{board.id}", save("note"), width=360)
    sure = not board.pins or st.checkbox("I no longer need its pins and films", key=f"sure.{board.id}")
    delete = partial(attempt, _delete, board.id)
    st.button(
        "Delete this board", icon=":material/delete:", disabled=not sure, key="delete-board", on_click=delete
    )


def _open(board_id: str) -> None:
    choose(board=board_id)
    if can_launch():
        make_current(board_id)


def _create() -> None:
    _open(editable_boards().create("New board").id)


def _delete(board_id: str) -> None:
    editable_boards().delete(board_id)
    choose(board=None)


def chosen_pin(board: Board) -> Pin:
    by_id = {pin.id: pin for pin in board.pins}
    return by_id[among("pin", by_id, board.pins[0].id, of="board", what="pin")]


def pin_list(board: Board, chosen: Pin) -> None:
    st.html(_LIST_STYLE)
    with st.container(key="pin-list"):
        for number, pin in enumerate(board.pins, start=1):
            st.button(
                plain(f"{number}. {pin.title}"),
                icon=f":material/{_ICONS.get(pin.kind, 'push_pin')}:",
                type="secondary" if pin is chosen else "tertiary",
                width="stretch",
                wrap=True,
                key=f"choose.{pin.id}",
                on_click=partial(choose, pin=pin.id),
            )


def preview(board: Board, pin: Pin) -> None:
    """The pin's slide, as Present shows it."""
    busy = bool(filming([pin]))
    query = {
        "pin": pin.id,
        "theme": st.context.theme.type or "light",
        # The frame reloads only when its address changes.
        "state": digest([pin.title, pin.note, pin.job, busy])[:8],
    }
    with growing_frame("preview", _PREVIEW_HEIGHT):
        st.iframe(f"{BOARD_ROUTE}/{board.id}?{urlencode(query)}", height="stretch", alt=pin.title)
    for problem in pin_problems(board, pin, keep_paths=can_launch())[:3]:
        show_error(problem)


def pin_editor(board: Board, pin: Pin) -> None:
    if not can_launch():
        return

    def save(field: str) -> Callable[[str], None]:
        return lambda text: editable_boards().edit_pin(board.id, pin.id, **{field: text})

    place = board.pins.index(pin)
    with st.container(horizontal=True, gap="xsmall", wrap=False):
        field = partial(saved_text, label_visibility="collapsed")
        field(
            st.text_input,
            "Title",
            pin.title,
            f"title.{pin.id}",
            lambda text: save("title")(text or pin.title),
        )
        hint = "Add a note to this slide"
        field(
            st.text_area, "Note", pin.note, f"note.{pin.id}", save("note"), placeholder=hint, height="content"
        )
        for label, icon, by in (("Earlier", "arrow_upward", -1), ("Later", "arrow_downward", 1)):
            st.button(
                label,
                icon=f":material/{icon}:",
                key=label.lower(),
                disabled=not 0 <= place + by < len(board.pins),
                on_click=attempt,
                args=(_move, board.id, pin.id, by),
            )
        with st.popover("Remove", key=f"remove.{pin.id}"):
            st.caption("Its copy of the figure and films goes with it.")
            st.button(
                "Remove this pin",
                type="primary",
                key="remove",
                on_click=attempt,
                args=(_remove_pin, board, pin),
            )


def follow_films(board: Board) -> None:
    """Say that films are being made, and redraw the page as each pin's are done."""
    if not (drawn := filming(board.pins)):
        return

    @st.fragment(run_every=1.0)
    def poll() -> None:
        jobs = filming(board.pins)
        if len(jobs) != len(drawn):
            st.rerun()
        left = sum(max(1, job.total - job.done) for job in jobs)
        st.caption(f":material/movie: {counted(left, 'film')} still to make. An export waits for them.")

    poll()


def show_left_out(board: Board) -> None:
    if board.remarks:
        with st.expander(f"Not included ({len(board.remarks)})", icon=":material/info:"):
            show_notes(board_remarks(board, keep_paths=can_launch()))


def _move(board_id: str, pin_id: str, by: int) -> None:
    choose(pin=pin_id)
    editable_boards().move_pin(board_id, pin_id, by)


def _remove_pin(board: Board, pin: Pin) -> None:
    editable_boards().remove_pin(board.id, pin.id)
    others = [other for other in board.pins if other is not pin]
    choose(pin=others[min(board.pins.index(pin), len(others) - 1)].id if others else None)


def show_lead(board: Board) -> None:
    taking = current_board() or board
    where = "New pins land here." if taking.id == board.id else f"New pins go to {taking.title}."
    contents = contents_text([pin.kind for pin in board.pins])
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        with st.container():
            headline(f"{board.title}: {contents}.", where if can_launch() else "")
        address = f"{BOARD_ROUTE}/{board.id}?theme={st.context.theme.type or 'light'}#slide-0"
        st.link_button("Present", address, type="primary", icon=":material/slideshow:", key="present")
        if st.button("Export", icon=":material/download:", key="export"):
            st.session_state[_WRITTEN] = {}
    wording = digest([board.title, board.note, [(pin.id, pin.title, pin.note) for pin in board.pins]])
    st.html(_FOLLOW_EDITS.replace("WORDING", wording), unsafe_allow_javascript=True)
    # It stays open through the redraw that each finished film causes.
    if _WRITTEN in st.session_state:
        _export_dialog(board)


def _close() -> None:
    st.session_state.pop(_WRITTEN, None)


@st.dialog("Export", on_dismiss=_close)
def _export_dialog(board: Board) -> None:
    # The other formats start a browser on the server, which a viewer may not do.
    suffixes = list(FORMATS) if can_launch() else [".html"]
    suffix = st.segmented_control(
        "Format",
        suffixes,
        default=suffixes[0],
        required=True,
        format_func=FORMATS.__getitem__,
        key="format",
        label_visibility="collapsed",
        width="stretch",
    )
    st.caption(_ABOUT[suffix])
    keep_paths = can_launch() and st.checkbox("Keep this machine's paths in commands and notes", key="paths")
    # One place for the progress and the button, or the last format's button would stay on offer meanwhile.
    slot = st.empty()
    try:
        content, errors = _written(board, suffix, keep_paths, slot)
    except RollscopeError as error:
        with slot:
            show_error(error)
        return
    with slot.container():
        for problem in errors[:3]:
            st.warning(plain(problem), icon=":material/warning:")
        if len(content) > _MOST_FOR_EMAIL:
            st.caption("That is more than most mail servers take. Films are most of it.")
        label = f"Download {FORMATS[suffix]} ({size_text(len(content))})"
        download_button(label, content, file_stem(board.title) + suffix, type="primary", key="download")


def _written(board: Board, suffix: str, keep_paths: bool, bar: DeltaGenerator) -> tuple[bytes, list[str]]:
    """Made before it is offered, so that its size is known. The dialog keeps each one that it has made."""
    made: dict[tuple[Board, str, bool], tuple[bytes, list[str]]] = st.session_state.setdefault(_WRITTEN, {})
    if (board, suffix, keep_paths) not in made:

        def show(text: str, done: int, total: int) -> None:
            bar.progress(done / max(total, 1), text)

        show(f"Writing the {FORMATS[suffix]} file…", 0, 1)
        check_format(suffix, charts=any(pin.kind == "chart" for pin in board.pins))
        with tempfile.TemporaryDirectory() as folder:
            wait_for_films(board, lambda done, total, **_: show("Waiting for films…", done, total))
            report = export_board(
                board,
                Path(folder) / f"report{suffix}",
                keep_paths,
                lambda done, total, **_: show(f"Writing the {FORMATS[suffix]} file…", done, total),
                SizeOptions(),
            )
            made[board, suffix, keep_paths] = report.path.read_bytes(), report.errors
    return made[board, suffix, keep_paths]
