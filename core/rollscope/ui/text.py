"""Sentences on a page. Streamlit reads Markdown nearly everywhere, so a user's text is escaped here."""

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import streamlit as st

from rollscope.errors import RollscopeError
from rollscope.formats.names import printable

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds links, emoji and arrows after escapes are resolved; a zero-width joiner hides them.
_FOUND_LATER = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=-)(?=[->])|(?<=<)(?=-)")
_INTERVAL = re.compile(r"\((95% interval|in all) [^()]*\)\.?")
_RANGE = re.compile(r"\(-?[\d.,]+%? to -?[\d.,]+%?\)")


def plain(text: object) -> str:
    """Text that Markdown shows as it is."""
    guarded = _FOUND_LATER.sub("\u2060", printable(str(text)))
    return _PUNCTUATION.sub(r"\\\g<0>", guarded).replace("\n", "  \n")


def headline(sentence: str, detail: str = "") -> None:
    """The answer that a page leads with, and a quieter line beneath it. Both are plain text."""
    below = f"<p>{html.escape(printable(detail))}</p>" if detail else ""
    lead = _INTERVAL.sub(r"<small>\g<0></small>", html.escape(printable(sentence)))
    lead = _RANGE.sub(r"<span>\g<0></span>", lead)
    st.html(f'<div class="rollscope-headline"><h1>{lead}</h1>{below}</div>')


def show_notes(notes: Iterable[str]) -> None:
    lines = [f":material/info: {plain(note)}" for note in dict.fromkeys(notes)]
    if lines:
        st.caption("  \n".join(lines))


def show_error(message: object) -> None:
    st.error(plain(message), icon=":material/error:")


@contextmanager
def errors_shown() -> Iterator[None]:
    """Show a `RollscopeError` as its message, and carry on after the block."""
    try:
        yield
    except RollscopeError as error:
        show_error(error)


@contextmanager
def errors_toasted() -> Iterator[None]:
    """The same for a button or a callback, which has no room for a message."""
    try:
        yield
    except RollscopeError as error:
        st.toast(plain(error), icon=":material/error:", duration="long")
