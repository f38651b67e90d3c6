"""A control for each kind of option."""

import json
import re
from collections.abc import Mapping
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.options import REQUIRED, Option, Options, declared, read_number
from rollscope.rollout_options import EpisodeOptions
from rollscope.specs import json_object
from rollscope.ui.text import plain


def option_named(kind: type[Options], name: str) -> Option:
    return next(one for one in declared(kind) if one.name == name)


def control(
    one: Option, key: str, start: Any = REQUIRED, *, names: Mapping[Any, str] | None = None, **widget: Any
) -> Any:
    """Draws the option and gives its value, or None while it is empty. Its class checks the value.

    Args:
        start: in place of its default.
        names: the values to choose among, each with its label, in place of its own choices or of typing.
        widget: more arguments for Streamlit, such as `disabled`.

    Raises:
        UsageError: if a mapping is not typed as JSON.
    """
    if start is REQUIRED:
        start = None if one.default is REQUIRED else one.default
    widget = {"key": key, "persist_state": "session", "help": plain(sentence(one.summary)), **widget}
    if one.kind is bool and not one.optional:
        return st.toggle(one.title, start, **widget)
    widget.setdefault("placeholder", "JSON" if one.kind is dict else _capital(one.default_text))
    if one.kind is dict:
        text = st.text_area(one.title, json.dumps(start) if start else "", 68, **widget)
        if (parsed := json_object(text)) is None:
            raise UsageError(f'{one.title} must be a JSON object, as in {{"name": 1}}. It is {text}.')
        return parsed
    if one.kind is bool:
        names = {True: "On", False: "Off"}
    if names is not None or one.choices:
        return _choice(
            one, start, {value: value for value in one.choices} if names is None else names, widget
        )
    if one.step:
        return st.number_input(one.title, value=start, step=one.step, **widget)
    # A box for text, since a number's box cannot show 1,500,000 or take 3e-4.
    shown = "" if start is None else f"{start:,}" if one.kind is int else str(start)
    text = st.text_input(one.title, shown, **widget).strip()
    if one.kind is int and re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    return read_number(text) if text and one.takes_numbers else text or None


def episode_inputs(key_prefix: str = "") -> dict[str, Any]:
    """The fields of `EpisodeOptions`, side by side."""
    values = {}
    for one, column in zip(declared(EpisodeOptions), st.columns(2), strict=True):
        with column:
            values[one.name] = control(one, f"{key_prefix}{one.name}")
    return values


def sentence(phrase: str) -> str:
    return _capital(phrase).rstrip(".") + "."


def _choice(one: Option, start: Any, names: Mapping[Any, str], widget: dict[str, Any]) -> Any:
    chosen = list(start or ()) if one.kind is tuple else [] if start is None else [start]
    names = {**names, **{value: str(value) for value in chosen if value not in names}}
    offered = list(names)

    def label(value: Any) -> str:
        return names.get(value, str(value))

    if one.kind is tuple:
        picked = st.multiselect(one.title, offered, chosen or offered[:1], label, **widget)
        return [value for value in picked if value in names] or None
    if one.optional:
        # Only a box that starts empty can be emptied again.
        st.session_state.setdefault(widget["key"], start)
    place = None if one.optional else offered.index(start) if chosen else 0
    value = st.selectbox(one.title, offered, place, label, accept_new_options=one.takes_numbers, **widget)
    if value in names:
        return value
    return read_number(value) if value and one.takes_numbers else None


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
