"""A board's pins: their list, the preview of one, and its title, note and place."""

from collections.abc import Callable
from urllib.parse import urlencode

import streamlit as st

from rollscope.report.api import board_remarks, editable_boards, filming, pin_problems
from rollscope.report.results import Board, Pin
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.report.board_controls import attempt, saved_text
from rollscope.ui.report.routes import BOARD_ROUTE
from rollscope.ui.selection import named_among
from rollscope.ui.style import growing_frame
from rollscope.ui.text import plain, show_error, show_notes
from rollscope.wording import counted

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


def chosen_pin(board: Board) -> Pin:
    named = named_among("pin", [pin.id for pin in board.pins], "pin")
    return next((pin for pin in board.pins if pin.id == named), board.pins[0])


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
                on_click=_choose,
                args=(pin.id,),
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
        hidden = {"label_visibility": "collapsed"}
        saved_text(
            st.text_input,
            "Title",
            pin.title,
            f"title.{pin.id}",
            lambda text: save("title")(text or pin.title),
            **hidden,
        )
        saved_text(
            st.text_area,
            "Note",
            pin.note,
            f"note.{pin.id}",
            save("note"),
            placeholder="Add a note to this slide",
            height="content",
            **hidden,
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
                "Remove this pin", type="primary", key="remove", on_click=attempt, args=(_remove, board, pin)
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


def _choose(pin_id: str) -> None:
    st.query_params["pin"] = pin_id


def _move(board_id: str, pin_id: str, by: int) -> None:
    _choose(pin_id)
    editable_boards().move_pin(board_id, pin_id, by)


def _remove(board: Board, pin: Pin) -> None:
    editable_boards().remove_pin(board.id, pin.id)
    others = [other for other in board.pins if other is not pin]
    if others:
        _choose(others[min(board.pins.index(pin), len(others) - 1)].id)
    else:
        st.query_params.pop("pin", None)
