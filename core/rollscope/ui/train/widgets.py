"""One widget for each kind of setting. Envs and files are only ever picked from lists, never typed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.files import short_path
from rollscope.formats.names import item_name, printable
from rollscope.learning.protocol import Method
from rollscope.options import REQUIRED, Option
from rollscope.training.api import training_envs
from rollscope.ui.library import library
from rollscope.ui.options import control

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

    def offers(self, one: Option) -> bool:
        return one.applies(self.values)

    def ask(self, one: Option) -> None:
        if not self.offers(one):
            return
        start = self._filled.get(one.name, None if one.default is REQUIRED else one.default)
        # A file that the Library does not list can only have come from a command, and is carried over.
        value = start if one.opens and one.opens not in _LIBRARY_KINDS else self._widget(one, start)
        if value is not None:
            self.values[one.name] = value

    def _widget(self, one: Option, start: Any) -> Any:
        varied = {"disabled": True, "placeholder": "Varied"} if one.name in self.varied else {}
        if one.kind is bool and not one.optional:
            varied.pop("placeholder", None)
        shown = None if varied and one.takes_numbers else start
        try:
            return control(one, self.key(one.name), shown, names=self._options(one), **varied)
        except UsageError as error:
            self.problems.append(f"{error} It is under More settings.")
            return None

    def _options(self, one: Option) -> dict[Any, str] | None:
        """Each value with its name; None where the option itself says."""
        if one.opens:
            return _in_library(one.opens)
        values: tuple[str, ...] = {"device": ("cpu", "cuda")}.get(one.name, ())
        if one.name == "env":
            values = tuple(_envs(self._method.name))
        return {value: value for value in values} or None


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
