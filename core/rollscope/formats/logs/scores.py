"""What a run logged near one step, to set beside a checkpoint's fresh score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.names import is_evaluation, with_common_names
from rollscope.formats.logs.readers.evaluations import read_evaluation_episodes
from rollscope.formats.logs.readers.monitor import read_monitors
from rollscope.formats.logs.readers.recorder import read_team_evaluations
from rollscope.formats.logs.readers.tensorboard import read_events
from rollscope.formats.logs.series import EVAL_RETURN, TRAIN_RETURN, Floats

_TRAINING_EPISODES = 20


@dataclass(frozen=True, kw_only=True)
class LoggedScore:
    returns: Floats
    lengths: Floats | None = None
    step: int | None
    source: str
    kind: Literal["evaluation", "training"]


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
    """The evaluation nearest to `step`, or else the `best` or the last.

    Training episodes do not count: their actions were exploratory.
    """
    if (score := logged_score(run, step)) is not None and score.kind == "evaluation" and len(score.returns):
        return LoggedLevel(float(score.returns.mean()), score.source)
    try:
        series = with_common_names(read_events(sorted(run.glob("*tfevents*"))).series).get(EVAL_RETURN)
    except FormatError:
        return None
    if series is None:
        return None
    place = series.values.argmax() if best else -1 if step is None else np.abs(series.steps - step).argmin()
    return LoggedLevel(float(series.values[place]), "its TensorBoard log")
