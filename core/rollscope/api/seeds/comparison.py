"""What `compare` gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rollscope.api.seeds import tables
from rollscope.api.seeds.evaluation import CHOOSING_EPISODES, Evaluation, EvaluationPlan
from rollscope.api.seeds.exports import export_files, write_files
from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.stats.comparison.analysis import Analysis
from rollscope.stats.comparison.options import EVALUATION_RUNS, STATISTIC_NAMES
from rollscope.stats.comparison.wording import counted, listed
from rollscope.stats.run_scores import AGGREGATE_NAMES

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Chart = Literal["bars", "curves", "scores", "intervals", "profiles", "efficiency", "improvement", "wins"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Rows are plain dicts, with the keys that `rollscope compare --json` prints."""

    analysis: Analysis
    source_notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    """One message for each file that could not be read, and each checkpoint that could not be run."""
    plan: EvaluationPlan = field(default_factory=EvaluationPlan)
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        return self.analysis.verdict.sentence

    @property
    def advice(self) -> str:
        """Roughly how many more seeds would settle what the verdict leaves open."""
        return self.analysis.verdict.advice

    @cached_property
    def metric(self) -> str:
        if self.analysis.options.metric == EVALUATION_RUNS:
            return EVALUATION_RUNS
        runs, panel = self.analysis.runs, self.analysis.panel
        counted_runs = [run for run in runs if run.arena in panel.arenas] or runs
        return listed(dict.fromkeys(run.metric for run in counted_runs if run.metric)) or "nothing"

    @cached_property
    def method(self) -> str:
        """How the numbers were made, in one line."""
        options = self.analysis.options
        score = f"{AGGREGATE_NAMES[options.aggregate]} of {self.metric}"
        if options.metric == EVALUATION_RUNS:
            how = {"min": "lowest", "max": "highest"}.get(options.aggregate, "mean")
            episodes = counted(self.plan.episodes, "fresh episode")
            score = f"{how} return of its {self.plan.checkpoint} checkpoint over {episodes}"
        elif not any(run.curve is not None and run.curve.unit for run in self.analysis.runs):
            score = f"{self.metric} as given"
        bars = {
            "t": f"{options.confidence * 100:g}% interval",
            "percentile": f"{options.confidence * 100:g}% percentile bootstrap interval",
            "stderr": "one standard error",
            "spread": "the 10th to 90th percentile",
        }[options.interval]
        statistic = STATISTIC_NAMES[options.statistic]
        return f"Each seed scores the {score}. Shown: {statistic} over seeds, with {bars}."

    @cached_property
    def notes(self) -> list[str]:
        """Everything that was left out, skipped, guessed or assumed."""
        return list(
            dict.fromkeys([*self.problems, *self._selection_note(), *self.source_notes, *self.analysis.notes])
        )

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """Every run found. One that is left out has no `score`, and says why in `left_out`."""
        return tables.run_rows(self.analysis, self.evaluations)

    @cached_property
    def cells(self) -> list[dict[str, Any]]:
        """Each algorithm on each task, in the task's own units."""
        return tables.cell_rows(self.analysis)

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """Each algorithm over the `tasks` that they share, after normalisation. `n` counts runs."""
        return tables.group_rows(self.analysis)

    @cached_property
    def duels(self) -> list[dict[str, Any]]:
        """Each pair on each task, and over all shared tasks where `task` is None."""
        return [
            {"task" if key == "arena" else key: value for key, value in vars(duel).items()}
            for duel in self.analysis.duels
        ]

    @cached_property
    def improvements(self) -> list[dict[str, Any]]:
        """For each pair, the probability that a run of `name` beats a run of `over` on a shared task."""
        return [
            {"name": name, "over": other, **tables.estimate_fields(found)}
            for (name, other), found in self.analysis.improvements().items()
        ]

    def to_frame(self) -> "pd.DataFrame":
        """One row for each run."""
        import pandas as pd

        return pd.DataFrame(self.runs)

    def plot(
        self,
        chart: Chart = "bars",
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
        from rollscope.figures import seed_aggregates, seed_curves, seed_scores

        analysis = self.analysis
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
        if chart not in draw:
            raise UsageError(f"There is no chart '{chart}'. Choose from: {', '.join(draw)}.")
        return draw[chart](analysis)

    def save(self, path: PathLike) -> list[Path]:
        """Write a `.csv` of runs, a `.md` or `.tex` table, or alfred's `.pkl` with its info file."""
        files = export_files(self, Path(path).expanduser().absolute())
        write_files(files)
        return list(files)

    def _selection_note(self) -> list[str]:
        rows = tables.selection_rows(self.analysis, self.evaluations)
        if not rows:
            return []
        fell = [row["When chosen"] - row["On new episodes"] for row in rows]
        return [
            f"Each best checkpoint was chosen on {CHOOSING_EPISODES} episodes and scored on "
            f"{self.plan.episodes:,} others that share no seed with them. "
            f"{sum(gap > 0 for gap in fell)} of {len(rows)} scored lower on the new ones."
        ]

    def __repr__(self) -> str:
        return f"<Comparison of {counted(len(self.analysis.runs), 'run')}: {self.verdict}>"
