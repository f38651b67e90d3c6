"""What composing levels gives back: cells of pairs, each with its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import UsageError
from rollscope.figures.numbers import counted, number_text
from rollscope.hierarchy.tracking import GOOD_ENOUGH, Culprit, Tracking, find_culprit, verdict

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Metric = Literal["success_rate", "mean_return"]
COLUMNS = (
    "label",
    "low",
    "high",
    "task",
    "success_rate",
    "success_std",
    "mean_return",
    "return_std",
    "seeds",
    "episodes",
    "error",
)


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One rollout's finished episodes, in seed order."""

    seeds: Sequence[int] = ()
    returns: Sequence[float] = ()
    successes: Sequence[bool] = ()

    @property
    def success_rate(self) -> float | None:
        return fmean(self.successes) if self.successes else None

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None


@dataclass(frozen=True, kw_only=True)
class Pair:
    """One low-level run under one high-level run. A flat policy is a `high` with no `low`."""

    low: str | None
    high: str
    low_seed: int | None
    high_seed: int | None
    body: str | None = None
    high_body: str | None = None
    """The body that the high level was trained on."""
    rollout: str | None = None
    """The id of its rollout, for `find_rollout`."""
    ideal: str | None = None
    """The id of the same high level's rollout over an ideal low level."""
    settings: Sequence[Mapping[str, Any]] = ()
    """`name`, `value` and `source` of `k`, the subgoal range and the env."""
    notes: Sequence[str] = ()
    error: str | None = None
    scores: Scores = field(default_factory=Scores)
    ideal_scores: Scores = field(default_factory=Scores)
    tracking: Tracking | None = None
    subgoal_field: Mapping[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.high if self.low is None else f"{self.low} + {self.high}"

    @property
    def crosses_bodies(self) -> bool:
        return self.body != self.high_body

    @property
    def culprit(self) -> Culprit | None:
        """Which level holds the pair back. None unless the sweep was run with `diagnose`."""
        real, ideal = self.scores.success_rate, self.ideal_scores.success_rate
        return None if real is None or ideal is None or self.tracking is None else find_culprit(real, ideal)

    @property
    def verdict(self) -> str | None:
        real, ideal = self.scores.success_rate, self.ideal_scores.success_rate
        return (
            None
            if real is None or ideal is None or self.tracking is None
            else verdict(real, ideal, self.tracking)
        )

    def median_seed(self) -> int:
        ranked = sorted(zip(self.scores.returns, self.scores.seeds, strict=True))
        return ranked[(len(ranked) - 1) // 2][1]

    def plot_subgoals(self) -> "Figure":
        """The high level's subgoals as arrows over the map."""
        from rollscope.figures.hierarchy import subgoal_arrows

        if self.subgoal_field is None:
            raise UsageError(f"{self.name} has no field of subgoals. Compose it with diagnose=True.")
        return subgoal_arrows(self.subgoal_field)


@dataclass(frozen=True, kw_only=True)
class Cell:
    """Means are over its pairs, which count alike; spreads are their sample standard deviation."""

    low: str
    high: str
    task: str | None
    label: str | None
    """The method, in a comparison of transfer methods."""
    pairs: Sequence[Pair]
    lineup_error: str | None

    @property
    def scored(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.scores.seeds and pair.error is None]

    @property
    def seeds(self) -> int:
        """How many pairs of runs the means are over."""
        return len(self.scored)

    @property
    def episodes(self) -> int:
        return sum(len(pair.scores.seeds) for pair in self.scored)

    @property
    def error(self) -> str | None:
        errors = [self.lineup_error, *(pair.error for pair in self.pairs)]
        return " ".join(dict.fromkeys(filter(None, errors))) or None

    @property
    def success_rate(self) -> float | None:
        return self.mean("success_rate")

    @property
    def mean_return(self) -> float | None:
        return self.mean("mean_return")

    def values(self, metric: Metric) -> list[float]:
        return [getattr(pair.scores, metric) for pair in self.scored]

    def mean(self, metric: Metric) -> float | None:
        return fmean(self.values(metric)) if self.scored else None

    def spread(self, metric: Metric) -> float | None:
        return stdev(self.values(metric)) if self.seeds > 1 else None

    def text(self, metric: Metric) -> str:
        mean, spread = self.mean(metric), self.spread(metric)
        if mean is None:
            return "failed" if self.error else "waiting"
        if metric == "success_rate":
            return f"{mean:.0%}" + ("" if spread is None else f" ± {100 * spread:.0f}")
        return number_text(mean) + ("" if spread is None else f" ± {number_text(spread)}")

    def row(self) -> dict[str, Any]:
        spreads = {"success_std": self.spread("success_rate"), "return_std": self.spread("mean_return")}
        return {name: spreads[name] if name in spreads else getattr(self, name) for name in COLUMNS}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    cells: Sequence[Cell]
    episodes: int
    """For each pair. All pairs share their start states and targets."""
    seed: int

    @property
    def compares_methods(self) -> bool:
        return any(cell.label for cell in self.cells)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for cell in self.cells for pair in cell.pairs for note in pair.notes))

    def featured(self) -> Cell | None:
        """The cell to lead with: the first transfer to another body that works, or else the best cell."""
        scored = [cell for cell in self.cells if cell.scored]
        best = max(scored, key=lambda cell: cell.success_rate or 0, default=None)
        crossing = (cell for cell in scored if cell.label is None and cell.scored[0].crosses_bodies)
        return next((cell for cell in crossing if (cell.success_rate or 0) >= GOOD_ENOUGH), best)

    def headline(self, cell: Cell | None = None) -> str:
        """One sentence on a cell, by default the featured one."""
        cell = cell or self.featured()
        if cell is None or not cell.scored:
            return "This pair could not be run." if cell and cell.error else "No episode has finished yet."
        pair, rate = cell.scored[0], f"{cell.success_rate:.0%} of {cell.task} episodes"
        if cell.label is None:
            trained = f"trained on the {pair.high_body}" if pair.crosses_bodies else "of its own"
            return f"Under a high level {trained}, the {pair.body} succeeds in {rate}."
        start = next((other for other in self.cells if other.label == "Zero-shot" and other.scored), cell)
        against = "" if start is cell else f", against {start.success_rate:.0%} zero-shot"
        return f"{cell.label}: the {pair.body} succeeds in {rate}{against}."

    def sample_text(self, cell: Cell) -> str:
        pairs = counted(cell.seeds, "pair of runs", "pairs of runs")
        spread = "; ± is their standard deviation" if cell.seeds > 1 else ""
        episodes = counted(self.episodes, "episode")
        return f"Mean return {cell.text('mean_return')}, over {pairs} on the same {episodes}{spread}."

    def to_csv(self) -> str:
        from rollscope.formats.tables import to_csv

        notes = [
            " ".join(dict.fromkeys(note for pair in cell.pairs for note in pair.notes)) for cell in self.cells
        ]
        rows = [[*cell.row().values(), note] for cell, note in zip(self.cells, notes, strict=True)]
        return to_csv([*COLUMNS, "notes"], rows)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([cell.row() for cell in self.cells])

    def plot(self, metric: Metric = "success_rate", marked: int | None = None) -> "Figure":
        """A heat map, or one row for each transfer method. A point's customdata is its cell's index."""
        from rollscope.figures.hierarchy import CellScore, method_bars, sweep_heat_map

        scores = [
            CellScore(
                row=cell.label or cell.low,
                column=cell.high,
                mean=cell.mean(metric),
                values=cell.values(metric),
                text=cell.text(metric),
                incomplete=cell.error is not None,
            )
            for cell in self.cells
        ]
        return (method_bars if self.compares_methods else sweep_heat_map)(
            scores, metric == "success_rate", marked
        )
