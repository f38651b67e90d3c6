"""Widgets that show a choice in the address, and change it. `name`, `of` and `what` are as in `selection`.

Other keyword arguments are Streamlit's. A form's fields are no choices: they take a plain key, or `tied`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from rollscope.options import Option, read_number
from rollscope.ui.options import sentence
from rollscope.ui.selection import Of, among, choose, named, several
from rollscope.ui.text import plain

T = TypeVar("T")
Number = TypeVar("Number", int, float)
_DRAWN, _MADE_FOR = "pickers.drawn", "pickers.made_for"
_FIRST: Any = object()


def showing(
    name: str,
    value: object,
    changed: Callable[[Any], None] | None = None,
    *,
    labels: Mapping[Any, str] | None = None,
    single_use: bool = False,
) -> dict[str, Any]:
    """The `key` and `on_change` of any widget that starts at `value`. By default, a change chooses `name`.

    When the value was changed elsewhere, the widget is a new one. Were the old one set, a poll that still
    carried its former value would count as the user's change.

    Args:
        labels: of its options. The browser knows an option by its label, and would go on showing and
            sending the old one, so a new label also makes a new widget.
        single_use: so does the user's own change.
    """

    def seen(value: object) -> object:
        return value, labels.get(value) if labels else None

    drawn: dict[str, tuple[int, object]] = st.session_state.setdefault(_DRAWN, {})
    count, held = drawn.get(name, (0, seen(value)))
    drawn[name] = (count := count + (held != seen(value)), seen(value))
    key = f"{name} {count}" if count else name

    def on_change() -> None:
        if drawn[name][0] == count and drawn[name][1] != seen(new := st.session_state[key]):
            drawn[name] = (count + single_use, seen(new))
            changed(new) if changed else choose(**{name: new})

    return {"key": key, "on_change": on_change}


def select_box(
    label: str,
    options: Iterable[T],
    name: str,
    default: T = _FIRST,
    *,
    of: Of = (),
    what: str = "",
    format_func: Callable[[T], str] = str,
    **widget: Any,
) -> T:
    """With a default of None, it can be emptied."""
    offered, value = _one(name, options, default, of, what, format_func)
    widget = showing(name, value, labels=_labels(offered, format_func)) | widget
    if default is None:
        st.session_state.setdefault(widget["key"], value)
    st.selectbox(label, offered, None if default is None else offered.index(value), format_func, **widget)
    return value


def multi_select(
    label: str,
    options: Iterable[str],
    name: str,
    default: Sequence[str] = (),
    *,
    of: Of = (),
    what: str = "",
    **widget: Any,
) -> list[str]:
    values = several(name, offered := list(options), default, of=of, what=what)
    emptied = [""] if default else None
    link = showing(name, values, lambda new: choose(**{name: new or emptied}))
    st.multiselect(label, offered, values, **link | widget)
    return values


def switch(
    label: str,
    options: Iterable[T],
    name: str,
    default: T = _FIRST,
    *,
    of: Of = (),
    along: Mapping[str, object] | None = None,
    format_func: Callable[[T], str] = str,
    row: Callable[..., object] = st.segmented_control,
    **widget: Any,
) -> T:
    """A row of buttons, of which one is always down. A click also chooses what is in `along`."""
    offered, value = _one(name, options, default, of, "", format_func)
    link = showing(
        name, value, lambda new: choose(**{name: new, **(along or {})}), labels=_labels(offered, format_func)
    )
    usual = {"label_visibility": "collapsed", "required": True, "format_func": format_func}
    row(label, offered, default=value, **usual | link | widget)
    return value


def pills(label: str, options: Iterable[str], name: str, *, of: Of = ()) -> str:
    """A switch for the user's own names."""
    return switch(label, options, name, of=of, format_func=plain, row=st.pills)


def radio(
    label: str, options: Iterable[T], name: str, *, of: Of = (), format_func: Callable[[T], str] = str
) -> T:
    offered, value = _one(name, options, _FIRST, of, "", format_func)
    link = showing(name, value, labels=_labels(offered, format_func))
    st.radio(label, offered, offered.index(value), format_func, **link)
    return value


@contextmanager
def tabs(titles: Iterable[str], name: str, *, of: Of = ()) -> Iterator[str]:
    """Gives the open tab's title, and draws the block in that tab."""
    offered, title = _one(name, titles, _FIRST, of, "", str)
    # The browser remembers the tab that a widget was left for, so on the way back it has to be a new one.
    with st.tabs(offered, default=title, **showing(name, title, single_use=True))[offered.index(title)]:
        yield title


def toggle(label: str, name: str, *, of: Of = (), **widget: Any) -> bool:
    is_on = [word.lower() for word in named(name, of)] == ["true"]
    st.toggle(label, is_on, **showing(name, is_on, partial(_choose_unless_empty, name)) | widget)
    return is_on


def text_box(label: str, name: str, *, of: Of = (), **widget: Any) -> str:
    text = "".join(named(name, of)[-1:])
    st.text_input(label, text, **showing(name, text, partial(_choose_unless_empty, name)) | widget)
    return text


def number_box(
    label: str,
    name: str,
    least: Number,
    most: Number,
    default: Number,
    step: Number,
    *,
    of: Of = (),
    box: Callable[..., object] = st.number_input,
    **widget: Any,
) -> Number:
    """`box` may be `st.slider`."""
    value = default
    with suppress(ValueError, IndexError):
        if least <= (given := type(default)(named(name, of)[-1])) <= most:
            value = given
    box(label, least, most, value, step, **showing(name, value) | widget)
    return value


def option_box(one: Option, *, of: Of = (), names: Mapping[Any, str] | None = None) -> Any:
    """An option that is a flag, a text or one of `names`, under its own name."""
    meaning = plain(sentence(one.summary))
    if names is not None:
        return select_box(
            one.title, names, one.name, one.default, of=of, format_func=names.__getitem__, help=meaning
        )
    if one.kind is bool:
        return toggle(one.title, one.name, of=of, help=meaning)
    text = text_box(one.title, one.name, of=of, help=meaning, placeholder=one.default_text).strip()
    return read_number(text) if text and one.takes_numbers else text or None


def tied(key: str, data: object, default: Any) -> str:
    """The key for a form's field that goes back to `default` whenever `data` is not what it was."""
    made_for: dict[str, object] = st.session_state.setdefault(_MADE_FOR, {})
    before, made_for[key] = made_for.get(key, data), data
    if before != data:
        st.session_state[key] = default
    return key


def show_folded(changed: Iterable[str]) -> None:
    """Beneath a section that may be closed, name those of its controls that are not at their default."""
    if names := list(changed):
        st.caption(f":material/tune: In use: {plain('; '.join(names))}")


def _one(
    name: str, options: Iterable[T], default: T, of: Of, what: str, label: Callable[[T], str]
) -> tuple[list[T], T]:
    offered = list(options)
    return offered, among(
        name, offered, offered[0] if default is _FIRST else default, of=of, what=what, label=label
    )


def _labels(options: Iterable[T], label: Callable[[T], str]) -> dict[T, str]:
    return {one: label(one) for one in options}


def _choose_unless_empty(name: str, value: object) -> None:
    choose(**{name: value or None})
