"""The one owner of what is chosen: the page's address. Widgets only show it, and `choose` alone writes it.

Whoever reads a choice says what it is a choice `of`, by those choices' names: an episode is of a job. So
choosing an episode writes its job beside it, and choosing another job forgets the episode. Each `choose` is
one entry in the browser's history, and reading makes none.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from rollscope.ui.text import plain

T = TypeVar("T")
Of = str | tuple[str, ...]
Address = dict[str, list[str]]
_VISITS, _LEAVING = "selection.visits", "selection.leaving"
_ECHO_SECONDS = 5


@dataclass
class _Visit:
    """What a session has learned from drawing one page. No choice is kept here."""

    parents: dict[str, tuple[str, ...]] = field(default_factory=dict)
    shown: Address = field(default_factory=dict)
    """Defaults too."""
    gone: Address = field(default_factory=dict)
    """What the address names and the page could not show."""
    left: dict[str, Address] = field(default_factory=dict)
    """What each earlier address showed."""
    last_write: tuple[Address, Address, float] | None = None
    """From, to, and when."""

    def above(self, name: str) -> Iterator[str]:
        for parent in self.parents.get(name, ()):
            yield parent
            yield from self.above(parent)

    def show(self, name: str, words: list[str]) -> None:
        if self.shown.get(name) != words:
            below = [other for other in self.shown if name in self.above(other)]
            self.shown = {other: one for other, one in self.shown.items() if other not in below} | {
                name: words
            }


def choose(**choices: object) -> None:
    """All that one action chooses, in one call. A list is several values, and None is the default."""
    visit, before = _visit(), _address()
    wanted = {name: _words(value) for name, value in choices.items()}
    changed = {name for name, words in wanted.items() if words != (before | visit.shown).get(name, [])}
    dropped = changed | visit.gone.keys()
    kept = {name: words for name, words in before.items() if not dropped & {name, *visit.above(name)}}
    # A default, such as the newest job, may be another tomorrow.
    made_for = {
        parent: visit.shown[parent]
        for name in wanted
        for parent in visit.above(name)
        if wanted[name] and parent in visit.shown and not changed & {parent, *visit.above(parent)}
    }
    after = {name: words for name, words in (made_for | kept | wanted).items() if words}
    visit.left[_query(before)] = dict(visit.shown)
    visit.gone.clear()
    if after != before:
        visit.last_write = (before, after, time.monotonic())
        st.query_params.from_dict(after)


def named(name: str, of: Of = ()) -> list[str]:
    """What the address says, unchecked. Nothing, if what it was chosen for is gone."""
    visit = _visit()
    visit.parents[name] = (of,) if isinstance(of, str) else of
    words = _address().get(name, [])
    if visit.gone.get(name) != words:
        visit.gone.pop(name, None)
    return [] if visit.gone.keys() & set(visit.above(name)) else words


def several(
    name: str,
    options: Iterable[T],
    default: Sequence[T] = (),
    *,
    of: Of = (),
    what: str = "",
    label: Callable[[T], str] = str,
) -> list[T]:
    """The options that the address names, by value or by label.

    Args:
        what: the noun with which to tell the user that a link names something that is not here.
    """
    visit, words, offered = _visit(), named(name, of), list(options)
    if not words and _is_back():
        # The default has moved on since the user was here. On the way back, a write replaces the entry.
        then = visit.left.get(_query(address := _address()), {}).get(name, [])
        if then and then != _words(list(default)) and set(then) <= set(map(str, offered)):
            st.query_params.from_dict(address | {name: (words := then)})
    known = {text(one): one for text in (label, str) for one in offered} if words else {}
    found = [known[word] for word in dict.fromkeys(words) if word in known]
    missing = [word for word in words if word and word not in known]
    if missing and what and name not in visit.gone:
        message = f"The {what} **{plain(missing[0][:120])}** is not here, so this page is not about it."
        st.toast(message, icon=":material/warning:", duration="infinite")
    if missing:
        visit.gone[name] = words
    else:
        visit.gone.pop(name, None)
    shown = found if found or words == [""] else list(default)
    visit.show(name, _words(shown))
    return shown


def among(
    name: str,
    options: Iterable[T],
    default: T,
    *,
    of: Of = (),
    what: str = "",
    label: Callable[[T], str] = str,
) -> T:
    """As `several`, for one. The default may be None."""
    usual = [] if default is None else [default]
    return next(iter(several(name, options, usual, of=of, what=what, label=label)), default)


def go_to(page: str, **choices: object) -> None:
    """Leave for another page, with these choices made."""
    query = _query({name: _words(value) for name, value in choices.items()})
    st.session_state[_LEAVING] = (f"{page}?{query}".rstrip("?"), time.monotonic())
    st.rerun()


def follow_link() -> None:
    """Carry out `go_to`. `st.switch_page` would make one history entry for the query and one for the page."""
    address, when = st.session_state.get(_LEAVING, ("", 0.0))
    if not address or _is_back() or time.monotonic() - when > _ECHO_SECONDS:
        st.session_state.pop(_LEAVING, None)
        return
    # Streamlit takes the event for Back or Forward, and draws whatever the address names.
    push = f"history.pushState({{}}, '', {json.dumps(address)}); dispatchEvent(new PopStateEvent('popstate'))"
    st.html(f"<script>/* {when} */ {push}</script>", unsafe_allow_javascript=True)
    st.stop()


def _address() -> Address:
    address, visit = {name: st.query_params.get_all(name) for name in st.query_params}, _visit()
    if _is_back():
        visit.last_write = None
    if visit.last_write:
        before, after, when = visit.last_write
        # A poll or a second click, sent before the browser had heard of the last choice.
        if address == before and time.monotonic() - when < _ECHO_SECONDS:
            st.query_params.from_dict(address := after)
    return address


def _visit() -> _Visit:
    context = get_script_run_ctx()
    visits: dict[str, _Visit] = st.session_state.setdefault(_VISITS, {})
    page = context.page_script_hash if context else ""
    if next(reversed(visits), None) != page:
        visits[page] = _Visit(left=visits.pop(page, _Visit()).left)
    return visits[page]


def _is_back() -> bool:
    """Whether Back or Forward caused this run."""
    return bool((context := get_script_run_ctx()) and context.is_history_navigation)


def _words(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [str(one).lower() if isinstance(one, bool) else str(one) for one in values]


def _query(address: Address) -> str:
    return urlencode(sorted(address.items()), doseq=True)
