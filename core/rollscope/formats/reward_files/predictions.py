"""`*pred.txt` and `*true.txt`: returns under each ensemble member or dropout mask, and the true ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.reward_files.number_rows import read_rows

PREDICTED, TRUE = "pred.txt", "true.txt"


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    name: str
    predicted: Array
    """[episodes, members]."""
    true_returns: Array | None


def read_predictions(path: Path) -> Predictions:
    """Give either file of the pair. The count of true returns tells episodes from members."""
    stem = path.name[: -len(PREDICTED)]
    predicted_path, true_path = path.with_name(stem + PREDICTED), path.with_name(stem + TRUE)
    for needed in (predicted_path, true_path):
        if not needed.is_file():
            raise FormatError(
                f"{path} needs {needed.name} beside it, to tell episodes from members. Copy both files."
            )
    predicted, true = _read_column(predicted_path), _read_column(true_path)
    if len(predicted) % len(true):
        raise FormatError(
            f"{predicted_path} has {len(predicted)} predictions, which is not a multiple of the "
            f"{len(true)} episodes in {true_path.name}. One of them is cut off: write both again."
        )
    # The published scripts write -1 for a true return that they do not know.
    known = not (true == -1).all()
    return Predictions(
        name=stem.rstrip("_") or path.parent.name,
        predicted=predicted.reshape(len(true), -1),
        true_returns=true if known else None,
    )


def _read_column(path: Path) -> Array:
    rows = read_rows(path)
    if any(len(row) != 1 for row in rows):
        raise FormatError(f"{path} must hold one number per line, with a decimal point and no comma.")
    return np.concatenate(rows)
