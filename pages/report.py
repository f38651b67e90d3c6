"""Order the pins, give them titles and notes, present them, and export them as one file."""

import streamlit as st

from rollscope.report.api import REPORT_JOB
from rollscope.ui.jobs import job_panel
from rollscope.ui.report import board_controls, exporting, pin_views
from rollscope.ui.text import errors_shown, show_error

lead = st.container()
jobs = job_panel(REPORT_JOB, live=True)
with st.sidebar:
    board = board_controls.chosen_board()
filling = next((job for job in jobs if board and job.request.get("board") == board.id), None)

if board is None or not board.pins:
    with lead:
        board_controls.show_empty(board, filling)
else:
    pin = pin_views.chosen_pin(board)
    with st.sidebar:
        pin_views.pin_list(board, pin)
    pin_views.preview(board, pin)
    pin_views.pin_editor(board, pin)
    pin_views.follow_films(board)
    pin_views.show_left_out(board)
    # Last, because an export may wait for films.
    with lead, errors_shown():
        exporting.show_lead(board)
if filling is not None and filling.error:
    show_error(filling.error)
