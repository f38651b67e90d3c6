"""Where the user says what the names of folders, files and columns mean. Answers are kept for those paths."""

import re
from typing import Any, get_args

import streamlit as st

from rollscope.naming_options import COLUMN_ROLES, ROW, Meaning, NamingOptions
from rollscope.seeds.api import keep_naming
from rollscope.seeds.results import RunSet
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.text import errors_shown

_TITLE = "Names and columns"
_NAMES_ARE, _LAYOUT = "Unfamiliar names are", "Layout of each run's path"


def in_page_words(question: object) -> str:
    """With the form's fields in place of the command line's flags."""
    text = re.sub(r"--column (\w+)=", lambda role: f"“{role[1].capitalize()} column”: ", str(question))
    return text.replace("--names-are", f"“{_NAMES_ARE}”").replace("--layout", f"“{_LAYOUT}”:")


def show_naming(run_set: RunSet, *, asking: bool) -> None:
    """Open beneath the question while there is one, and otherwise folded away in the sidebar."""
    if not (run_set.paths and can_launch()):
        return
    kept = run_set.naming
    own = f"seeds.answers.{digest([list(map(str, run_set.paths)), repr(kept)])}"
    title = _TITLE if kept == NamingOptions() else f"{_TITLE} (set)"
    box = st.expander(_TITLE, expanded=True) if asking else st.sidebar.expander(title)
    with box, st.form(own, border=False):
        meanings: tuple[Any, ...] = (None, *get_args(Meaning))
        names_are = st.radio(
            _NAMES_ARE,
            meanings,
            meanings.index(kept.names_are),
            format_func=lambda meaning: (meaning or "not known").capitalize(),
            horizontal=asking,
            help="The names of folders, files or columns of scores.",
        )
        layout = st.text_input(
            _LAYOUT,
            kept.layout or "",
            placeholder="{task}/{algorithm}_seed{seed}_*",
            help="The end of the path. A star stands for any text within a name.",
        )
        places = st.columns(len(COLUMN_ROLES)) if asking else [st.container()] * len(COLUMN_ROLES)
        columns = {
            role: place.text_input(
                f"{role.capitalize()} column",
                kept.columns.get(role, ""),
                help=f"For a table. The name `{ROW}` numbers its rows.",
            ).strip()
            for role, place in zip(COLUMN_ROLES, places, strict=True)
        }
        if st.form_submit_button("Apply", type="primary" if asking else "secondary"):
            with errors_shown():
                told = {role: name for role, name in columns.items() if name}
                keep_naming(
                    run_set.paths,
                    NamingOptions(names_are=names_are, layout=layout.strip() or None, columns=told),
                )
                st.rerun()
