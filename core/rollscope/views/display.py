"""How results show themselves in a notebook, and the arguments that pick one of their views or parts."""

import html
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from rollscope.errors import RollscopeError, UsageError

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Displayed:
    """A result that a notebook shows as its headline, its notes and its chart, or else its table.

    It needs `headline()` and `to_frame()`. `plot()` and `notes` are used where they exist.
    """

    def headline(self) -> str:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def shown_notes(self) -> Iterable[str]:
        notes: Iterable[str] = getattr(self, "notes", ())
        return notes

    def shown_parts(self) -> list[Any]:
        """Figures and tables, shown beneath the headline."""
        try:
            return [self.plot()] if hasattr(self, "plot") else [self.to_frame()]
        except RollscopeError:
            return [self.to_frame()]

    def _ipython_display_(self) -> None:
        from IPython import get_ipython
        from IPython.display import display

        headline, notes = self.headline(), list(dict.fromkeys(self.shown_notes()))
        items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
        # The classes keep MathJax away from a name with dollar signs.
        markup = (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<p style="font-size: 1.15em; font-weight: 600">{html.escape(headline)}</p>'
            + (f'<ul style="opacity: 0.75">{items}</ul>' if items else "")
            + "</div>"
        )
        display({"text/html": markup, "text/plain": "\n".join([headline, *notes])}, raw=True)
        # In a terminal, Plotly would open a browser tab.
        if hasattr(get_ipython(), "kernel"):
            display(*self.shown_parts())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline()}>"


def chosen_view(view: object, views: Mapping[str, Callable[..., T]], *arguments: Any) -> T:
    """Call the function of this view, and no other."""
    if not isinstance(view, str) or view not in views:
        raise UsageError(f"There is no view {view!r}. Choose from: {', '.join(views)}.")
    return views[view](*arguments)


def checked_place(what: str, place: object, count: int) -> int:
    """The row, cell or step that a user named by its number."""
    if not isinstance(place, Integral) or not 0 <= int(place) < count:
        advice = f" Give 0 to {count - 1}." if count else ""
        raise UsageError(f"There is no {what} {place!r}.{advice}")
    return int(place)
