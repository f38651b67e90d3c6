"""Ties each choice to the data that it was made for, and says so when what was chosen is gone.

Streamlit keeps a widget's value for as long as its key is in use, and that of one in the URL for the
whole session. Left alone, a choice would carry over to the next folder, reward or set.
"""

from collections.abc import Collection, Iterable
from typing import Any

import streamlit as st

from rollscope.ui.text import plain

_MADE_FOR = "selection.made_for"


def tied(key: str, data: object, default: Any) -> str:
    """The key for a widget that goes back to `default` whenever `data` is not what it was."""
    if _has_changed(key, data):
        st.session_state[key] = default
    return key


def tied_parameter(name: str, data: object) -> str | None:
    """A value in the URL that no widget owns. It is dropped whenever `data` is not what it was."""
    if _has_changed(f"?{name}", data):
        st.query_params.pop(name, None)
    return st.query_params.get(name)


def say_if_gone(key: str, options: Collection[str], what: str) -> None:
    """Call it before a widget in the URL, which drops a value that is no option without a word."""
    held = st.session_state.get(key)
    chosen = held if isinstance(held, list) else [held] if held else st.query_params.get_all(key)
    for name in chosen:
        if name and name not in options:
            _say_gone(what, name)


def named_among(name: str, options: Collection[str], what: str) -> str | None:
    """The option that the URL names. If it names another, that is said and then forgotten."""
    named = st.query_params.get(name)
    if named is None or named in options:
        return named
    del st.query_params[name]
    _say_gone(what, named)
    return None


def switch(label: str, options: Collection[str], key: str, **widget: Any) -> str:
    """A row of buttons, of which one is always down: at first, the first. It is kept in the URL."""
    usual: dict[str, Any] = {"default": next(iter(options)), "bind": "query-params"}
    return st.segmented_control(
        label, list(options), key=key, required=True, label_visibility="collapsed", **usual | widget
    ) or next(iter(options))


def show_folded(changed: Iterable[str]) -> None:
    """Beneath a section that may be closed, name those of its controls that are not at their default."""
    if names := list(changed):
        st.caption(f":material/tune: In use: {plain('; '.join(names))}")


def _has_changed(key: str, data: object) -> bool:
    """The first data that a session sees is what its link was made for."""
    made_for: dict[str, object] = st.session_state.setdefault(_MADE_FOR, {})
    before, made_for[key] = made_for.get(key, data), data
    return before != data


def _say_gone(what: str, name: object) -> None:
    message = f"The {what} **{plain(str(name)[:120])}** is not here, so this page is not about it."
    st.toast(message, icon=":material/warning:", duration="infinite")
