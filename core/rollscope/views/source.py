"""Views of one result. Each is made by the very call that its snippet shows, so the two cannot differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rollscope.views.inline import InlinePlayer
from rollscope.views.snippets import Code, call, literal
from rollscope.views.tables import as_table, readable
from rollscope.views.view import Clip, Provenance, View

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class ViewSource:
    result: Any
    """It has whichever of `headline`, `plot`, `to_frame` and `watch` its views need."""
    name: str
    """What the snippet calls it: a variable, or an expression such as `rollouts[2]`."""
    setup: Sequence[str]
    """The statements that make it, after `import rollscope`."""
    provenance: Provenance
    title: str = ""
    headline: str = ""

    def about(self, title: str, headline: str = "") -> "ViewSource":
        return replace(self, title=title, headline=headline)

    def verdict(self, *arguments: Any, **options: Any) -> View:
        sentence, provenance = self._call("headline", arguments, options)
        return View(title=self.title, headline=sentence, provenance=provenance)

    def chart(
        self, *arguments: Any, data: "pd.DataFrame | None" = None, clips: Sequence[Clip] = (), **options: Any
    ) -> View:
        """`data` is what the chart is drawn from. The other arguments are those of `plot`."""
        figure, provenance = self._call("plot", arguments, options)
        return View(
            title=self.title,
            headline=self.headline,
            figure=figure,
            table=None if data is None else as_table(data),
            clips=clips,
            provenance=provenance,
        )

    def table(self, *arguments: Any, columns: Sequence[str] = (), **options: Any) -> View:
        """Of these `columns`, or of all. The other arguments are those of `to_frame`."""
        frame, provenance = self._call("to_frame", arguments, options)
        if columns:
            frame = frame[list(columns)]
            provenance = replace(provenance, python=f"{provenance.python}[{literal(list(columns))}]")
        return View(title=self.title, headline=self.headline, table=readable(frame), provenance=provenance)

    def film(self, *arguments: Any, **options: Any) -> View:
        watch = self._bound("watch", arguments, options)
        provenance = self._ending_in("watch", arguments, options)
        return View(
            title=self.title, headline=self.headline, clips=[clip(self.title, watch)], provenance=provenance
        )

    def _call(self, method: str, arguments: Sequence[Any], options: dict[str, Any]) -> tuple[Any, Provenance]:
        return self._bound(method, arguments, options)(), self._ending_in(method, arguments, options)

    def _bound(self, method: str, arguments: Sequence[Any], options: dict[str, Any]) -> Callable[[], Any]:
        values = [_value(argument) for argument in arguments]
        given = {name: _value(option) for name, option in options.items() if option is not None}
        return lambda: getattr(self.result, method)(*values, **given)

    def _ending_in(self, method: str, arguments: Sequence[Any], options: dict[str, Any]) -> Provenance:
        others = [value for value in (*arguments, *options.values()) if isinstance(value, ViewSource)]
        setup = dict.fromkeys(line for source in (self, *others) for line in source.setup)
        written = {name: _written(option) for name, option in options.items()}
        last = call(f"{self.name}.{method}", *map(_written, arguments), **written)
        return replace(self.provenance, python="\n".join(["import rollscope", "", *setup, last]))


def clip(
    label: str, watch: Callable[[], InlinePlayer], point: Sequence[Any] = (), *, seeks: bool = False
) -> Clip:
    return Clip(label=label, tracks=lambda: watch().tracks, point=point, seeks=seeks)


def _value(argument: Any) -> Any:
    """An argument may be another source, as when one result is drawn against another."""
    return argument.result if isinstance(argument, ViewSource) else argument


def _written(argument: Any) -> Any:
    return Code(argument.name) if isinstance(argument, ViewSource) else argument
