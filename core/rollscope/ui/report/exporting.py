"""The Report page's lead, with Present and Export."""

import tempfile
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.errors import RollscopeError
from rollscope.report.api import current_board, export_board, wait_for_films
from rollscope.report.options import FORMATS, check_format
from rollscope.report.results import Board, contents_text, file_stem
from rollscope.ui.access import can_launch
from rollscope.ui.report.routes import BOARD_ROUTE
from rollscope.ui.text import headline, plain, show_error
from rollscope.wording import size_text

_ABOUT = {
    ".html": "One file that opens offline: live charts, films, slides and every protocol.",
    ".pptx": "A slide for each pin, with its film inside and its protocol in the notes.",
    ".pdf": "For print: vector charts, frames from each film, and every protocol.",
    ".zip": "For a paper: SVG, PNG, GIF, MP4 and CSV files, in a folder for each pin.",
}
_MOST_FOR_EMAIL = 18_000_000
_WRITTEN = "report.written"


def show_lead(board: Board) -> None:
    taking = current_board()
    where = (
        "New pins land here."
        if taking is None or taking.id == board.id
        else f"New pins go to {taking.title}."
    )
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        with st.container():
            headline(
                f"{board.title}: {contents_text([pin.kind for pin in board.pins])}.",
                where if can_launch() else "",
            )
        address = f"{BOARD_ROUTE}/{board.id}?theme={st.context.theme.type or 'light'}#slide-0"
        st.link_button("Present", address, type="primary", icon=":material/slideshow:")
        if st.button("Export", icon=":material/download:", key="export"):
            st.session_state[_WRITTEN] = {}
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
        format_func=FORMATS.__getitem__,
        default=".html",
        required=True,
        label_visibility="collapsed",
        width="stretch",
        key="format",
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
        st.download_button(
            f"Download {FORMATS[suffix]} ({size_text(len(content))})",
            content,
            file_stem(board.title) + suffix,
            type="primary",
            icon=":material/download:",
            on_click="ignore",
            key="download",
        )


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
            )
            made[board, suffix, keep_paths] = report.path.read_bytes(), report.errors
    return made[board, suffix, keep_paths]
