"""What composing levels gives back: cells of pairs, each with its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, Literal

from rollscope.envs.hierarchy.full_env import Camera
from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.formats.tables import to_csv
from rollscope.hierarchy.charts import CellScore, method_bars, sweep_heat_map
from rollscope.hierarchy.films import MOST_FILMS, can_film, pair_track, save_film
from rollscope.hierarchy.pairs import Pair
from rollscope.hierarchy.tracking import GOOD_ENOUGH
from rollscope.stats.paired import runs_are_ahead
from rollscope.views.choices import checked_place, chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Metric = Literal["success_rate", "mean_return"]


@dataclass(frozen=True, kw_only=True)
class Cell:
    """Means are over its pairs, which count alike."""

    low: str
    high: str
    task: str | None
    label: str | None
    """The method, in a comparison of transfer methods."""
    pairs: Sequence[Pair]
    _lineup_error: str | None

    @property
    def seeds(self) -> int:
        """How many pairs of runs the means are over."""
        return len(self._scored)

    @property
    def error(self) -> str | None:
        errors = [self._lineup_error, *(pair.error for pair in self.pairs)]
        return " ".join(dict.fromkeys(filter(None, errors))) or None

    @property
    def success_rate(self) -> float | None:
        return self._mean("success_rate")

    @property
    def mean_return(self) -> float | None:
        return self._mean("mean_return")

    @property
    def _scored(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair._scores.seeds and pair.error is None]

    def _values(self, metric: Metric) -> list[float]:
        return [getattr(pair, metric) for pair in self._scored]

    def _mean(self, metric: Metric) -> float | None:
        return fmean(self._values(metric)) if self._scored else None

    def _spread(self, metric: Metric) -> float | None:
        return stdev(self._values(metric)) if self.seeds > 1 else None

    def _text(self, metric: Metric) -> str:
        """The mean, and the lowest and highest of its pairs where they differ."""
        if (mean := self._mean(metric)) is None:
            return "failed" if self.error else "waiting"
        text = "{:.0%}".format if metric == "success_rate" else number_text
        low, high = text(min(self._values(metric))), text(max(self._values(metric)))
        return text(mean) if low == high else f"{text(mean)} ({low} to {high})"

    def _is_ahead(self, other: "Cell", comparisons: int) -> bool:
        ours, theirs = ([pair._scores.success_by_seed for pair in cell._scored] for cell in (self, other))
        return runs_are_ahead(ours, theirs, comparisons)

    def _row(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("label", "low", "high", "task", "success_rate")},
            "success_std": self._spread("success_rate"),
            "mean_return": self.mean_return,
            "return_std": self._spread("mean_return"),
            "seeds": self.seeds,
            "episodes": sum(len(pair._scores.seeds) for pair in self._scored),
            "error": self.error,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Displayed):
    """A cell is named by its place in `cells`, which is its row in `to_frame()`."""

    cells: Sequence[Cell]
    episodes: int
    """For each pair. All pairs share their start states and targets."""
    seed: int
    _arguments: Mapping[str, Any]
    """What it was asked for, as keyword arguments of `compose` or `compare_transfer`."""

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for cell in self.cells for pair in cell.pairs for note in pair.notes))

    def headline(self, cell: int | None = None) -> str:
        """One sentence on a cell: by default, a transfer to another body that works, or else the best."""
        chosen = self._cell(self._featured() if cell is None else cell)
        if not chosen._scored:
            return "This pair could not be run." if chosen.error else "No episode has finished yet."
        pair, rate = chosen._scored[0], f"{chosen.success_rate:.0%} of {chosen.task} episodes"
        if chosen.label is None:
            trained = f"trained on the {pair._high_body}" if pair._crosses_bodies else "of its own"
            return f"Under a high level {trained}, the {pair.body} succeeds in {rate}."
        start = next((other for other in self.cells if other.label == "Zero-shot" and other._scored), chosen)
        against = "" if start is chosen else f", against {start.success_rate:.0%} zero-shot"
        # Any of the methods might have been the one to come out on top.
        tried = len(self.cells) - 1
        if against and not (chosen._is_ahead(start, tried) or start._is_ahead(chosen, tried)):
            against += ", which is no clear difference"
        return f"{chosen.label}: the {pair.body} succeeds in {rate}{against}."

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cell. Spreads are the sample standard deviation over its pairs."""
        import pandas as pd

        return pd.DataFrame([cell._row() for cell in self.cells])

    def plot(self, view: Metric = "success_rate", *, marked: int | None = None) -> "Figure":
        """A heat map, or one row for each transfer method. `marked` is a cell to draw a frame around."""
        metrics: tuple[Metric, ...] = ("success_rate", "mean_return")
        return chosen_view(view, {metric: partial(self._figure, metric, marked) for metric in metrics})

    def watch(self, *cells: int, episode: int | None = None, camera: Camera = "top") -> InlinePlayer:
        """The first pair of up to four cells, from one seed: by default, the first one's median episode."""
        if len(cells) > MOST_TRACKS:
            raise UsageError(f"The player shows up to {MOST_TRACKS} cells, not {len(cells)}.")
        pairs = self._first_pairs(cells or [self._featured()])
        seed = pairs[0]._median_seed() if episode is None else episode
        return InlinePlayer([pair_track(pair, seed, camera=camera) for pair in pairs])

    def save_film(
        self,
        path: PathLike,
        *cells: int,
        episode: int | None = None,
        camera: Camera = "top",
        overwrite: bool = False,
    ) -> Path:
        """As `watch`, but a captioned grid of up to nine cells, as a GIF or an MP4. By default, the first."""
        scored = [place for place, cell in enumerate(self.cells) if cell._scored]
        return save_film(
            self._first_pairs(cells or scored[:MOST_FILMS]),
            path,
            seed=episode,
            camera=camera,
            overwrite=overwrite,
        )

    @property
    def _compares_methods(self) -> bool:
        return any(cell.label for cell in self.cells)

    def shown_notes(self) -> list[str]:
        return [*filter(None, (cell.error for cell in self.cells)), *self.notes]

    def _cell(self, place: int) -> Cell:
        return self.cells[checked_place("cell", place, len(self.cells))]

    def _first_pairs(self, places: Sequence[int]) -> list[Pair]:
        for cell in (cells := [self._cell(place) for place in places]):
            if not cell._scored:
                raise UsageError(f"{cell.low} under {cell.high} has no finished episode. Pick another cell.")
        return [cell._scored[0] for cell in cells]

    def _featured(self) -> int:
        """Among the cells whose body can be drawn with what is installed, if there are any."""
        scored = {place: cell for place, cell in enumerate(self.cells) if cell._scored}
        shown = {place: cell for place, cell in scored.items() if can_film(cell._scored[0])} or scored
        rates = {place: cell.success_rate or 0 for place, cell in shown.items()}
        crossing = (
            place for place, cell in shown.items() if cell.label is None and cell._scored[0]._crosses_bodies
        )
        best = max(rates, key=rates.__getitem__, default=0)
        return next((place for place in crossing if rates[place] >= GOOD_ENOUGH), best)

    def _sample_text(self, cell: Cell) -> str:
        pairs = counted(cell.seeds, "pair of runs", "pairs of runs")
        spread = "; brackets give the lowest and the highest pair" if cell.seeds > 1 else ""
        played = sorted({len(pair._scores.seeds) for pair in cell._scored}) or [0]
        episodes = counted(played[-1], "episode")
        sample = f"the same {episodes}" if len(played) == 1 else f"{played[0]:,} to {episodes}"
        return f"Mean return {cell._text('mean_return')}, over {pairs} on {sample}{spread}."

    def _csv(self) -> str:
        rows = [
            cell._row()
            | {"notes": " ".join(dict.fromkeys(note for pair in cell.pairs for note in pair.notes))}
            for cell in self.cells
        ]
        return to_csv(list(rows[0]), [list(row.values()) for row in rows])

    def _figure(self, metric: Metric, marked: int | None) -> "Figure":
        scores = [
            CellScore(
                row=cell.label or cell.low,
                column=cell.high,
                mean=cell._mean(metric),
                values=cell._values(metric),
                text=cell._text(metric),
                incomplete=cell.error is not None,
            )
            for cell in self.cells
        ]
        return (method_bars if self._compares_methods else sweep_heat_map)(
            scores, metric == "success_rate", marked
        )
