"""What a run logged near one step, to set beside a checkpoint's fresh score."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rollscope.errors import FormatError
from rollscope.formats.logs.log_formats import OWN_TABLES, is_own_table
from rollscope.formats.logs.names import is_evaluation
from rollscope.formats.logs.readers.evaluations import read_evaluation_episodes
from rollscope.formats.logs.readers.monitor import read_monitors
from rollscope.formats.logs.readers.recorder import read_team_evaluations
from rollscope.formats.logs.run_files import log_files
from rollscope.formats.logs.run_folder import read_run_folder
from rollscope.formats.logs.series import EVAL_RETURN, SCORE, TRAIN_RETURN, Floats, Series
from rollscope.formats.plan import LoggedMeans
from rollscope.formats.walk import list_names

Kind = Literal["evaluation", "training"]
_TRAINING_EPISODES = 20
_SAME_STEP = 0.25
_MOST_KEPT = 50


@dataclass(frozen=True, kw_only=True)
class LoggedScore:
    returns: Floats
    lengths: Floats | None = None
    step: int | None
    source: str
    kind: Kind
    means: LoggedMeans | None = None
    """Set where the log has no episodes. `returns` is then its one mean."""


def logged_score(run: Path, step: int | None) -> LoggedScore | None:
    """The evaluation nearest to `step` (the last where None), or else the training episodes before it."""
    return (
        _evaluation(run / "evaluations.npz", step)
        or _team_evaluation(run / "recorders" / "train_recorder.pkl", step)
        or _training(sorted(one for one in run.glob("*monitor.csv") if not is_evaluation(one.name)), step)
    )


def _team_evaluation(path: Path, episode: int | None) -> LoggedScore | None:
    """A team's model files count episodes where others count steps."""
    try:
        evaluations = read_team_evaluations(path)
    except FormatError:
        return None
    if not evaluations:
        return None
    nearest = max(evaluations) if episode is None else min(evaluations, key=lambda at: abs(at - episode))
    return LoggedScore(returns=evaluations[nearest], step=nearest, source=path.name, kind="evaluation")


def _evaluation(path: Path, step: int | None) -> LoggedScore | None:
    try:
        steps, tables = read_evaluation_episodes(path)
    except FormatError:
        return None
    if EVAL_RETURN not in tables:
        return None
    nearest = -1 if step is None else int(np.abs(steps - step).argmin())
    returns = tables[EVAL_RETURN][nearest]
    if not (np.isfinite(returns).all() and np.isfinite(steps[nearest])):
        return None
    lengths = tables["eval_length"][nearest] if "eval_length" in tables else None
    return LoggedScore(
        returns=returns, lengths=lengths, step=int(steps[nearest]), source=path.name, kind="evaluation"
    )


def _training(paths: list[Path], step: int | None) -> LoggedScore | None:
    logged = read_monitors(paths).series
    series, lengths = logged.get(TRAIN_RETURN), logged.get("train_length")
    if series is None:
        return None
    end = len(series.steps) if step is None else int(np.abs(series.steps - step).argmin()) + 1
    recent = slice(max(0, end - _TRAINING_EPISODES), end)
    return LoggedScore(
        returns=series.values[recent],
        lengths=None if lengths is None else lengths.values[recent],
        step=int(series.steps[end - 1]),
        source=series.source,
        kind="training",
    )


class LoggedLevel(NamedTuple):
    mean: float
    source: str


def logged_level(run: Path, step: int | None, *, best: bool) -> LoggedLevel | None:
    """Its mean evaluation. Training episodes do not count: their actions were exploratory."""
    score = checkpoint_score(run, step, best=best)
    if score is None or score.kind != "evaluation":
        return None
    return LoggedLevel(float(score.returns.mean()), score.source)


def checkpoint_score(run: Path, step: int | None, *, best: bool) -> LoggedScore | None:
    """From any log of the run: evaluations before training, and episodes before means."""
    episodes = logged_score(run, step)
    episodes = episodes if episodes is not None and len(episodes.returns) else None
    if episodes is not None and episodes.kind == "evaluation":
        return episodes
    series = _logged_series(run)
    if EVAL_RETURN in series:
        return _mean(series[EVAL_RETURN], "evaluation", step, best=best)
    training = series.get(TRAIN_RETURN) or series.get(SCORE)
    if episodes is not None or training is None:
        return episodes
    return _mean(training, "training", step, best=best)


def _mean(series: Series, kind: Kind, step: int | None, *, best: bool) -> LoggedScore:
    steps, values = series.steps, series.values
    if kind == "training" and len(values) > 10 * _TRAINING_EPISODES:
        # So many entries are single episodes, or nearly so, and one alone says little.
        steps, values = (
            steps[_TRAINING_EPISODES - 1 :],
            sliding_window_view(values, _TRAINING_EPISODES).mean(1),
        )
    place = int(np.abs(steps - (step or 0)).argmin())
    # The number in a file's name may count something else than the log does.
    is_placed = step is not None and abs(steps[place] - step) <= _SAME_STEP * step
    if not is_placed:
        place = int(values.argmax()) if best else len(values) - 1
    kept = np.unique(np.linspace(0, len(values) - 1, 0 if is_placed else _MOST_KEPT).astype(int))
    return LoggedScore(
        returns=values[[place]],
        step=int(steps[place]),
        source=series.source,
        kind=kind,
        means=LoggedMeans(
            unit=series.unit,
            chosen="nearest" if is_placed else "best" if best else "last",
            curve=tuple((int(steps[at]), float(values[at])) for at in kept),
        ),
    )


def _logged_series(run: Path) -> Mapping[str, Series]:
    own = (name for name in list_names(run).files if re.fullmatch(OWN_TABLES.files, name, re.IGNORECASE))
    try:
        stats = {name: (run / name).stat() for name in (*log_files(run), *own)}
    except OSError:
        return {}
    return _read_series(run, tuple((name, each.st_mtime_ns, each.st_size) for name, each in stats.items()))


@lru_cache(maxsize=4)  # The checkpoints of a run share its logs.
def _read_series(run: Path, stamps: tuple[tuple[str, int, int], ...]) -> Mapping[str, Series]:
    files = {name: modified for name, modified, _ in stamps}
    series = read_run_folder(run, files)[0].series if files else {}
    # Beside a checkpoint a table is the run's, though no config says that this is a run's folder.
    tables = [run / name for name in sorted(files) if re.fullmatch(OWN_TABLES.files, name, re.IGNORECASE)]
    try:
        return series or OWN_TABLES.read([path for path in tables if is_own_table(path)]).series
    except FormatError:
        return {}
