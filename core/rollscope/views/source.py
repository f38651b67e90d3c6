"""Views of one result. Each is made by the very call that its snippet shows, so the two cannot differ.

Every value in a snippet goes through `repr`, so a user's text stays text.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from textwrap import indent
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.files import short_path
from rollscope.views.inline import InlinePlayer
from rollscope.views.tables import as_table, readable
from rollscope.views.view import Clip, Later, Lazy, Provenance, View, resolved

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_LINE = 76


@dataclass(frozen=True, kw_only=True)
class ViewSource:
    result: Any
    """It has whichever of `headline`, `plot`, `to_frame` and `watch` its views need."""
    name: Lazy[str] = Lazy("result")
    """What the snippet calls it: a variable, or an expression such as `rollouts[2]`."""
    setup: Lazy[Sequence[str]] = Lazy(())
    """The statements that make it, after `import rollscope`."""
    provenance: Lazy[Provenance] = Lazy(Provenance())
    title: str = ""
    headline: Lazy[str] = Lazy("")

    def about(self, title: str, headline: Later[str] = "") -> "ViewSource":
        return self._with(title=title, headline=headline)

    def amended(self, **rows: Any) -> "ViewSource":
        """With these fields of its provenance changed. Each may be given as a function."""
        return self._with(
            provenance=lambda: replace(self.provenance, **{name: resolved(row) for name, row in rows.items()})
        )

    def verdict(self, *arguments: Any, **options: Any) -> View:
        """The arguments are those of `headline`."""
        sentence = self._bound("headline", arguments, options)()
        provenance = partial(self._ending_in, "headline", arguments, options)
        return View(title=self.title, headline=sentence, provenance=provenance)

    def chart(
        self,
        *arguments: Any,
        data: Later["pd.DataFrame | None"] = None,
        clips: Later[Sequence[Clip]] = (),
        marks: Mapping[str, Any] | None = None,
        kept: "Figure | None" = None,
        **options: Any,
    ) -> View:
        """The other arguments are those of `plot`.

        Args:
            data: what the chart is drawn from.
            marks: more arguments of `plot`, with which a page rings what is playing.
            kept: the figure from a page's cache, so that a redraw does not plot it again.
        """
        plot = self._bound("plot", arguments, options)
        page_figure = self._bound("plot", arguments, {**options, **marks})() if marks else kept
        return self._view(
            figure=plot() if page_figure is None else plot,
            page_figure=page_figure,
            table=lambda: None if (frame := resolved(data)) is None else as_table(frame),
            clips=clips,
            provenance=partial(self._ending_in, "plot", arguments, options),
        )

    def table(self, *arguments: Any, columns: Sequence[str] = (), **options: Any) -> View:
        """Of these `columns`, or of all. The other arguments are those of `to_frame`."""
        whole = self._bound("to_frame", arguments, options)
        frame = cache(lambda: whole()[list(columns)] if columns else whole())
        provenance = partial(self._ending_in, "to_frame", arguments, options, columns)
        return self._view(frame=frame, table=lambda: readable(frame()), provenance=provenance)

    def film(self, *arguments: Any, **options: Any) -> View:
        """The arguments are those of `watch`."""
        clips = [clip(self.title, self._bound("watch", arguments, options))]
        return self._view(clips=clips, provenance=partial(self._ending_in, "watch", arguments, options))

    def _with(self, **fields: Any) -> "ViewSource":
        changed = copy(self)  # `replace` would read every lazy field.
        vars(changed).update(fields)
        return changed

    def _view(self, **parts: Any) -> View:
        return View(title=self.title, headline=lambda: self.headline, **parts)

    def _bound(self, method: str, arguments: Sequence[Any], options: dict[str, Any]) -> Callable[[], Any]:
        values = [_value(argument) for argument in arguments]
        given = {name: _value(option) for name, option in options.items() if option is not None}
        return lambda: getattr(self.result, method)(*values, **given)

    def _ending_in(
        self, method: str, arguments: Sequence[Any], options: dict[str, Any], columns: Sequence[str] = ()
    ) -> Provenance:
        others = [value for value in (*arguments, *options.values()) if isinstance(value, ViewSource)]
        setup = dict.fromkeys(line for source in (self, *others) for line in source.setup)
        written = {name: _written(option) for name, option in options.items()}
        last = call(f"{self.name}.{method}", *map(_written, arguments), **written)
        picking = f"[{literal(list(columns))}]" if columns else ""
        return replace(self.provenance, python="\n".join(["import rollscope", "", *setup, last + picking]))


def clip(
    label: str, watch: Callable[[], InlinePlayer], point: Sequence[Any] = (), *, seeks: bool = False
) -> Clip:
    return Clip(label=label, tracks=lambda: watch().tracks, point=point, seeks=seeks)


def _value(argument: Any) -> Any:
    """An argument may be another source, as when one result is drawn against another."""
    return argument.result if isinstance(argument, ViewSource) else argument


def _written(argument: Any) -> Any:
    return Code(argument.name) if isinstance(argument, ViewSource) else argument


class Code(str):
    """An argument that is Python already, such as a variable's name."""


def call(function: str, *arguments: Any, **options: Any) -> Code:
    """Options that are None are left out. A long call has a line for each argument.

    >>> print(call("rollscope.roll_out", "it's", Code("mine"), episodes=5, env=None, steps=(1, 2.5)))
    rollscope.roll_out("it's", mine, episodes=5, steps=(1, 2.5))
    """
    parts = [literal(argument) for argument in arguments]
    parts += [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    whole = f"{function}({', '.join(parts)})"
    if len(whole) > _LINE or "\n" in whole:
        lines = "".join(indent(f"{part},\n", "    ") for part in parts)
        whole = f"{function}(\n{lines})"
    return Code(whole)


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = short_path(value)
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    return f'float("{value}")' if isinstance(value, float) and not np.isfinite(value) else repr(value)


def flags(**options: Any) -> list[str]:
    """Command-line words. What is None or False is left out, and a list repeats its flag.

    >>> flags(max_steps=5, pool=True, env=None, baseline="-x")
    ['--max-steps', '5', '--pool', '--baseline=-x']
    """
    words = []
    for name, given in options.items():
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return words
