"""`evaluations.npz`, which Stable-Baselines3's `EvalCallback` writes: some episodes at each of some steps."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_METADATA_BYTES, ZIP_ERRORS, check_size
from rollscope.formats.logs.series import EVAL_RETURN, Floats, ParsedLog

_NAMES = {"results": EVAL_RETURN, "ep_lengths": "eval_length", "successes": "eval_success"}


def read_evaluation_episodes(path: Path) -> tuple[Floats, dict[str, Floats]]:
    """The steps, shape (n,), and each logged quantity, shape (n, episodes)."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()), MAX_METADATA_BYTES, path)
        with np.load(path, allow_pickle=False) as arrays:
            steps = np.asarray(arrays["timesteps"], dtype=float).ravel()
            tables = {"results": np.asarray(arrays["results"], dtype=float)}
            for key in ("ep_lengths", "successes"):
                try:
                    tables[key] = np.asarray(arrays[key], dtype=float)
                except (KeyError, ValueError):
                    continue  # Optional, and pickled where the lists were ragged.
    except (OSError, KeyError, TypeError, MemoryError, *ZIP_ERRORS) as error:
        raise _unreadable(path, error) from error
    if tables["results"].shape[:1] != steps.shape:
        raise _unreadable(path, "its results and timesteps differ in length")
    return steps, {
        _NAMES[key]: table.reshape(len(steps), -1)
        for key, table in tables.items()
        if table.size and table.shape[:1] == steps.shape
    }


def read_evaluations(paths: Sequence[Path]) -> ParsedLog:
    parsed = ParsedLog()
    for path in reversed(paths):
        steps, tables = read_evaluation_episodes(path)
        for name, table in tables.items():
            parsed.add(name, steps, table.mean(axis=1), path.name)
    return parsed


def _unreadable(path: Path, cause: object) -> FormatError:
    return FormatError(f"{path} cannot be read ({cause}). If the job is still writing it, try again.")
