"""The labels, colours and error bars that the charts of a seed comparison share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rollscope.formats.logs.names import spoken
from rollscope.formats.names import run_name
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.stats.intervals import Estimate
from rollscope.views.theme import chart_text, colours_for
from rollscope.wording import number_text

_LONGEST_LABEL = 32


def label(name: str) -> str:
    text = spoken(name)
    return chart_text(text if len(text) <= _LONGEST_LABEL else f"{text[:14]}…{text[15 - _LONGEST_LABEL :]}")


def series_colours(analysis: Analysis, names: Sequence[str]) -> dict[str, str]:
    """The panel's colours are settled first, so that they are the same in every chart."""
    colours = colours_for(analysis.panel.names)
    return colours | colours_for((name for name in names if name not in colours), colours.values())


def score_title(analysis: Analysis) -> str:
    normalise = analysis.options.normalise
    return "Score" if normalise == "none" else f"Score ({normalise} scale)"


def seed_label(run: ScoredRun) -> str:
    seed = run_name(run.log.path) if run.log.seed is None else f"seed {run.log.seed}"
    return f"<b>{label(run.name)}</b>, {chart_text(seed)}"


def estimate_label(found: Estimate) -> str:
    interval = "" if found.low is None else f" ({number_text(found.low)} to {number_text(found.high)})"
    return f"{number_text(found.value)}{interval}, n={found.n}"


def room_around(heights: Any) -> list[float] | None:
    """An axis range. The interval of two seeds is so wide that it would flatten everything else."""
    low, high = float(np.nanmin(heights)), float(np.nanmax(heights))
    return [low - 0.3 * (high - low), high + 0.3 * (high - low)] if high > low else None
