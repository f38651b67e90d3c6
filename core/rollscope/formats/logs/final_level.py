"""The mean return that a run logged, from whichever log lies beside a checkpoint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.names import with_common_names
from rollscope.formats.logs.readers.tensorboard import read_events
from rollscope.formats.logs.scores import logged_score
from rollscope.formats.logs.series import EVAL_RETURN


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
