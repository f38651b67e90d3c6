"""Views of one result. Each is made by the very call that its snippet shows, so the two cannot differ."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rollscope.views.inline import InlinePlayer
from rollscope.views.snippets import Code, call, literal
from rollscope.views.tables import as_table, readable
from rollscope.views.view import Clip, Later, Lazy, Provenance, View, resolved

if TYPE_CHECKING:
    import pandas as pd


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
        titled = copy(self)  # `replace` would read every lazy field.
        vars(titled).update(title=title, headline=headline)
        return titled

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
        **options: Any,
    ) -> View:
        """The other arguments are those of `plot`.

        Args:
            data: what the chart is drawn from.
            marks: more arguments of `plot`, with which a page rings what is playing.
        """
        plot = self._bound("plot", arguments, options)
        return View(
            title=self.title,
            headline=lambda: self.headline,
            figure=plot if marks else plot(),
            marked_figure=self._bound("plot", arguments, {**options, **marks})() if marks else None,
            table=lambda: None if (frame := resolved(data)) is None else as_table(frame),
            clips=clips,
            provenance=partial(self._ending_in, "plot", arguments, options),
        )

    def table(self, *arguments: Any, columns: Sequence[str] = (), **options: Any) -> View:
        """Of these `columns`, or of all. The other arguments are those of `to_frame`."""
        frame, picking = self._bound("to_frame", arguments, options)(), ""
        if columns:
            frame, picking = frame[list(columns)], f"[{literal(list(columns))}]"
        return View(
            title=self.title,
            headline=lambda: self.headline,
            frame=frame,
            table=partial(readable, frame),
            provenance=partial(self._ending_in, "to_frame", arguments, options, picking),
        )

    def film(self, *arguments: Any, **options: Any) -> View:
        """The arguments are those of `watch`."""
        return View(
            title=self.title,
            headline=lambda: self.headline,
            clips=[clip(self.title, self._bound("watch", arguments, options))],
            provenance=partial(self._ending_in, "watch", arguments, options),
        )

    def _bound(self, method: str, arguments: Sequence[Any], options: dict[str, Any]) -> Callable[[], Any]:
        values = [_value(argument) for argument in arguments]
        given = {name: _value(option) for name, option in options.items() if option is not None}
        return lambda: getattr(self.result, method)(*values, **given)

    def _ending_in(
        self, method: str, arguments: Sequence[Any], options: dict[str, Any], suffix: str = ""
    ) -> Provenance:
        others = [value for value in (*arguments, *options.values()) if isinstance(value, ViewSource)]
        setup = dict.fromkeys(line for source in (self, *others) for line in source.setup)
        written = {name: _written(option) for name, option in options.items()}
        last = call(f"{self.name}.{method}", *map(_written, arguments), **written)
        return replace(self.provenance, python="\n".join(["import rollscope", "", *setup, last + suffix]))


def clip(
    label: str, watch: Callable[[], InlinePlayer], point: Sequence[Any] = (), *, seeks: bool = False
) -> Clip:
    return Clip(label=label, tracks=lambda: watch().tracks, point=point, seeks=seeks)


def _value(argument: Any) -> Any:
    """An argument may be another source, as when one result is drawn against another."""
    return argument.result if isinstance(argument, ViewSource) else argument


def _written(argument: Any) -> Any:
    return Code(argument.name) if isinstance(argument, ViewSource) else argument
