"""Which board is open, and making, naming and deleting boards. The choice is kept in the URL."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from rollscope.files import short_path
from rollscope.formats.names import printable
from rollscope.report.api import boards, current_board, editable_boards, make_current, start_folder_board
from rollscope.report.results import Board
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.selection import named_among
from rollscope.ui.text import errors_toasted, headline, show_error
from rollscope.workspace.folders import library_folders
from rollscope.workspace.job_store import JobRecord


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
    board = by_id.get(named_among("board", by_id, "board") or "") or current_board()
    if board is None:
        return None
    titles = {one.id: one.title for one in (*known, board)}
    key = f"board.{digest([board.id, titles])[:8]}"
    st.container(key="boards").selectbox(
        "Board",
        list(titles),
        list(titles).index(board.id),
        format_func=titles.__getitem__,
        key=key,
        on_change=lambda: attempt(_open, st.session_state[key]),
    )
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
    st.button(
        "Make the report",
        type="primary",
        key=f"make.{key}",
        on_click=attempt,
        args=(lambda: _open(start_folder_board(folders[name]).id),),
    )


def _board_editor(board: Board) -> None:
    def save(field: str) -> Callable[[str], None]:
        return lambda text: editable_boards().edit(board.id, **{field: text})

    saved_text(st.text_input, "Title", board.title, f"board-title.{board.id}", save("title"), width=360)
    saved_text(st.text_area, "Introduction", board.note, f"board-note.{board.id}", save("note"), width=360)
    sure = not board.pins or st.checkbox("I no longer need its pins and films", key=f"sure.{board.id}")
    st.button(
        "Delete this board",
        icon=":material/delete:",
        disabled=not sure,
        key="delete-board",
        on_click=attempt,
        args=(_delete, board.id),
    )


def _open(board_id: str) -> None:
    st.query_params.pop("pin", None)
    st.query_params["board"] = board_id
    if can_launch():
        make_current(board_id)


def _create() -> None:
    _open(editable_boards().create("New board").id)


def _delete(board_id: str) -> None:
    editable_boards().delete(board_id)
    st.query_params.clear()
