"""What composing levels gives back: a sweep of cells, each with pairs of runs and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, Literal, Self

from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.formats.tables import to_csv
from rollscope.hierarchy.charts import CellScore, method_bars, subgoal_arrows, sweep_heat_map
from rollscope.hierarchy.films import pair_track, save_film
from rollscope.hierarchy.options import MOST_FILMS, Camera, Metric
from rollscope.hierarchy.own.fault import Swap, find_fault
from rollscope.hierarchy.scores import (
    GOOD_ENOUGH,
    Culprit,
    PlannedCell,
    PlannedPair,
    Scores,
    find_culprit,
    verdict,
)
from rollscope.stats.paired import gap_between, runs_are_ahead
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_DIRECT = "with the env's own goal as the subgoal"
_SETTINGS = {
    "k": "Steps per subgoal, k",
    "delta_max": "Subgoal range",
    "epsilon_low": "Tolerance",
    "low_input": "The low level takes",
    "high_input": "The high level takes",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Pair(Displayed, PlannedPair):
    """One low-level run under one high-level run: its scores, and which level holds it back."""

    scores: Scores
    ideal_scores: Scores
    direct_scores: Scores
    _swaps: Sequence[Swap]

    @classmethod
    def from_plan(
        cls, plan: PlannedPair, by_rollout: Mapping[str, Scores], others: Sequence[PlannedPair]
    ) -> Self:
        def scores(rollout: str | None) -> Scores:
            return by_rollout.get(str(rollout), Scores())

        real, ideal, direct = map(scores, (plan.rollout, plan.ideal, plan.direct))
        swaps = [Swap("low", "with the ideal low level", ideal), Swap("high", _DIRECT, direct)]
        for other in others if plan.env else ():
            if other.high == plan.high and other.low != plan.low:
                swaps.append(Swap("low", f"with {other.low} as the low level", scores(other.rollout)))
            elif other.low == plan.low and other.high != plan.high and other.k == plan.k:
                swaps.append(Swap("high", f"under {other.high}", scores(other.rollout)))
        planned = replace(plan, error=plan.error or real.error or (ideal.error if plan.env else None))
        return cls(**vars(planned), scores=real, ideal_scores=ideal, direct_scores=direct, _swaps=swaps)

    @property
    def success_rate(self) -> float | None:
        return self.scores.success_rate

    @property
    def mean_return(self) -> float | None:
        return self.scores.mean_return

    @property
    def culprit(self) -> Culprit | None:
        """Which level holds the pair back. None without `diagnose`, or with too few episodes."""
        real, ideal = self.success_rate, self.ideal_scores.success_rate
        if not self.scores.is_measured:
            return None
        if real is None or ideal is None:
            return find_fault(self.scores, self._swaps)[0] if self.env else None
        found = find_culprit(real, ideal)
        gain = gap_between(self.ideal_scores.success_by_seed, self.scores.success_by_seed)
        return None if found in ("low", "both") and not gain.is_clear else found

    def headline(self) -> str:
        """After `diagnose`, it names the level that is at fault."""
        real, ideal = self.success_rate, self.ideal_scores.success_rate
        if not self.scores.seeds:
            return f"{self.name} has finished no episode. {self.error or ''}".strip()
        if real is not None and ideal is not None and self.scores.is_measured:
            return verdict(self.culprit, real, ideal, None if self.env else self.scores.tracking)
        if self.env and self.scores.is_measured:
            return find_fault(self.scores, self._swaps)[1]
        did = (
            f"returns {number_text(self.mean_return)} over" if real is None else f"succeeds in {real:.0%} of"
        )
        return f"{self.name} {did} {counted(len(self.scores.seeds), 'episode')}."

    def to_frame(self, view: Literal["episodes", "tracking", "settings"] = "episodes") -> "pd.DataFrame":
        """Its episodes, how well its body followed the subgoals, or its settings and their sources."""
        import pandas as pd

        scores = self.scores
        views: dict[str, Any] = {
            "episodes": lambda: {"seed": scores.seeds, "return": scores.returns, "success": scores.outcomes},
            "tracking": self.tracking_rows,
            "settings": lambda: [
                {
                    "setting": _SETTINGS.get(one.name, one.name.replace("_", " ").capitalize()),
                    "value": str(one.value),
                    "from": one.source,
                }
                for one in self.settings
            ],
        }
        return pd.DataFrame(chosen_view(view, views))

    def plot(self) -> "Figure":
        """The high level's subgoals as arrows over the map."""
        if self.ideal_scores.field is None:
            fix = "Watch it instead." if self.env else "Compose it with diagnose=True."
            raise UsageError(f"{self.name} has no field of subgoals. {fix}")
        return subgoal_arrows(self.ideal_scores.field)

    def watch(
        self, episode: int | None = None, *, camera: Camera = "top", ideal: bool = False
    ) -> InlinePlayer:
        """An episode by its seed, by default the median one.

        Args:
            camera: `top`, which needs no GL, or `3d` for MuJoCo bodies.
            ideal: show the same high level over an ideal low level. It needs `diagnose`.
        """
        scores = self.ideal_scores if ideal else self.scores
        return InlinePlayer([pair_track(self, scores, self.seed_of(episode), camera, ideal=ideal)])

    def save_film(
        self, path: PathLike, episode: int | None = None, *, camera: Camera = "top", overwrite: bool = False
    ) -> Path:
        """A captioned GIF or MP4 in real time. In a folder, it writes a GIF named for both levels."""
        return save_film([self], path, self.seed_of(episode), camera, overwrite=overwrite)

    def seed_of(self, episode: int | None) -> int:
        """An episode is named by its seed. With none, it is the one with the median return."""
        if episode is not None:
            return episode
        if not (ranked := sorted(zip(self.scores.returns, self.scores.seeds, strict=True))):
            raise UsageError(self.headline())
        return ranked[(len(ranked) - 1) // 2][1]

    def tracking_rows(self) -> list[dict[str, str]]:
        rows: list[tuple[str, str, str]] = []
        if shares := self.scores.skills:
            most = max(range(len(shares)), key=shares.__getitem__)
            rows.append(("Skills used", str(sum(map(bool, shares))), f"of {len(shares)}"))
            rows.append(("Most used", f"Skill {most}", f"{shares[most]:.0%} of steps"))
        elif (found := self.scores.tracking) is None:
            return []
        else:
            if found.reached is not None or not self.env:
                reached = "undefined" if found.reached is None else f"{found.reached:.0%}"
                rows.append(("Subgoals reached", reached, f"of {found.subgoals:,}"))
            rows.append(("Tracking error", number_text(found.error), f"left of {number_text(found.asked)}"))
            if found.falls or not self.env:
                falls = "Ended as failures" if self.env else "Falls"
                rows.append((falls, str(found.falls), f"in {counted(found.episodes, 'episode')}"))
        if (alone := self.direct_scores).seeds:
            rate = (
                number_text(alone.mean_return) if alone.success_rate is None else f"{alone.success_rate:.0%}"
            )
            rows.append(("Low level alone", rate, "sent to the env's goal"))
        if (ideal := self.ideal_scores.mean_return) is not None:
            rows.append(("Ideal return", number_text(ideal), f"real: {number_text(self.mean_return)}"))
        return [dict(zip(("measure", "value", "context"), row, strict=True)) for row in rows]


@dataclass(frozen=True)
class Cell:
    """Means are over its pairs, which count alike."""

    low: str
    high: str
    task: str | None
    label: str | None
    """The method, in a comparison of transfer methods."""
    pairs: Sequence[Pair]
    _lineup_error: str | None

    @classmethod
    def from_plan(
        cls, plan: PlannedCell, by_rollout: Mapping[str, Scores], others: Sequence[PlannedPair] = ()
    ) -> Self:
        """`others` are all the sweep's pairs."""
        pairs = [Pair.from_plan(pair, by_rollout, others) for pair in plan.pairs]
        return cls(plan.low, plan.high, plan.task, plan.label, pairs, plan.error)

    @property
    def seeds(self) -> int:
        """How many pairs of runs the means are over."""
        return len(self.scored)

    @property
    def error(self) -> str | None:
        errors = [self._lineup_error, *(pair.error for pair in self.pairs)]
        return " ".join(dict.fromkeys(filter(None, errors))) or None

    @property
    def success_rate(self) -> float | None:
        return self.mean_of("success_rate")

    @property
    def mean_return(self) -> float | None:
        return self.mean_of("mean_return")

    @property
    def scored(self) -> list[Pair]:
        """The pairs that have finished an episode and have no error."""
        return [pair for pair in self.pairs if pair.scores.seeds and pair.error is None]

    def pair_values(self, metric: Metric) -> list[float]:
        return [value for pair in self.scored if (value := getattr(pair, metric)) is not None]

    def mean_of(self, metric: Metric) -> float | None:
        return fmean(values) if (values := self.pair_values(metric)) else None

    def _spread(self, metric: Metric) -> float | None:
        return stdev(values) if len(values := self.pair_values(metric)) > 1 else None

    def score_text(self, metric: Metric) -> str:
        """The mean, and the lowest and highest of its pairs where they differ."""
        if (mean := self.mean_of(metric)) is None:
            return "undefined" if self.scored else "failed" if self.error else "waiting"
        text = "{:.0%}".format if metric == "success_rate" else number_text
        low, high = text(min(self.pair_values(metric))), text(max(self.pair_values(metric)))
        return text(mean) if low == high else f"{text(mean)} ({low} to {high})"

    def is_ahead(self, other: "Cell", comparisons: int) -> bool:
        ours, theirs = ([pair.scores.success_by_seed for pair in cell.scored] for cell in (self, other))
        return runs_are_ahead(ours, theirs, comparisons)

    def table_row(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("label", "low", "high", "task", "success_rate")},
            "success_std": self._spread("success_rate"),
            "mean_return": self.mean_return,
            "return_std": self._spread("mean_return"),
            "seeds": self.seeds,
            "episodes": sum(len(pair.scores.seeds) for pair in self.scored),
            "error": self.error,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Displayed):
    """A cell is named by its place in `cells`, which is its row in `to_frame()`."""

    cells: Sequence[Cell]
    episodes: int
    """For each pair. All pairs share their start states and targets."""
    seed: int
    arguments: Mapping[str, Any]
    """What it was asked for, as keyword arguments of `compose` or `compare_transfer`."""

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for cell in self.cells for pair in cell.pairs for note in pair.notes))

    def headline(self, cell: int | None = None) -> str:
        """One sentence on a cell: by default, a transfer to another body that works, or else the best."""
        chosen = self._cell(self.featured() if cell is None else cell)
        if not chosen.scored:
            return "This pair could not be run." if chosen.error else "No episode has finished yet."
        if chosen.success_rate is None:
            mean = number_text(chosen.mean_return)
            return f"{chosen.low} under {chosen.high} returns {mean} in {chosen.task}."
        pair, rate = chosen.scored[0], f"{chosen.success_rate:.0%} of {chosen.task} episodes"
        if pair.env is not None:
            return f"{chosen.low} under {chosen.high} succeeds in {rate}."
        if chosen.label is None:
            trained = f"trained on the {pair.high_body}" if pair.crosses_bodies else "of its own"
            return f"Under a high level {trained}, the {pair.body} succeeds in {rate}."
        start = next((other for other in self.cells if other.label == "Zero-shot" and other.scored), chosen)
        against = "" if start is chosen else f", against {start.success_rate:.0%} zero-shot"
        # Any of the methods might have been the one to come out on top.
        tried = len(self.cells) - 1
        if against and not (chosen.is_ahead(start, tried) or start.is_ahead(chosen, tried)):
            against += ", which is no clear difference"
        return f"{chosen.label}: the {pair.body} succeeds in {rate}{against}."

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cell. Spreads are the sample standard deviation over its pairs."""
        import pandas as pd

        return pd.DataFrame([cell.table_row() for cell in self.cells])

    def plot(self, view: Metric = "success_rate", *, marked: int | None = None) -> "Figure":
        """A heat map, or one row for each transfer method. `marked` is a cell to draw a frame around.

        In an env that flags no success, it shows the mean return.
        """
        metrics: tuple[Metric, ...] = ("success_rate", "mean_return")
        figures = {str(metric): partial(self._figure, metric, marked) for metric in metrics}
        return chosen_view(self.metric if view == "success_rate" else view, figures)

    def watch(self, *cells: int, episode: int | None = None, camera: Camera = "top") -> InlinePlayer:
        """The first pair of up to four cells, from one seed: by default, the first one's median episode."""
        if len(cells) > MOST_TRACKS:
            raise UsageError(f"The player shows up to {MOST_TRACKS} cells, not {len(cells)}.")
        pairs = self._first_pairs(cells or [self.featured()])
        seed = pairs[0].seed_of(episode)
        return InlinePlayer([pair_track(pair, pair.scores, seed, camera) for pair in pairs])

    def save_film(
        self,
        path: PathLike,
        *cells: int,
        episode: int | None = None,
        camera: Camera = "top",
        overwrite: bool = False,
    ) -> Path:
        """As `watch`, but a captioned grid of up to nine cells, as a GIF or an MP4. By default, the first."""
        scored = [place for place, cell in enumerate(self.cells) if cell.scored]
        pairs = self._first_pairs(cells or scored[:MOST_FILMS] or [0])
        return save_film(pairs, path, pairs[0].seed_of(episode), camera, overwrite=overwrite)

    @property
    def metric(self) -> Metric:
        """The one to lead with: success, unless the env flags none."""
        is_unflagged = any(cell.scored and cell.success_rate is None for cell in self.cells)
        return "mean_return" if is_unflagged else "success_rate"

    @property
    def compares_methods(self) -> bool:
        return any(cell.label for cell in self.cells)

    def shown_notes(self) -> list[str]:
        return [*filter(None, (cell.error for cell in self.cells)), *self.notes]

    def _cell(self, place: int) -> Cell:
        return self.cells[checked_place("cell", place, len(self.cells))]

    def _first_pairs(self, places: Sequence[int]) -> list[Pair]:
        for cell in (cells := [self._cell(place) for place in places]):
            if not cell.scored:
                raise UsageError(f"{cell.low} under {cell.high} has no finished episode. Pick another cell.")
        return [cell.scored[0] for cell in cells]

    def featured(self) -> int:
        """The cell to show first: a transfer that works, or else the best. It can be filmed, if any can."""
        scored = {place: cell for place, cell in enumerate(self.cells) if cell.scored}
        shown = {place: cell for place, cell in scored.items() if cell.scored[0].can_film} or scored
        rates = {place: cell.mean_of(self.metric) or 0 for place, cell in shown.items()}
        firsts = {place: cell.scored[0] for place, cell in shown.items() if cell.label is None}
        crossing = (place for place, pair in firsts.items() if pair.crosses_bodies)
        best = max(rates, key=rates.__getitem__, default=0)
        return next((place for place in crossing if rates[place] >= GOOD_ENOUGH), best)

    def sample_text(self, cell: Cell) -> str:
        pairs = counted(cell.seeds, "pair of runs", "pairs of runs")
        spread = "; brackets give the lowest and the highest pair" if cell.seeds > 1 else ""
        played = sorted({len(pair.scores.seeds) for pair in cell.scored}) or [0]
        episodes = counted(played[-1], "episode")
        sample = f"the same {episodes}" if len(played) == 1 else f"{played[0]:,} to {episodes}"
        return f"Mean return {cell.score_text('mean_return')}, over {pairs} on {sample}{spread}."

    def csv_text(self) -> str:
        rows = [
            cell.table_row()
            | {"notes": " ".join(dict.fromkeys(note for pair in cell.pairs for note in pair.notes))}
            for cell in self.cells
        ]
        return to_csv(list(rows[0]), [list(row.values()) for row in rows])

    def _figure(self, metric: Metric, marked: int | None) -> "Figure":
        scores = [
            CellScore(
                row=cell.label or cell.low,
                column=cell.high,
                mean=cell.mean_of(metric),
                values=cell.pair_values(metric),
                text=cell.score_text(metric),
                incomplete=cell.error is not None,
            )
            for cell in self.cells
        ]
        chart = method_bars if self.compares_methods else sweep_heat_map
        return chart(scores, metric == "success_rate", marked)
