"""Order the pins, give them titles and notes, present them, and export them as one file."""

import streamlit as st

from rollscope.report.api import REPORT_JOB
from rollscope.ui import report
from rollscope.ui.jobs import job_panel
from rollscope.ui.text import errors_shown, show_error

lead = st.container()
jobs = job_panel(REPORT_JOB, live=True)
with st.sidebar:
    board = report.chosen_board()
filling = next((job for job in jobs if board and job.request.get("board") == board.id), None)

if board is None or not board.pins:
    with lead:
        report.show_empty(board, filling)
else:
    pin = report.chosen_pin(board)
    with st.sidebar:
        report.pin_list(board, pin)
    report.preview(board, pin)
    report.pin_editor(board, pin)
    report.follow_films(board)
    report.show_left_out(board)
    # Last, because an export may wait for films.
    with lead, errors_shown():
        report.show_lead(board)
if filling is not None and filling.error:
    show_error(filling.error)
