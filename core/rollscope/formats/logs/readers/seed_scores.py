"""alfred's `*_seed_scores.pkl`, a dict of dicts of arrays with one score for each run, and its info file."""

import json
import pickle
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_CONFIG_BYTES, MAX_METADATA_BYTES, read_limited
from rollscope.formats.logs.names import KNOWN_ALGORITHMS
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import SCORE, ParsedLog
from rollscope.formats.restricted_pickle import load_pickle

_MOST_RUNS = 100_000


def info_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_info.json")


def read_seed_scores(path: Path) -> list[RunLog]:
    cells = _cells(load_pickle(read_limited(path, MAX_METADATA_BYTES), source=path), path)
    info = _read_info(path)
    bar_key, group_key = info.get("bar_key"), info.get("group_key")
    if not (isinstance(bar_key, str) and isinstance(group_key, str)):
        bar_key, group_key = _guess_keys([bar for bar, _, _ in cells], [group for _, group, _ in cells])
    how = f"{info.get('performance_aggregation')} of {info.get('performance_metric')}"
    notes = [f"{path.name} holds finished scores ({how}), which cannot be recomputed."] if info else []
    runs = []
    for bar, group, scores in cells:
        said = {bar_key: bar, group_key: group}
        for position, score in enumerate(scores):
            parsed = ParsedLog()
            parsed.add(SCORE, [0], [score], path.name, unit="")
            runs.append(
                RunLog(
                    id=f"{path}#{bar}/{group}/{position}",
                    path=str(path),
                    format="seed_scores",
                    algorithm=said.get("algorithm", None if bar_key == "task" else bar),
                    task=said.get("task"),
                    storage=said.get("storage", path.parent.parent.name),
                    experiment=said.get("experiment"),
                    config={
                        key: value for key, value in said.items() if key == group_key != "task" != bar_key
                    },
                    status="finished",
                    series=parsed.series,
                    skipped=parsed.skipped,
                    notes=(*notes, *parsed.notes),
                )
            )
    return runs


def seed_scores_bytes(scores: Mapping[str, Mapping[str, Sequence[float]]]) -> bytes:
    content = OrderedDict(
        (bar, OrderedDict((group, np.array(values, dtype=float)) for group, values in groups.items()))
        for bar, groups in scores.items()
    )
    return pickle.dumps(content, protocol=4)


def _cells(content: object, path: Path) -> list[tuple[str, str, Any]]:
    wrong = FormatError(f"{path} is not a dict of dicts with an array of scores in each. Check the file.")
    if not isinstance(content, Mapping) or not all(isinstance(inner, Mapping) for inner in content.values()):
        raise wrong
    cells, total = [], 0
    for bar, groups in content.items():
        for group, scores in groups.items():
            if isinstance(scores, list) and all(isinstance(score, int | float) for score in scores):
                scores = np.array(scores, dtype=float)
            if not isinstance(scores, np.ndarray) or scores.dtype.kind not in "fiu" or not scores.size:
                raise wrong
            # alfred's `last` leaves one number for each agent or episode.
            per_run = np.atleast_1d(scores)
            cells.append((str(bar), str(group), per_run.reshape(len(per_run), -1).mean(axis=1)))
            if (total := total + len(per_run)) > _MOST_RUNS:
                raise FormatError(
                    f"{path} holds over {_MOST_RUNS:,} scores. Check that it is the right file."
                )
    return cells


def _read_info(path: Path) -> dict[str, Any]:
    try:
        info = json.loads(read_limited(info_path(path), MAX_CONFIG_BYTES))
    except (FormatError, ValueError, RecursionError):
        return {}
    return info if isinstance(info, dict) else {}


def _guess_keys(bars: list[str], groups: list[str]) -> tuple[str, str]:
    """alfred does not record which of its four keys it used."""
    if all(group.isdigit() for group in groups):
        return "algorithm", "experiment"
    known = [any(name.lower() in KNOWN_ALGORITHMS for name in names) for names in (bars, groups)]
    return ("task", "algorithm") if known == [False, True] else ("algorithm", "task")
