"""The type of a printed figure: its fonts, and how much room a label takes. Lengths are in inches."""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from rollscope.report.options import FigureOptions

SMALLEST = 5.0
# Matplotlib brings both. STIX is the smaller at one size.
_FONTS = {"sans": (("DejaVu Sans",), 7.0), "serif": (("STIXGeneral", "DejaVu Sans"), 8.5)}
_BREAKS = re.compile(r"(?<=[ /_])|(?<=[a-z]-)(?=[A-Za-z]{3})")


@dataclass(frozen=True)
class Lettering:
    families: tuple[str, ...]
    size: float
    """In points."""
    missing: str
    """Letters that no installed font has."""

    @classmethod
    def of(cls, options: FigureOptions, text: str = "") -> Self:
        """With other installed fonts for the letters of `text` that the chosen one lacks."""
        families, size = _FONTS[options.font]
        lacking = {letter for letter in text if letter.isprintable()}.difference(*map(_letters, families))
        upright = {font.name for font in fontManager.ttflist if font.weight == 400 and font.style == "normal"}
        for family in sorted(upright) if lacking else ():
            if lacking & _letters(family) and "Last Resort" not in family:
                families, lacking = (*families, family), lacking - _letters(family)
        return cls(families, size, "".join(sorted(lacking)))

    @property
    def notes(self) -> list[str]:
        return [f"No installed font has {self.missing}. Install one, such as Noto Sans."] * bool(self.missing)

    @property
    def settings(self) -> dict[str, Any]:
        """Matplotlib's. Publishers refuse its usual Type 3 fonts, and a name with $ in it is no formula."""
        return {
            "font.family": list(self.families),
            "font.size": self.size,
            "axes.titlesize": self.size,
            "figure.titlesize": self.size + 1,
            "text.parse_math": False,
            "pdf.fonttype": 42,
            "savefig.dpi": 400,
        }

    def width(self, text: str) -> float:
        lines = text.split("\n")
        return max(sum(_advance(self.families, one) for one in line) for line in lines) * self.size / 72

    def height(self, texts: Iterable[str]) -> float:
        """Of the tallest."""
        return max((text.count("\n") + 1 for text in texts if text), default=0) * 1.25 * self.size / 72

    def wrapped(self, text: str, room: float) -> str:
        """A word that is wider than the room stays whole."""
        lines = []
        for given in text.split("\n"):
            lines.append("")
            for word in _BREAKS.split(given):
                if lines[-1] and self.width((lines[-1] + word).rstrip()) > room:
                    lines.append("")
                lines[-1] += word
        return "\n".join(line.strip() for line in lines)


def plain_text(label: Any) -> str:
    """A Plotly label, or a title that holds one, without its markup.

    >>> plain_text({"text": "<b>a &lt; b</b><br>&#36;5"})
    'a < b\\n$5'
    """
    text = label.get("text") if isinstance(label, dict) else label
    lines = re.sub(r"<br ?/?>", "\n", "" if text is None else str(text))
    return html.unescape(re.sub(r"</?(b|i|span|sub|sup)\b[^>]*>", "", lines))


def _font(family: str) -> Any:
    return get_font(findfont(FontProperties(family=[family])))


@cache
def _letters(family: str) -> frozenset[str]:
    with suppress(OSError, RuntimeError):
        return frozenset(map(chr, _font(family).get_charmap()))
    return frozenset()


@lru_cache(maxsize=4096)
def _advance(families: tuple[str, ...], letter: str) -> float:
    """As a share of the type's size."""
    for family in (family for family in families if letter in _letters(family)):
        (font := _font(family)).set_size(100, 72)
        return float(font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100)
    return 1.0
