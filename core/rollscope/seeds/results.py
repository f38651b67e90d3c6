"""What `compare` gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.logs.names import spoken_metric
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import SCORE, TRAIN_RETURN
from rollscope.progress import Progress
from rollscope.rollouts.results import Rollout
from rollscope.seeds import tables
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.seeds.evaluation import (
    CHOOSING_EPISODES,
    PREVIEW,
    Evaluation,
    EvaluationPlan,
    checkpoints_of,
    find_evaluation,
    start_evaluation,
)
from rollscope.seeds.exports import export_files, export_outputs
from rollscope.seeds.options import EVALUATION_RUNS, STATISTIC_NAMES
from rollscope.seeds.run_sets import RunSet
from rollscope.stats.run_scores import AGGREGATE_NAMES
from rollscope.views.choices import checked_place, chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Chart = Literal["bars", "curves", "scores", "intervals", "profiles", "efficiency", "improvement", "wins"]
Frame = Literal[
    "runs", "cells", "groups", "duels", "improvements", "tests", "hyperparameters", "selection", "settings"
]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Displayed):
    """Rows are plain dicts, with the keys that `rollscope compare --json` prints."""

    _analysis: Analysis
    _found: RunSet
    problems: tuple[str, ...] = ()
    """One message for each file that could not be read, and each checkpoint that could not be run."""
    _plan: EvaluationPlan = field(default_factory=EvaluationPlan)
    _evaluations: Mapping[str, Evaluation] = field(default_factory=dict)
    _reference_file: Path | None = None

    def headline(self) -> str:
        """The verdict."""
        return self._analysis.verdict.sentence

    @property
    def advice(self) -> str:
        """Roughly how many more seeds would settle what the verdict leaves open."""
        return self._analysis.verdict.advice

    @cached_property
    def metric(self) -> str:
        if self._analysis.options.metric == EVALUATION_RUNS:
            return EVALUATION_RUNS
        return listed(dict.fromkeys(str(run.metric) for run in self._counted_runs)) or "nothing"

    @cached_property
    def method(self) -> str:
        """How the numbers were made, in one line."""
        options = self._analysis.options
        metric = listed(dict.fromkeys(map(_metric_in_words, self._counted_runs))) or "nothing"
        score = f"{AGGREGATE_NAMES[options.aggregate]} of {metric}"
        if options.metric == EVALUATION_RUNS:
            how = {"min": "lowest", "max": "highest"}.get(options.aggregate, "mean")
            episodes = counted(self._plan.episodes, "fresh episode")
            score = f"{how} return of its {self._plan.checkpoint} checkpoint over {episodes}"
        elif not self._has_history:
            score = f"{metric} as given"
        statistic = STATISTIC_NAMES[options.statistic]
        order = "; lower is better" * options.lower_is_better
        return f"Each seed scores the {score}{order}. Shown: {statistic} over seeds, with {self._error_bars}."

    @cached_property
    def notes(self) -> list[str]:
        """Everything that was left out, skipped, guessed or assumed."""
        return list(
            dict.fromkeys(
                [*self.problems, *self._selection_note(), *self._found.notes, *self._analysis.notes]
            )
        )

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """Every run found. One that is left out has no `score`, and says why in `left_out`."""
        return tables.run_rows(self._analysis, self._evaluations)

    @cached_property
    def cells(self) -> list[dict[str, Any]]:
        """Each algorithm on each task, in the task's own units."""
        return tables.cell_rows(self._analysis)

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """Each algorithm over the `tasks` that they share, after normalisation. `n` counts runs."""
        return tables.group_rows(self._analysis)

    @cached_property
    def duels(self) -> list[dict[str, Any]]:
        """Each pair on each task, and over all shared tasks where `task` is None."""
        return [
            {"task" if key == "arena" else key: value for key, value in vars(duel).items()}
            for duel in self._analysis.duels
        ]

    @cached_property
    def improvements(self) -> list[dict[str, Any]]:
        """For each pair, the probability that a run of `name` beats a run of `over` on a shared task."""
        return [
            {"name": name, "over": other, **tables.estimate_fields(found)}
            for (name, other), found in self._analysis.improvements().items()
        ]

    def to_frame(self, view: Frame = "runs", *, run: int = 0) -> "pd.DataFrame":
        """The rows of this name, or one of four tables for reading.

        Args:
            view: `tests` are the duels in words, `hyperparameters` those that differ between runs, and
                `selection` each best checkpoint's two scores. `settings` are those of one `run`.
        """
        import pandas as pd

        analysis = self._analysis
        views: dict[str, Callable[[], list[tables.Row]]] = {
            **{
                name: partial(getattr, self, name)
                for name in ("runs", "cells", "groups", "duels", "improvements")
            },
            "tests": partial(tables.duel_rows, analysis),
            "hyperparameters": partial(tables.hyperparameter_rows, analysis),
            "selection": partial(tables.selection_rows, analysis, self._evaluations),
            "settings": lambda: tables.setting_rows(self._log(run)),
        }
        return pd.DataFrame(chosen_view(view, views))

    def plot(
        self,
        view: Chart = "bars",
        *,
        task: str | Sequence[str] = (),
        smoothing: float = 0.0,
        seeds: bool = False,
    ) -> "Figure":
        """A Plotly figure. A seed's dot or line carries its run's place in `runs` as customdata.

        Args:
            task: the tasks for `bars`, by default all that have something to compare. `curves` and `scores`
                show the first of them.
            smoothing: for `curves`, the width of a moving mean as a share of the run.
            seeds: for `curves`, whether to draw each seed too.
        """
        from rollscope.seeds.charts import aggregates as seed_aggregates
        from rollscope.seeds.charts import curves as seed_curves
        from rollscope.seeds.charts import scores as seed_scores

        analysis = self._analysis
        tasks = [task] if isinstance(task, str) else list(task) or analysis.contested_arenas
        if unknown := [name for name in tasks if name not in analysis.arenas]:
            raise UsageError(f"No run is on '{unknown[0]}'. Choose from: {', '.join(analysis.arenas)}.")
        draw: dict[str, Callable[[Analysis], Figure]] = {
            "bars": partial(seed_scores.grouped_bars, arenas=tasks),
            "curves": partial(seed_curves.task_curves, arena=tasks[0], smoothing=smoothing, each_seed=seeds),
            "scores": partial(seed_scores.task_scores, arena=tasks[0]),
            "intervals": seed_aggregates.interval_plot,
            "profiles": seed_curves.profile_plot,
            "efficiency": seed_curves.efficiency_plot,
            "improvement": seed_aggregates.improvement_plot,
            "wins": seed_aggregates.win_matrix,
        }
        return chosen_view(view, draw, analysis)

    def watch(self, run: int = 0, *, progress: Progress | None = None) -> InlinePlayer:
        """The median fresh episode of a run, by its place in `runs`. It is rolled out if need be."""
        if self._played(run) is None:
            if not (checkpoints := checkpoints_of(self._log(run))):
                raise UsageError(
                    f"{short_path(self._log(run).path)} has no checkpoint to play. Pick another run."
                )
            start_evaluation([checkpoints], PREVIEW).wait(progress)
        if (played := self._played(run)) is None:
            raise UsageError("The run's checkpoint changed while it was rolled out. Try again.")
        return played.watch()

    def save(self, path: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write a `.csv` of runs, a `.md` or `.tex` table, or alfred's `.pkl` with its info file."""
        logs = (run.log.path for run in self._analysis.runs)
        outputs = export_outputs(
            path, overwrite, filter(None, [*self._found.paths, *logs, self._reference_file])
        )
        files = export_files(self, outputs[0].path)
        return [output.write(files[output.path]) for output in outputs]

    def _selection_note(self) -> list[str]:
        rows = tables.selection_rows(self._analysis, self._evaluations)
        if not rows:
            return []
        fell = [row["When chosen"] - row["On new episodes"] for row in rows]
        return [
            f"Each best checkpoint was chosen on {CHOOSING_EPISODES} episodes and scored on "
            f"{self._plan.episodes:,} others that share no seed with them. "
            f"{sum(gap > 0 for gap in fell)} of {len(rows)} scored lower on the new ones."
        ]

    @property
    def _counted_runs(self) -> list[ScoredRun]:
        runs = [run for run in self._analysis.runs if run.metric]
        return [run for run in runs if run.arena in self._analysis.panel.arenas] or runs

    @property
    def _has_history(self) -> bool:
        return any(run.curve is not None and run.curve.unit for run in self._analysis.runs)

    @property
    def _error_bars(self) -> str:
        level = f"{self._analysis.options.confidence * 100:g}%"
        return {
            "t": f"{level} interval",
            "percentile": f"{level} percentile bootstrap interval",
            "stderr": "one standard error",
            "spread": "the 10th to 90th percentile",
        }[self._analysis.options.interval]

    def _log(self, run: int) -> RunLog:
        return self._analysis.runs[checked_place("run", run, len(self._analysis.runs))].log

    def _played(self, run: int) -> Rollout | None:
        """The rollout that scored the run, or else the stored preview of its final checkpoint."""
        log = self._log(run)
        found = self._evaluations.get(log.id) or find_evaluation(checkpoints_of(log), PREVIEW)
        return found.reported if found else None

    def shown_parts(self) -> list[Any]:
        return [self.plot() if self.cells else self.to_frame()]

    def shown_notes(self) -> list[str]:
        return [*filter(None, [self.advice]), self.method, *self.notes]


def _metric_in_words(run: ScoredRun) -> str:
    """A column named `reward` does not say whether it is of training, so a table's own heading stands."""
    if run.log.format == "table" and run.metric == TRAIN_RETURN:
        headings = (name for name, curve in run.log.series.items() if curve is run.curve and name != SCORE)
        return next((name for name in headings if name != TRAIN_RETURN), spoken_metric(TRAIN_RETURN))
    return spoken_metric(str(run.metric))
