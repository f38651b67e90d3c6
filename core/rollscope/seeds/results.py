"""What `compare` gives back, and the set of runs that it is made from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import UsageError
from rollscope.files import PathLike, absolute_path, short_path
from rollscope.formats.items import Item
from rollscope.formats.logs.names import spoken, spoken_metric
from rollscope.formats.logs.readers.seed_scores import info_path
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import SCORE, TRAIN_RETURN
from rollscope.naming_options import NamingOptions
from rollscope.outputs import Output
from rollscope.progress import Progress
from rollscope.rollouts.results import Rollout
from rollscope.seeds import tables
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.placement import varying_keys
from rollscope.seeds.analysis.scoring import ScoredRun, offered_metrics
from rollscope.seeds.evaluation import CHOOSING_EPISODES, PREVIEW, Evaluation, checkpoints_of, find_evaluation
from rollscope.seeds.options import AGGREGATE_NAMES, EVALUATION_RUNS, STATISTIC_NAMES, EvaluationOptions
from rollscope.seeds.splits import Split, example_splits
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, listed
from rollscope.workspace.jobs import Job

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Chart = Literal["bars", "curves", "scores", "intervals", "profiles", "efficiency", "improvement", "wins"]
Frame = Literal[
    "runs",
    "cells",
    "means",
    "groups",
    "duels",
    "improvements",
    "tests",
    "hyperparameters",
    "selection",
    "settings",
]
_EXPORT_SUFFIXES = (".csv", ".md", ".tex", ".pkl")


@dataclass(frozen=True, eq=False)
class RunSet:
    """The same object comes back for as long as no file and no correction has changed."""

    runs: tuple[RunLog, ...] = field(repr=False)
    paths: tuple[Path, ...]
    notes: tuple[str, ...]
    problems: tuple[str, ...]
    """One message for each file that could not be read, and each question about what a name means."""
    questions: tuple[str, ...]
    """Those of the problems that are questions."""
    naming: NamingOptions
    rollouts: tuple[Rollout, ...] = ()
    frames: int = 0
    """How many DataFrames were among the sources."""
    comparisons: dict[str, "Comparison"] = field(default_factory=dict, repr=False)
    """Those made of these runs, by their options, which are thus forgotten with them."""

    @cached_property
    def metrics(self) -> list[str]:
        return offered_metrics(self.runs)

    @cached_property
    def config_keys(self) -> list[str]:
        return varying_keys(self.runs)

    @cached_property
    def splits(self) -> list[Split]:
        return example_splits(self.runs, self.naming)

    @cached_property
    def algorithms(self) -> dict[str, str]:
        """Each with its name as papers write it."""
        return {name: spoken(name) for name in sorted({run.algorithm for run in self.runs if run.algorithm})}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Displayed):
    """Rows are plain dicts, with the keys that `rollscope compare --json` prints."""

    analysis: Analysis
    run_set: RunSet
    start: Callable[[Sequence[Sequence[Item]], EvaluationOptions], Job[None]]
    """Starts the job that rolls checkpoints out, for a run that is to be watched."""
    plan: EvaluationOptions = field(default_factory=EvaluationOptions)
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)
    reference_file: Path | None = None

    def headline(self) -> str:
        """The verdict."""
        return self.analysis.verdict.sentence

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """One message for each file that could not be read, and each checkpoint that could not be run."""
        rollouts = (each.reported for each in self.evaluations.values())
        return (*self.run_set.problems, *(f"{one.name}: {one.error}" for one in rollouts if one.error))

    @property
    def advice(self) -> str:
        """Roughly how many more seeds would settle what the verdict leaves open."""
        return self.analysis.verdict.advice

    @cached_property
    def metric(self) -> str:
        if self.analysis.options.is_fresh:
            return EVALUATION_RUNS
        return listed(dict.fromkeys(str(run.metric) for run in self._counted_runs)) or "nothing"

    @cached_property
    def method(self) -> str:
        """How the numbers were made, in one line."""
        statistic = STATISTIC_NAMES[self.analysis.options.statistic]
        return f"{self.scoring} Shown: {statistic} over seeds, with {self.error_bars}."

    @property
    def scoring(self) -> str:
        options = self.analysis.options
        metric = listed(dict.fromkeys(map(_metric_in_words, self._counted_runs))) or "nothing"
        score = f"{AGGREGATE_NAMES[options.aggregate]} of {metric}"
        if options.is_fresh:
            how = {"min": "lowest", "max": "highest"}.get(options.aggregate, "mean")
            episodes = counted(self.plan.episodes, "fresh episode")
            score = (
                f"{how} {self.plan.scoring.metric} of its {self.plan.checkpoint} checkpoint over {episodes}"
            )
        elif not self.has_history:
            score = f"{metric} as given"
        order = "; lower is better" if options.lower_is_better else ""
        return f"Each seed scores the {score}{order}."

    @cached_property
    def notes(self) -> list[str]:
        """Everything that was left out, skipped, guessed or assumed."""
        notes = [
            *self.problems,
            *self._metric_note(),
            *self._selection_note(),
            *self.run_set.notes,
            *self.analysis.notes,
        ]
        return list(dict.fromkeys(notes))

    @cached_property
    def runs(self) -> list[tables.Row]:
        """Every run found. One that is left out has no `score`, and says why in `left_out`."""
        return tables.run_rows(self.analysis, self.evaluations)

    @cached_property
    def cells(self) -> list[tables.Row]:
        """Each algorithm on each task, in the task's own units."""
        cells = self.analysis.cells.values()
        return [
            {"name": cell.name, "task": cell.task, **tables.estimate_fields(cell.estimate)} for cell in cells
        ]

    @cached_property
    def groups(self) -> list[tables.Row]:
        """Each algorithm over the `tasks` that they share, after normalisation. `n` counts runs."""
        return tables.group_rows(self.analysis)

    @cached_property
    def duels(self) -> list[tables.Row]:
        """Each pair on each task, and over all shared tasks where `task` is None."""
        return [asdict(duel) for duel in self.analysis.duels]

    @cached_property
    def improvements(self) -> list[tables.Row]:
        """For each pair, the probability that a run of `name` beats a run of `over` on a shared task."""
        return [
            {"name": name, "over": other, **tables.estimate_fields(found)}
            for (name, other), found in self.analysis.improvements().items()
        ]

    @cached_property
    def selection(self) -> list[tables.Row]:
        return tables.selection_rows(self.analysis, self.evaluations)

    def summary_tables(self) -> list[tuple[list[str], list[list[str]]]]:
        """Headings and rows of text: the scores that the verdict covers, then the others."""
        return [tables.summary_table(self.analysis, shared_only=True), tables.unshared_table(self.analysis)]

    def to_frame(self, view: Frame = "runs", *, run: int = 0) -> "pd.DataFrame":
        """The rows of this name, or one of five tables for reading.

        Args:
            view: `means` are in each task's own units, `tests` the duels in words, `hyperparameters` those
                that differ between runs, and `selection` each best checkpoint's two scores. `settings` are
                those of one `run`.
        """
        import pandas as pd

        analysis, own = self.analysis, ("runs", "cells", "groups", "duels", "improvements", "selection")
        views: dict[str, Callable[[], list[tables.Row]]] = {
            **{name: partial(getattr, self, name) for name in own},
            "means": partial(tables.mean_rows, analysis),
            "tests": partial(tables.duel_rows, analysis),
            "hyperparameters": partial(tables.hyperparameter_rows, analysis),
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
        from rollscope.seeds import charts

        analysis = self.analysis
        tasks = [task] if isinstance(task, str) else list(task) or analysis.compared_tasks
        if unknown := [name for name in tasks if name not in analysis.tasks]:
            raise UsageError(f"No run is on '{unknown[0]}'. Choose from: {', '.join(analysis.tasks)}.")
        draw: dict[str, Callable[[Analysis], Figure]] = {
            "bars": partial(charts.grouped_bars, tasks=tasks),
            "curves": partial(charts.task_curves, task=tasks[0], smoothing=smoothing, each_seed=seeds),
            "scores": partial(charts.task_scores, task=tasks[0]),
            "intervals": charts.interval_plot,
            "profiles": charts.profile_plot,
            "efficiency": charts.efficiency_plot,
            "improvement": charts.improvement_plot,
            "wins": charts.win_matrix,
        }
        return chosen_view(view, draw, analysis)

    def watch(self, run: int = 0, *, progress: Progress | None = None) -> InlinePlayer:
        """The median fresh episode of a run, by its place in `runs`. It is rolled out if need be."""
        if self.rollout_of(run) is None:
            self.start_preview(run).wait(progress)
        if (played := self.rollout_of(run)) is None:
            raise UsageError("The run's checkpoint changed while it was rolled out. Try again.")
        return played.watch()

    def save(self, path: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write a `.csv` of runs, a `.md` or `.tex` table, or alfred's `.pkl` with its info file."""
        logs = (run.log.path for run in self.analysis.runs)
        inputs = filter(None, [*self.run_set.paths, *logs, self.reference_file])
        outputs = export_outputs(path, overwrite, inputs)
        files = self.export_files(outputs[0].path)
        return [output.write(files[output.path]) for output in outputs]

    def export_files(self, path: Path) -> dict[Path, bytes]:
        """What `save` would write to each file."""
        notes = [self.headline(), self.method, *self.notes]
        return tables.export_files(self.analysis, path, notes, metric=self.metric, plan=self.plan)

    def has_checkpoint(self, run: int) -> bool:
        return bool(checkpoints_of(self._log(run)))

    def start_preview(self, run: int) -> Job[None]:
        """Roll out a few episodes of a run's final checkpoint."""
        log = self._log(run)
        if not (checkpoints := checkpoints_of(log)):
            raise UsageError(f"{short_path(log.path)} has no checkpoint to play. Pick another run.")
        return self.start([checkpoints], PREVIEW)

    def _metric_note(self) -> list[str]:
        metrics = [each.reported.metric for each in self.evaluations.values()]
        return [metric.meaning for metric in metrics[:1] if not metric.is_return]

    def _selection_note(self) -> list[str]:
        rows = self.selection
        if not rows:
            return []
        fell = [row["When chosen"] - row["On new episodes"] for row in rows]
        return [
            f"Each best checkpoint was chosen on {CHOOSING_EPISODES} episodes and scored on "
            f"{self.plan.episodes:,} others that share no seed with them. "
            f"{sum(gap > 0 for gap in fell)} of {len(rows)} scored lower on the new ones."
        ]

    @property
    def _counted_runs(self) -> list[ScoredRun]:
        runs = [run for run in self.analysis.runs if run.metric]
        return [run for run in runs if run.task in self.analysis.panel.tasks] or runs

    @property
    def has_history(self) -> bool:
        return bool(self.tasks_with_history)

    @cached_property
    def tasks_with_history(self) -> set[str]:
        return {run.task for run in self.analysis.runs if run.curve is not None and run.curve.unit}

    @property
    def error_bars(self) -> str:
        level = f"{self.analysis.options.confidence * 100:g}%"
        return {
            "t": f"{level} interval",
            "percentile": f"{level} percentile bootstrap interval",
            "stderr": "one standard error",
            "spread": "the 10th to 90th percentile",
        }[self.analysis.options.interval]

    def _log(self, run: int) -> RunLog:
        return self.analysis.runs[checked_place("run", run, len(self.analysis.runs))].log

    def rollout_of(self, run: int) -> Rollout | None:
        """The rollout that scored the run, or else the stored preview of its final checkpoint."""
        log = self._log(run)
        found = self.evaluations.get(log.id) or find_evaluation(checkpoints_of(log), PREVIEW)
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


def export_outputs(path: PathLike, overwrite: bool, inputs: Iterable[PathLike]) -> list[Output]:
    """Where an export goes. alfred's pickle comes with its info file."""
    if (suffix := absolute_path(path).suffix.lower()) not in _EXPORT_SUFFIXES:
        raise UsageError(f"{path} cannot be written. End its name in one of: {', '.join(_EXPORT_SUFFIXES)}.")
    output = Output.at(path, overwrite=overwrite, inputs=inputs)
    return [output, output.beside(info_path(output.path))] if suffix == ".pkl" else [output]
