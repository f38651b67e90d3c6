"""Views of a set of demonstrations. No command makes these, so they have only their Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from rollscope.demos.results import DemoSet
from rollscope.rollouts.protocols import hashed
from rollscope.views.source import Code, ViewSource, call, clip
from rollscope.views.view import Clip, Provenance, View

Chart = Literal["length", "return", "actions"]
_TITLES = {"length": "Lengths in {}", "return": "Returns in {}", "actions": "Actions in {}"}
_MOST_BARS_FILMED = 5


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The demonstrations on screen, and how they were picked from their file."""

    demos: DemoSet
    filters: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `DemoSet.select`."""


def verdict(shown: Selection) -> View:
    return _source(shown).about(shown.demos.name).verdict()


def chart(shown: Selection, view: Chart, against: DemoSet | None = None) -> View:
    demos, other = shown.demos, None if against is None else _source(Selection(demos=against), "other")
    title = _TITLES[view].format(" and ".join(one.name for one in (demos, against) if one is not None))
    source = _source(shown, beside=against).about(title, demos.headline)
    if view == "actions":
        return source.chart(view, against=other)
    clips = partial(_bar_clips, demos, view, against)
    return source.chart(view, against=other, data=demos.to_frame, clips=clips)


def table(shown: Selection) -> View:
    return _source(shown).about(f"Demonstrations in {shown.demos.name}", shown.demos.headline).table()


def film(shown: Selection, number: int) -> View:
    return _source(shown).about(f"Demonstration {number} of {shown.demos.name}").film(number)


def _bar_clips(demos: DemoSet, view: Chart, against: DemoSet | None) -> list[Clip]:
    """One demonstration from each of a few bars, evenly spread. The chart says which each bar stands for."""
    bars = demos.plot(view, against=against).data[0].customdata or ()
    places = np.unique(np.linspace(0, len(bars) - 1, min(len(bars), _MOST_BARS_FILMED)).round().astype(int))
    return [
        clip(f"Number {number}", partial(demos.watch, number), bars[place][:2])
        for place in places
        for number in [int(demos.numbers[bars[place][1]])]
    ]


def _source(shown: Selection, name: str = "demos", beside: DemoSet | None = None) -> ViewSource:
    setup, provenance = partial(_setup, shown, name), partial(_provenance, shown.demos, beside)
    return ViewSource(result=shown.demos, name=name, setup=setup, provenance=provenance)


def _setup(shown: Selection, name: str) -> list[str]:
    setup = [f"{name} = {_opening(shown.demos)}"]
    given = {key: value for key, value in shown.filters.items() if value}
    filters = {key: _opening(value) if isinstance(value, DemoSet) else value for key, value in given.items()}
    if filters:
        setup.append(f"{name} = {call(f'{name}.select', **filters)}")
    return setup


def _provenance(demos: DemoSet, beside: DemoSet | None) -> Provenance:
    seeds = [episode.seed for episode in demos.episodes if episode.seed is not None]
    return Provenance(
        files=[file for one in (demos, beside) if one is not None for file in hashed(one.name, one.path)],
        env=demos.contents.env or "",
        seeds=f"from {min(seeds)} to {max(seeds)}" if seeds else "",
        episodes=f"{len(demos):,}",
        more={"Contents": ", ".join(demos.facts())},
        notes=demos.notes,
    )


def _opening(demos: DemoSet) -> Code:
    return call("rollscope.open_demos", demos.path, env=demos.named_env)
