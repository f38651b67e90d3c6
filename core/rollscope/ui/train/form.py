"""The form that launches any method. Its widgets are made from the method's config."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from rollscope.errors import RollscopeError, UsageError
from rollscope.learning.protocol import FAMILY_TITLES, Method
from rollscope.options import Option, declared
from rollscope.training.api import launch
from rollscope.training.registry import METHODS
from rollscope.training.request import MOST_RUNS, TrainingRequest, can_vary, grid_text, grid_values
from rollscope.training.results import axis_name
from rollscope.ui.options import sentence
from rollscope.ui.text import errors_shown, plain, show_error
from rollscope.ui.train.links import FILLED, fill_form
from rollscope.ui.train.widgets import Fields
from rollscope.wording import counted

# With more, the Train button is off a laptop's screen.
_MOST_UNFOLDED = 3
_BY_LABEL = {f"{method.title} · {FAMILY_TITLES[method.family].lower()}": method for method in METHODS}


def training_form(example: TrainingRequest) -> str | None:
    """Returns the id of the training that was launched in this run, if one was."""
    filled, count = st.session_state.get(FILLED, (example, 0))
    label = st.selectbox("Method", list(_BY_LABEL), METHODS.index(filled.method), key=f"train.{count}.method")
    method = _BY_LABEL[label]
    st.caption(plain(sentence(method.summary)))
    is_filled = method.name == filled.method_name
    fields = Fields(method, f"train.{count}.{method.name}", filled.settings if is_filled else {})
    try:
        request = _ask(method, fields, filled.seeds, filled.grid if is_filled else {})
    except RollscopeError as error:
        show_error(error)
        request = None
    if request and request.grid:
        axes = [
            f"{counted(len(values), 'value')} of {axis_name(name)}" for name, values in request.grid.items()
        ]
        st.caption(plain(" × ".join([*axes, counted(len(request.seeds), "seed")])))
    label = f"Train {counted(request.count, 'run')}" if request else "Train"
    pressed = st.button(
        label,
        type="primary",
        icon=":material/fitness_center:",
        width="stretch",
        key="train",
        disabled=not request,
    )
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


def _ask(
    method: Method, fields: Fields, seeds: Sequence[int], grid: Mapping[str, Sequence[Any]]
) -> TrainingRequest:
    """Every widget is drawn before anything is refused, or a mistake would take the rest away."""
    settings = declared(method.config)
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
        for one in settings:
            if one is not steps and one not in first:
                fields.ask(one)
    with grid_box:
        axes = _ask_grid(fields, settings, grid)
    if fields.problems:
        raise UsageError(fields.problems[0])
    return TrainingRequest.checked(method.name, fields.values, seeds=read_seeds(typed_seeds), grid=axes)


def _ask_grid(
    fields: Fields, settings: Sequence[Option], filled: Mapping[str, Sequence[Any]]
) -> dict[str, list[Any]]:
    offered = [one for one in settings if fields.offers(one)]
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
    return "".join(
        (" \\\n  " if word.startswith("--") else " ") + shlex.quote(word) for word in words
    ).lstrip()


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
