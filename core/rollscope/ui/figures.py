"""The panel beside a chart or a film that makes a figure of it for a paper."""

import io
import re
import zipfile
from functools import partial
from typing import Any, get_args

import streamlit as st

from rollscope.errors import UsageError
from rollscope.report.api import draw_view, view_paragraph
from rollscope.report.options import WIDTHS, FigureFormat, FigureOptions
from rollscope.report.results import file_stem
from rollscope.ui.text import errors_shown, show_notes
from rollscope.views.view import View

_PIXELS_PER_INCH = 96


def figure_panel(key: str, view: View) -> None:
    is_chart, stem = (view.page_figure or view.figure) is not None, file_stem(view.title)
    with st.container(horizontal=True):
        width = _switch("Width", key, {name: f"{name.title()}, {size:g} in" for name, size in WIDTHS.items()})
        font = _switch("Font", key, {"sans": "Sans", "serif": "Serif"})
        kind = _switch("Format", key, {name: name.upper() for name in get_args(FigureFormat)})
    typed = "" if is_chart else st.text_input("Steps", key=f"steps.{key}", placeholder="Such as 0, 20, 50")
    with errors_shown():
        options = FigureOptions(width=width, font=font, steps=_steps(typed))
        with st.spinner("Drawing…" if is_chart else "Waiting for the film…"):
            drawn = draw_view(view, stem, [kind, "png"], options)
        files, name = dict(drawn.files), f"{stem}.{kind}"
        preview = files[name] if kind == "png" else files.pop(f"{stem}.png")
        with st.container(horizontal=True):
            save = partial(st.download_button, icon=":material/download:", on_click="ignore")
            save(kind.upper(), files[name], name, type="primary", key=f"figure.{key}")
            if is_chart:
                save("With its CSV and Python", _zipped(files), f"{stem}.zip", key=f"figure-files.{key}")
        st.container(width=round(options.inches * _PIXELS_PER_INCH)).image(preview, width="stretch")
        show_notes(drawn.notes)
        st.caption("The protocol, to paste into the paper")
        st.code(view_paragraph(view), None, wrap_lines=True)


def _switch(label: str, key: str, names: dict[str, str]) -> Any:
    """It opens on the last choice made at any chart, since a paper's figures should match."""
    last = st.session_state.setdefault("figure choices", {})
    if st.session_state.get(own := f"{label}.figure.{key}") is None:
        st.session_state[own] = last.get(label, next(iter(names)))
    last[label] = st.segmented_control(
        label,
        list(names),
        required=True,
        format_func=names.__getitem__,
        label_visibility="collapsed",
        key=own,
    )
    return last[label]


def _steps(typed: str) -> tuple[int, ...]:
    words = typed.replace(",", " ").split()
    if not all(re.fullmatch("[0-9]{1,9}", word) for word in words):
        raise UsageError(f"Steps is {typed}. Give whole numbers, such as 0, 20, 50.")
    return tuple(map(int, words))


def _zipped(files: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
