"""How results show themselves in a notebook."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rollscope.errors import RollscopeError

if TYPE_CHECKING:
    import pandas as pd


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
