"""What `stress` gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

from rollscope.errors import UsageError
from rollscope.options import with_options
from rollscope.robustness.charts import Marked, heat_map, score_curves
from rollscope.robustness.options import BreakOptions, Value, value_text, vary_text
from rollscope.robustness.request import Axis, StressRequest
from rollscope.robustness.sweep import Cell, Sweep
from rollscope.rollouts.api import RolloutKind, rollouts_of
from rollscope.rollouts.options import MetricOptions
from rollscope.rollouts.proof import merged_notes
from rollscope.rollouts.results import Metric, Pick, Rollout, Rollouts
from rollscope.views.display import Displayed, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

__all__ = ["Cell", "Stress", "Sweep"]

SIDE_JOB = RolloutKind("episode", rollouts_of)
"""Episodes that a stress test needs now, and that no page lists."""
_MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class Stress(Displayed):
    """Policies under variations, all from the same seeds. Index it by a policy's place or name."""

    id: str
    """For `find_stress`."""
    request: StressRequest
    rollouts: Mapping[str, Rollout]
    scoring: MetricOptions = field(default_factory=MetricOptions)
    breaking: BreakOptions = field(default_factory=BreakOptions)
    picked_by: str = ""
    """For a part of a test, the Python that picks it from the whole."""

    @cached_property
    def sweeps(self) -> list[Sweep]:
        """One for each policy."""
        return [Sweep.of(plan, self.rollouts, self.breaking) for plan in self.request.plans]

    def __getitem__(self, policy: int | str) -> Sweep:
        wanted = Rollouts(tuple(sweep.nominal for sweep in self.sweeps))[policy]
        return next(sweep for sweep in self.sweeps if sweep.nominal is wanted)

    @property
    def cells(self) -> list[Cell]:
        return [cell for sweep in self.sweeps for cell in sweep.cells]

    @property
    def axes(self) -> list[Axis]:
        return list({axis.name: axis for plan in reversed(self.request.plans) for axis in plan.axes}.values())

    @property
    def metric(self) -> Metric:
        return self.sweeps[0].nominal.metric

    @property
    def failed(self) -> bool:
        return any(sweep.error or any(cell.rollout.error for cell in sweep.cells) for sweep in self.sweeps)

    @property
    def rule(self) -> str:
        """What counts as broken, as a sentence."""
        label, threshold = self.metric.label, self.breaking.threshold
        if threshold is not None:
            return f"Broken means a mean {label} worse than {self.metric.text(threshold)}, beyond noise."
        return (
            f"Broken means losing over {100 * self.breaking.drop:g}% of the policy's lead in {label} over "
            "random actions, beyond noise."
        )

    @property
    def notes(self) -> list[str]:
        """The rule, each name's units, and every caveat."""
        units = [axis.description for plan in self.request.plans for axis in plan.axes]
        own = merged_notes(
            [(sweep.name, list(dict.fromkeys(sweep.notes(self.breaking)))) for sweep in self.sweeps]
        )
        return [self.rule, *own, *dict.fromkeys(units)]

    @with_options
    def judged(self, *, scoring: MetricOptions, breaking: BreakOptions) -> Self:
        """The same episodes, with another metric or another line."""
        if callable(scoring.metric) or ":" in scoring.metric:  # A function reads the steps.
            _run_absent(self.rollouts.values())
        scored = Rollouts(tuple(self.rollouts.values())).scored_by(scoring.metric, scoring.lower_is_better)
        # A flag that the env reports in one cell is false, not unknown, in a cell that never raises it.
        known = {one.env: one.metric for one in scored if one.metric.if_absent is not None}
        rollouts = {one.id: one.with_metric(known.get(one.env, one.metric)) for one in scored}
        return replace(self, rollouts=rollouts, scoring=scoring, breaking=breaking)

    def by_env(self) -> dict[str, Self]:
        """The policies that were tested, in groups whose scores can be compared."""
        groups: dict[Any, list[Sweep]] = {}
        for sweep in self.sweeps:
            if not sweep.error:
                groups.setdefault(sweep.nominal.conditions, []).append(sweep)
        if [*groups.values()] == [self.sweeps]:
            return {str(self.sweeps[0].nominal.env): self}
        return {
            (name := key.name_among(list(groups))): replace(
                self,
                request=replace(self.request, plans=tuple(one.plan for one in own)),
                picked_by=f".by_env()[{name!r}]",
            )
            for key, own in groups.items()
        }

    def headline(self, name: str | None = None) -> str:
        """One sentence for each env: about every variation, or about the one of this name."""
        sentences = []
        for env, group in self.by_env().items():
            axes, sweeps = group.named_axes(name), group.sweeps
            findings = [sweep.finding(axes, in_full=len(sweeps) == 1) for sweep in sweeps]
            # Each has a line of its own, and a weak policy has little to lose. So their scores are given too.
            names = [sweep.name if len(sweeps) == 1 else sweep.name_and_score for sweep in sweeps]
            said = "; ".join(map("{} {}".format, names, findings))
            if len(sweeps) > _MOST_NAMED:
                count = sum(finding.startswith("breaks") for finding in findings)
                under = (
                    axes[0].name if len(axes) == 1 else f"at least one of {counted(len(axes), 'variation')}"
                )
                said = (
                    f"{count} of {len(sweeps)} policies {'is' if count == 1 else 'are'} shown to break "
                    f"under {under}"
                )
            sentences.append(f"On {env}, {said}.")
        return " ".join(sentences) or "No policy could be tested."

    def named_axes(self, name: str | None) -> list[Axis]:
        if not (axes := [axis for axis in self.axes if name in (None, axis.name)]):
            raise UsageError(
                f"{name!r} was not varied. Choose from: {', '.join(axis.name for axis in self.axes)}."
            )
        return axes

    def to_frame(
        self, view: Literal["cells", "episodes", "breaking_points", "summary"] = "cells"
    ) -> "pd.DataFrame":
        """`summary` has the breaking points in words."""
        import pandas as pd

        def of_each(rows: Callable[[Sweep], list[dict[str, Any]]]) -> Callable[[], list[dict[str, Any]]]:
            return lambda: [row for sweep in self.sweeps for row in rows(sweep)]

        views = {
            "cells": of_each(_cell_rows),
            "episodes": of_each(_episode_rows),
            "breaking_points": of_each(_point_rows),
        }
        return pd.DataFrame(chosen_view(view, {**views, "summary": lambda: _summary_rows(self.sweeps)}))

    def plot(self, view: str = "curves", policy: int | str = 0, *, marked: Marked = ()) -> "Figure":
        """Score against each variation.

        Args:
            view: `curves`; one name, with a dot for each episode; or `map`, for one `policy` under two names.
            marked: the (rollout id, seed) of cells to draw a ring around.
        """
        if len(groups := self.by_env()) != 1:
            raise UsageError(
                f"A chart needs one env, and these policies played {len(groups)}. Pick one from `.by_env()`."
            )
        (group,) = groups.values()
        if view != "map" or any(axis.name == view for axis in group.axes):
            return score_curves(group.sweeps, group.named_axes(None if view == "curves" else view), marked)
        if not self[policy].grid:
            raise UsageError("A heat map needs two names that were varied together.")
        return heat_map(self[policy], group.sweeps, marked)

    def watch(
        self,
        policy: int | str = 0,
        vary: Mapping[str, Value] | None = None,
        *,
        episode: int | Pick = "median",
    ) -> InlinePlayer:
        """An episode under a variation, beside the plain one from the same start.

        Args:
            vary: a cell's, such as `{"action_delay": 4}`. By default, the first at which the policy breaks.
            episode: a seed, or that cell's `best`, `median` or `worst` episode.
        """
        sweep = self[policy]
        if (cell := sweep.telling_cell() if vary is None else sweep.cell(vary)) is None:
            raise UsageError(f"{sweep.name} has no finished cell. {sweep.error or 'Wait for its job.'}")
        varied = cell.rollout
        seed = int(episode) if isinstance(episode, int | Integral) else varied.seed_of(episode)
        shown = {} if varied is sweep.nominal else {vary_text(cell.vary): varied}
        if not shown or seed in sweep.nominal.seeds:
            shown["Nothing varied"] = sweep.nominal
        _run_absent(shown.values(), seed)
        tracks = {title: one.track(seed) for title, one in shown.items()}
        return InlinePlayer(
            [
                replace(one, title=title, subtitle=f"{one.subtitle} · {sweep.name}")
                for title, one in tracks.items()
            ]
        )

    def shown_parts(self) -> list[Any]:
        return [self.plot("map")] if len(self.sweeps) == 1 and self[0].grid else super().shown_parts()


def _run_absent(rollouts: Iterable[Rollout], seed: int | None = None) -> None:
    """The demo brings every score, but the steps of only a few episodes. With no seed, all are needed."""
    stored = open_workspace().episodes.stored_seeds
    absent = [(one.record, {*one.seeds} - {*stored(one.record.key, one.record.seeds)}) for one in rollouts]
    if needed := [record for record, seeds in absent if seeds and seed in (None, *seeds)]:
        SIDE_JOB.launch(needed).wait()


def _point_rows(sweep: Sweep) -> list[dict[str, Any]]:
    return [{"policy": sweep.name, **point.row()} for point in sweep.points]


def _summary_rows(sweeps: Sequence[Sweep]) -> list[dict[str, Any]]:
    """A row for each name, and a column for each policy."""
    rows: dict[tuple[object, str], dict[str, Any]] = {}
    for sweep in sweeps:
        for axis in sweep.plan.axes:
            usual = "" if axis.nominal is None else value_text(axis.nominal)
            row = rows.setdefault(
                (sweep.nominal.conditions, axis.name), {"variation": axis.name, "usually": usual}
            )
            row[sweep.name] = "; ".join(point.text for point in sweep.points if point.name == axis.name)
    return list(rows.values())


def _cell_rows(sweep: Sweep) -> list[dict[str, Any]]:
    rows = []
    for cell in sweep.cells:
        score = cell.score
        numbers = {
            "mean": score and score.value,
            "mean_low": score and score.low,
            "mean_high": score and score.high,
        }
        rest = {**numbers, "episodes": len(cell.returns), "verdict": cell.verdict, "id": cell.rollout.id}
        rows.append(_row(sweep, cell, rest))
    return rows


def _episode_rows(sweep: Sweep) -> list[dict[str, Any]]:
    return [
        _row(
            sweep,
            cell,
            {"seed": one.seed, "return": one.true_return, "steps": one.length, "score": scores.get(one.seed)},
        )
        for cell in sweep.cells
        for scores in [cell.rollout.by_seed()]
        for one in cell.rollout.summaries
    ]


def _row(sweep: Sweep, cell: Cell, rest: Mapping[str, Any]) -> dict[str, Any]:
    """A name that is not varied in this cell is left empty."""
    names: Sequence[str] = [axis.name for axis in sweep.plan.axes]
    values = {f"vary.{name}" if name in (*rest, "policy") else name: cell.vary.get(name) for name in names}
    return {"policy": sweep.name, **values, **rest}
