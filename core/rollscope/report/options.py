"""The options of reports and of figures for a paper."""

from dataclasses import dataclass
from typing import Literal

from rollscope.options import Options, option

WIDTHS = {"column": 3.25, "text": 5.5, "page": 6.75}
"""In inches: a column of ICML or CVPR, the text of NeurIPS or ICLR, and both columns of ICML."""
FigureFormat = Literal["pdf", "svg", "png"]


@dataclass(frozen=True, kw_only=True)
class SizeOptions(Options):
    max_mb: float | None = option(
        20.0,
        "films are compressed until an HTML or PowerPoint file is this small; none leaves them as they are",
        exclusive=(0,),
        metavar="MB",
    )

    @property
    def most_bytes(self) -> int | None:
        return None if self.max_mb is None else int(self.max_mb * 1e6)


@dataclass(frozen=True, kw_only=True)
class FigureOptions(Options):
    width: Literal["column", "text", "page"] | float = option(
        "column",
        "column (3.25 inches), text (5.5), page (6.75), or inches",
        low=1.5,
        high=20,
        metavar="WIDTH",
    )
    height: float | None = option(
        None, "a chart's height in inches", low=1, high=20, usual="what it needs", metavar="INCHES"
    )
    font: Literal["sans", "serif"] = option("sans", "DejaVu Sans, or STIX, which goes with Times")
    steps: tuple[int, ...] = option(
        (), "the steps that a film strip shows", usual="evenly spaced from first to last"
    )

    @property
    def inches(self) -> float:
        return WIDTHS[self.width] if isinstance(self.width, str) else float(self.width)
