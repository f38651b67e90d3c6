"""The form that launches any method, made from its config. Envs and files are picked, never typed."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import short_path
from rollscope.formats.names import item_name, printable
from rollscope.options import REQUIRED, Option, declared
from rollscope.training.api import launch, training_envs
from rollscope.training.options import (
    FAMILY_TITLES,
    METHODS,
    MOST_RUNS,
    TrainingRequest,
    can_vary,
    find_method,
    grid_text,
    grid_values,
)
from rollscope.training.results import axis_name
from rollscope.ui.library import library
from rollscope.ui.options import control, sentence
from rollscope.ui.text import errors_shown, plain, show_error
from rollscope.ui.train.links import FILLED, fill_form
from rollscope.wording import counted

# With more, the Train button is off a laptop's screen.
_MOST_UNFOLDED = 3
_LIBRARY_KINDS = {
    "reward": ("reward",),
    "low": ("low",),
    "high": ("high",),
    "demonstrations": ("demonstrations", "checkpoint"),
}
_envs = st.cache_data(show_spinner=False)(training_envs)
_BY_LABEL = {f"{method.title} · {FAMILY_TITLES[method.family].lower()}": method for method in METHODS}


class Fields:
    """Draws a method's widgets, and gathers their values."""

    def __init__(self, method: str, prefix: str, filled: Mapping[str, Any]) -> None:
        self.method, self._prefix, self._filled = method, prefix, filled
        self.values: dict[str, Any] = {}
        self.problems: list[str] = []
        self.varied: Sequence[str] = ()
        """The settings that the grid has taken over."""

    def key(self, name: str) -> str:
        return f"{self._prefix}.{name}"

    def ask(self, one: Option) -> None:
        if not one.applies(self.values):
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
        if one.name == "env":
            return {env: env for env in _envs(self.method)} or None
        return {"cpu": "cpu", "cuda": "cuda"} if one.name == "device" else None


def training_form(example: TrainingRequest) -> str | None:
    """Returns the id of the training that was launched in this run, if one was."""
    filled, count = st.session_state.get(FILLED, (example, 0))
    label = st.selectbox("Method", list(_BY_LABEL), METHODS.index(filled.method), key=f"train.{count}.method")
    method = _BY_LABEL[label]
    st.caption(plain(sentence(method.summary)))
    is_filled = method.name == filled.method_name
    fields = Fields(method.name, f"train.{count}.{method.name}", filled.settings if is_filled else {})
    try:
        request = _ask(fields, filled.seeds, filled.grid if is_filled else {})
    except RollscopeError as error:
        show_error(error)
        request = None
    if request and request.grid:
        axes = [
            f"{counted(len(values), 'value')} of {axis_name(name)}" for name, values in request.grid.items()
        ]
        st.caption(plain(" × ".join([*axes, counted(len(request.seeds), "seed")])))
    label = f"Train {counted(request.count, 'run')}" if request else "Train"
    icon = ":material/fitness_center:"
    pressed = st.button(label, type="primary", icon=icon, width="stretch", key="train", disabled=not request)
    if request is None:
        return None
    if pressed:
        with errors_shown(), st.spinner("Checking the request…"):
            job = launch(request)
            fill_form(request)
            return job.id
    st.caption("The same from a terminal:")
    st.code(command_lines(request.command()), "bash", wrap_lines=True)
    return None


def _ask(fields: Fields, seeds: Sequence[int], grid: Mapping[str, Sequence[Any]]) -> TrainingRequest:
    """Every widget is drawn before anything is refused, or a mistake would take the rest away."""
    settings = declared(find_method(fields.method).config)
    fields.varied = st.session_state.get(fields.key("vary"), list(grid))
    steps = next(one for one in settings if one.name == "steps")
    first = [one for one in settings if one.basic and one is not steps][:_MOST_UNFOLDED]
    for one in first:
        fields.ask(one)
    left, right = st.columns(2)
    with left:
        fields.ask(steps)
    typed_seeds = right.text_input(
        "Seeds", " ".join(map(str, seeds)), key=fields.key("seeds"), help="One run for each: 0 1 2, or 0-4."
    )
    grid_box = st.expander("Try several values", key="train.grid")
    with st.expander("More settings", key="train.more"):
        for one in sorted(settings, key=lambda one: one.name == "device"):
            if one is not steps and one not in first:
                fields.ask(one)
    with grid_box:
        axes = _ask_grid(fields, settings, grid)
    if fields.problems:
        raise UsageError(fields.problems[0])
    return TrainingRequest.checked(fields.method, fields.values, seeds=read_seeds(typed_seeds), grid=axes)


def _ask_grid(
    fields: Fields, settings: Sequence[Option], filled: Mapping[str, Sequence[Any]]
) -> dict[str, list[Any]]:
    offered = [one for one in settings if one.applies(fields.values)]
    titles = {name: name.partition(".")[2] for name in filled if "." in name}
    titles |= {one.name: one.title for one in offered if can_vary(one)}
    for one in offered:
        entries = fields.values.get(one.name) or {} if one.kind is dict else {}
        titles |= {f"{one.name}.{entry}": entry for entry in entries if entry.isidentifier()}
    chosen = st.multiselect(
        "Settings to vary",
        list(titles),
        [name for name in filled if name in titles],
        format_func=titles.__getitem__,
        key=fields.key("vary"),
        help="Every combination is trained, with every seed. An entry in a JSON setting is offered too.",
    )
    axes = {}
    for name in chosen:
        typed = st.text_input(
            plain(titles[name]),
            grid_text(filled.get(name) or _suggested(name, fields, offered)),
            key=fields.key(f"grid.{name}"),
            placeholder="Values between commas",
        )
        axes[name] = grid_values(typed)
    return axes


def _suggested(path: str, fields: Fields, settings: Sequence[Option]) -> list[Any]:
    name, _, entry = path.partition(".")
    one, value = next(one for one in settings if one.name == name), fields.values.get(name)
    if one.kind is bool or one.choices:
        return list(one.choices) or [False, True]
    value = (value or {}).get(entry) if entry else value
    return [] if value is None else [value]


def command_lines(words: Sequence[str]) -> str:
    """A line for each flag, which fits the sidebar and can still be pasted."""
    parts = ((" \\\n  " if word.startswith("--") else " ") + shlex.quote(word) for word in words)
    return "".join(parts).lstrip()


def read_seeds(text: str) -> list[int]:
    """
    >>> read_seeds("0-2, 7 9")
    [0, 1, 2, 7, 9]
    """
    seeds: list[int] = []
    for part in text.replace(",", " ").split() or [""]:
        match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MOST_RUNS:
            raise UsageError(f"The seeds are '{text}'. Give up to {MOST_RUNS} whole numbers: 0 1 2, or 0-4.")
        seeds += span
    return seeds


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
