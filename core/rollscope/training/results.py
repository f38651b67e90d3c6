"""A launch and its runs: the state, the curves and the log of each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

import plotly.graph_objects as go

from rollscope.errors import UsageError
from rollscope.learning.run_record import Curves, read_curves, read_log
from rollscope.stats.intervals import RATE, UNBOUNDED, Range, interval_text, mean_interval, return_range
from rollscope.stats.paired import find_lead
from rollscope.training.options import TrainingRequest
from rollscope.views.display import Displayed
from rollscope.views.theme import PALETTE, chart_text, style
from rollscope.wording import counted, duration_text, number_text

if TYPE_CHECKING:
    import pandas as pd


RunState = Literal["queued", "starting", "training", "finished", "crashed", "cancelled", "interrupted"]
_TITLES = {"clone_loss": "Training loss", "clone_validation_loss": "Held-out loss"}
_DASHES = ("solid", "dash", "dot", "dashdot")


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    """One seed at one point of the grid. It is a path too, so `roll_out` and `load_imitator` take it."""

    path: Path
    seed: int
    values: Mapping[str, Any]
    """Its point of the grid."""
    state: RunState
    error: str | None
    done: int
    total: int
    seconds_left: float | None
    job_id: str
    """Empty for a run that was opened from its folder."""

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "starting", "training")

    @property
    def can_resume(self) -> bool:
        return not self.is_active and self.state != "finished"

    def curves(self) -> Curves:
        """For each metric, its (step, value) points so far."""
        return read_curves(self.path)

    def log(self) -> str:
        """The end of what it has printed."""
        return read_log(self.path)


@dataclass(frozen=True, kw_only=True, repr=False)
class Training(Displayed):
    """The runs of one launch, in a sequence. It is a path too, so `compare` and `roll_out` take it."""

    id: str
    path: Path
    _runs: Sequence[TrainingRun]
    request: TrainingRequest
    started: float

    def __fspath__(self) -> str:
        return str(self.path)

    def __iter__(self) -> Iterator[TrainingRun]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: int) -> TrainingRun:
        return self._runs[index]

    @property
    def title(self) -> str:
        return self.request.title

    @property
    def is_active(self) -> bool:
        return any(run.is_active for run in self)

    @property
    def command(self) -> list[str]:
        """The words of the command that trains the same runs."""
        return self.request.command()

    @property
    def metrics(self) -> list[str]:
        """Those with a curve, the one that scores a run first."""
        found = dict.fromkeys(name for curves in self._curves for name in curves)
        return sorted(found, key=lambda name: (name != self.request.method.score, "return" not in name))

    def headline(self) -> str:
        states = Counter(run.state for run in self)
        if self.is_active:
            return f"{self.title}: {self._progress_text(states)}."
        endings = [f"{count} {state}" for state, count in states.items() if state != "finished"]
        if not states["finished"] or not self.metrics:
            told = [f"{counted(count, 'run')} {state}" for state, count in states.items()]
            return f"{self.title}: {', '.join(told)}."
        score = f"{self.title} {self._score_text()}"
        return f"{score}; {', '.join(endings)}." if endings else f"{score}."

    def to_frame(self) -> "pd.DataFrame":
        """A row for each run, with the last value of each metric."""
        import pandas as pd

        return pd.DataFrame(
            {
                **run.values,
                "seed": run.seed,
                "state": run.state,
                **{name: points[-1][1] for name, points in curves.items()},
                "path": str(run.path),
                "error": run.error,
            }
            for run, curves in zip(self, self._curves, strict=True)
        )

    def plot(self, metric: str | None = None) -> go.Figure:
        """Each run's curve, in one colour for each point of the grid."""
        metric = metric or next(iter(self.metrics), self.request.method.score)
        if self.metrics and metric not in self.metrics:
            raise UsageError(f"These runs have no metric '{metric}'. Choose from {', '.join(self.metrics)}.")
        points = [curves.get(metric, []) for curves in self._curves]
        longest = max((run.total for run in self if run.state != "finished"), default=0)
        unit = "Gradient steps" if self.request.method_name == "bc" else "Env steps"
        figure = style(
            _seed_lines(self._runs, points), x=unit, y=chart_text(metric_title(metric)), height=400
        )
        figure.update_xaxes(range=[0, longest] if longest else None, rangemode="tozero")
        return figure.update_layout(showlegend=True)

    def last_values(self, metric: str | None) -> list[float | None]:
        return [curves[metric][-1][1] if metric and metric in curves else None for curves in self._curves]

    def shown_notes(self) -> list[str]:
        return [f"Seed {run.seed}: {run.error}" for run in self if run.error]

    @cached_property
    def _curves(self) -> list[Curves]:
        return [run.curves() for run in self]

    def _progress_text(self, states: Counter[RunState]) -> str:
        running = [run for run in self if run.state == "training"]
        if not running:
            return "starting" if states["starting"] else "queued"
        counts = [f"{states[state]} {state}" for state in ("finished", "queued", "crashed") if states[state]]
        text = ", ".join([f"{counted(len(running) + states['starting'], 'run')} training", *counts])
        timed = [(run, run.seconds_left) for run in running if run.seconds_left and run.done < run.total]
        if not timed:
            return text
        # Each queued run is taken to last as long as those in training will have.
        whole = fmean(left * run.total / (run.total - run.done) for run, left in timed)
        free_at = [left for _, left in timed] + [whole] * states["starting"]
        for _ in range(states["queued"]):
            free_at[free_at.index(min(free_at))] += whole
        return f"{text}, about {duration_text(max(free_at))} left"

    def _score_text(self) -> str:
        metric, finals = self.metrics[0], dict[str, dict[int, float]]()
        for run, value in zip(self, self.last_values(metric), strict=True):
            if run.state == "finished" and value is not None:
                finals.setdefault(values_text(run.values), {})[run.seed] = value
        if not finals:
            return "has finished"
        sign, way = (-1, "lowest") if metric.endswith("loss") else (1, "highest")
        signed = {key: {seed: sign * one for seed, one in own.items()} for key, own in finals.items()}
        lead = find_lead(signed)
        estimate = mean_interval(list(finals[lead.top].values()), within=self._possible(metric))
        name = metric_title(metric).lower()
        article = "an" if name[0] in "aeiou" else "a"
        score = f"{article} {name} of {number_text(estimate.value)} {interval_text(estimate, 'seed')}"
        if lead.close:
            others = lead.close[0] if len(lead.close) == 1 else f"{len(lead.close)} other settings"
            return f"ended with no clear winner: {lead.top}, at {score}, cannot be told from {others}"
        return f"ended {way} with {lead.top}, at {score}" if lead.gaps else f"ended at {score}"

    def _possible(self, metric: str) -> Range:
        if "success" in metric:
            return RATE
        request = self.request
        changed = [name for name in (*request.settings, *request.grid) if name.startswith(("env_", "reward"))]
        if metric != request.method.score or changed or "env" in request.grid:
            return UNBOUNDED
        return return_range(str(request.settings.get("env")))


def values_text(values: Mapping[str, Any]) -> str:
    """
    >>> values_text({"learning_rate": 0.001, "hyperparameters.n_steps": 64})
    'learning rate 0.001, n steps 64'
    """
    return ", ".join(f"{axis_name(name)} {value}" for name, value in values.items())


def axis_name(name: str) -> str:
    return name.rpartition(".")[2].replace("_", " ")


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def _seed_lines(runs: Sequence[TrainingRun], curves: Sequence[Sequence[tuple[int, float]]]) -> go.Figure:
    """Colour tells the points of the grid apart, or the seeds where there is no grid."""
    groups = [values_text(run.values) for run in runs]
    names = [
        group[:1].upper() + group[1:] or f"Seed {run.seed}" for run, group in zip(runs, groups, strict=True)
    ]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    figure, listed = go.Figure(), set()
    for run, points, group, name in zip(runs, curves, groups, names, strict=True):
        if not points:
            continue
        lap, place = divmod(places[name], len(PALETTE))
        about = chart_text(f"{group}, seed {run.seed}" if group else name)
        figure.add_scatter(
            x=[step for step, _ in points],
            y=[value for _, value in points],
            mode="lines" if len(points) > 1 else "markers",
            line={"color": PALETTE[place], "width": 2.5, "dash": _DASHES[lap % len(_DASHES)]},
            name=chart_text(name),
            legendgroup=name,
            legendrank=places[name] + 1,
            showlegend=name not in listed,
            hovertemplate=f"{about}<br>%{{y:.4~g}} at step %{{x:,}}<extra></extra>",
        )
        listed.add(name)
    return figure
