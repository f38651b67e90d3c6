"""The sidebar's choice of sets, the filters, and saving what they leave."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from rollscope.demos.api import new_set_path, open_demos, partner_of, saved_sets
from rollscope.demos.results import DemoSet
from rollscope.demos.views import Selection
from rollscope.episode import Array
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import DEMO_FOLDER, short_path
from rollscope.formats.names import printable
from rollscope.specs import digest
from rollscope.ui.access import can_launch, typed_env
from rollscope.ui.library import library
from rollscope.ui.pickers import select_box, showing, text_box, toggle
from rollscope.ui.selection import choose, named
from rollscope.ui.text import errors_shown, plain, show_notes

SET = "set"
FILTERS = ("mission", "lengths", "returns", "unique", "without")
_NOTHING = "Nothing"
_BUNDLED = DEMO_FOLDER / "demos"
# It needs no extra, and the demo's AIRL policy learned from it, so both views open on a result.
_OPENING = DEMO_FOLDER / "imitation" / "Pendulum-v1_ppo.pkl"


def known_sets() -> dict[str, Path]:
    """By label: the Library's sets, then those made here, then the demo's."""
    listed = [Path(item.path) for item in (*library("demonstrations"), *saved_sets())]
    paths = dict.fromkeys([*listed, *sorted(_BUNDLED.glob("*.pkl")), _OPENING])
    ordered = sorted(paths, key=lambda path: (path.is_relative_to(DEMO_FOLDER), path != _OPENING))
    names = [path.name for path in ordered]
    labels = [
        one.name if names.count(one.name) == 1 else f"{one.name} ({short_path(one.parent)})"
        for one in ordered
    ]
    return dict(zip(map(printable, labels), ordered, strict=True))


def choose_set(sets: dict[str, Path]) -> Path:
    return sets[select_box("Demonstrations", sets, SET, what="set")]


def choose_other(sets: dict[str, Path], path: Path) -> Path | None:
    others = {label: other for label, other in sets.items() if other != path}
    return others.get(select_box("Compare with", [_NOTHING, *others], "compared", of=SET, what="set"))


def opened(path: Path, env: str | None = None) -> DemoSet:
    try:
        return _opened(path, env, path.stat().st_mtime_ns)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Choose another set.") from error


def with_named_env(demos: DemoSet) -> DemoSet:
    """Vectors and Atari files do not say which env they are of."""
    if demos.contents.kind not in ("vectors", "frames") or not can_launch():
        return demos
    hint = demos.contents.env or "Hopper-v4, say"
    meaning = "Checks the actions, draws a set of vectors, and is where a learner plays."
    env = text_box("Env", "of_env", of=SET, placeholder=hint, help=meaning)
    return opened(demos.path, given) if (given := typed_env(env)) else demos


def partner(demos: DemoSet) -> DemoSet | None:
    """Its validation or training set, if that opens."""
    with suppress(RollscopeError):
        return opened(path) if (path := partner_of(demos.path)) else None
    return None


def filters(demos: DemoSet, other: DemoSet | None) -> dict[str, Any]:
    """The arguments for `DemoSet.select`."""
    chosen: dict[str, Any] = {}
    if demos.contents.kind == "grids":
        chosen["mission"] = text_box("Mission", "mission", of=SET, placeholder="red ball")
    chosen["lengths"] = _range("Length", demos.lengths, "lengths")
    if demos.has_returns:
        chosen["returns"] = _range("Return", demos.returns, "returns")
    if demos.duplicates:
        chosen["unique"] = toggle("Leave out duplicates", "unique", of=SET)
    if (
        other is not None
        and overlap_of(demos, other)[0]
        and toggle(f"Leave out those in {plain(other.name)}", "without", of=(SET, "compared"))
    ):
        chosen["without"] = other
    return chosen


def selection(whole: DemoSet, filters: dict[str, Any]) -> Selection:
    """An overlap is slow to find, so a set to leave out is given as the indices that are kept here."""
    given = dict(filters)
    if "without" in given:
        given["without"] = overlap_of(whole, given["without"])[0]
    return Selection(demos=whole.select(**given), filters=filters)


@st.cache_resource(max_entries=8, show_spinner=False, hash_funcs={DemoSet: id})
def _overlap(demos: DemoSet, other: DemoSet) -> tuple[Sequence[int], str, DemoSet, DemoSet]:
    # Holding the sets keeps their ids from being reused.
    shared = demos.overlap(other)
    return shared.identical, demos.overlap_sentence(other, shared), demos, other


def overlap_of(demos: DemoSet, other: DemoSet) -> tuple[Sequence[int], str]:
    return _overlap(demos, other)[:2]


def save_form(demos: DemoSet) -> None:
    forms = demos.writable_formats
    if not forms or not can_launch():
        return
    with st.expander(f"Save these {len(demos):,}"):
        name = st.text_input("Name", f"{demos.path.stem}_subset", key=_key("name", demos))
        own = forms.index(demos.contents.format) if demos.contents.format in forms else 0
        form = st.selectbox("Format", forms, index=own, key=_key("format", demos))
        if st.button("Save", icon=":material/save:", width="stretch", key="save"):
            with errors_shown(), st.spinner("Writing…"):
                losses = demos.save(path := new_set_path(name, form), form)
                st.success(plain(f"Saved to {path}"))
                show_notes(losses)


@st.cache_resource(max_entries=6, show_spinner="Reading the demonstrations…")
def _opened(path: Path, env: str | None, modified: int) -> DemoSet:
    return open_demos(path, env=env)


def _range(label: str, values: Array, name: str) -> tuple[float, float] | None:
    """None while the slider is at its ends, so that episodes with no value stay in."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if low == high or max(-low, high) > 2**50:
        return None
    whole = values.dtype.kind == "i" or high - low > 20
    ends: Any = (math.floor(low), math.ceil(high))
    if not whole:
        ends = (math.floor(low * 100) / 100, math.ceil(high * 100) / 100)
    span = ends
    with suppress(ValueError):
        first, last = map(type(ends[0]), named(name, SET))
        span = (first, last) if ends[0] <= first <= last <= ends[1] else ends
    link = showing(name, span, lambda new: choose(**{name: None if new == ends else new}))
    st.slider(label, *ends, value=span, **link)
    return None if span == ends else span


def _key(name: str, demos: DemoSet) -> str:
    return f"demos.{name}.{digest(str(demos.path))}"
