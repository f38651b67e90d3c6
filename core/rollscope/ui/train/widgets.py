"""One widget for each kind of setting. Envs and files are only ever picked from lists, never typed."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.api.training.launching import training_envs
from rollscope.files import short_path
from rollscope.formats.names import item_name, printable
from rollscope.specs import json_object
from rollscope.training.protocol import Method
from rollscope.training.settings import REQUIRED, Setting, read_number
from rollscope.ui.library import library
from rollscope.ui.text import plain

_LIBRARY_KINDS = {
    "reward": ("reward",),
    "low": ("low",),
    "high": ("high",),
    "demonstrations": ("demonstrations", "checkpoint"),
}


class Fields:
    """Draws a method's widgets, and gathers their values."""

    def __init__(self, method: Method, prefix: str, filled: Mapping[str, Any]) -> None:
        self._method, self._prefix, self._filled = method, prefix, filled
        self.values: dict[str, Any] = {}
        self.problems: list[str] = []
        self.varied: Sequence[str] = ()
        """The settings that the grid has taken over."""

    def key(self, name: str) -> str:
        return f"{self._prefix}.{name}"

    def offers(self, one: Setting) -> bool:
        return one.applies(self.values)

    def ask(self, one: Setting) -> None:
        if not self.offers(one):
            return
        start = self._filled.get(one.name, None if one.default is REQUIRED else one.default)
        # A file that the Library does not list can only have come from a command, and is carried over.
        value = start if one.opens and one.opens not in _LIBRARY_KINDS else self._widget(one, start)
        if value is not None:
            self.values[one.name] = value

    def _widget(self, one: Setting, start: Any) -> Any:
        is_varied = one.name in self.varied
        shared: dict[str, Any] = {"key": self.key(one.name), "help": plain(sentence(one.summary))}
        shared["disabled"] = is_varied
        hint = "Varied" if is_varied else "" if one.default is REQUIRED else _capital(one.default_text)
        if one.kind is bool and not one.optional:
            return st.toggle(one.title, start, **shared)
        if one.kind is dict:
            text = st.text_area(
                one.title, json.dumps(start) if start else "", 68, placeholder="JSON", **shared
            )
            return self._json_object(one, text)
        if one.kind in (int, float):
            shown = "" if start is None or is_varied else f"{start:,}" if one.kind is int else str(start)
            return _number(st.text_input(one.title, shown, placeholder=hint, **shared), one)
        names = self._options(one)
        if names is None:
            return st.text_input(one.title, start or "", placeholder=hint, **shared).strip() or None
        chosen = list(start or ()) if one.kind is tuple else [] if start is None else [start]
        names |= {value: printable(str(value)) for value in chosen if value not in names}
        options = list(names)
        if one.kind is tuple:
            picked = st.multiselect(one.title, options, chosen or options[:1], names.__getitem__, **shared)
            return [value for value in picked if value in names] or None
        place = options.index(start) if chosen else 0
        if one.optional:
            # Only a box that starts empty can be emptied again.
            st.session_state.setdefault(shared["key"], start)
        value = st.selectbox(
            one.title, options, None if one.optional else place, names.__getitem__, placeholder=hint, **shared
        )
        return value if value in names else None

    def _options(self, one: Setting) -> dict[Any, str] | None:
        """Each value with its name; None where any text will do."""
        if one.opens:
            return _in_library(one.opens)
        if one.kind is bool:
            return {True: "On", False: "Off"}
        values = {"device": ("cpu", "cuda")}.get(one.name, one.choices)
        if one.name == "env":
            values = tuple(_envs(self._method.name))
        return {value: value for value in values} or None

    def _json_object(self, one: Setting, text: str) -> dict[str, Any] | None:
        if (parsed := json_object(text)) is not None:
            return parsed
        self.problems.append(
            f'{one.title} must be a JSON object, as in {{"name": 1}}. It is under More settings.'
        )
        return None


def _number(text: str, one: Setting) -> Any:
    """A box for text, since a number's box cannot show 1,500,000 or take 3e-4."""
    if one.kind is int and re.fullmatch(r"\s*\d{1,3}(,\d{3})+\s*", text):
        text = text.replace(",", "")
    return read_number(text) if text.strip() else None


def sentence(phrase: str) -> str:
    return _capital(phrase).rstrip(".") + "."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


@st.cache_data(show_spinner=False)
def _envs(method: str) -> list[str]:
    return list(training_envs(method))


def _in_library(what: str) -> dict[str, str]:
    names = {}
    for kind in _LIBRARY_KINDS[what]:
        # The first is chosen to begin with, and AIRL cannot learn from BabyAI.
        for item in sorted(library(kind), key=lambda item: "BabyAI" in f"{item.env} {item.path}"):
            if not item.problem:
                is_level = kind in ("low", "high") and item.run
                path = Path(str(item.run) if is_level else item.path)
                names[short_path(path)] = item_name(item) if kind == "checkpoint" else printable(path.name)
    counts = Counter(names.values())
    return {path: name if counts[name] == 1 else printable(path) for path, name in names.items()}
