"""Counts a run once, though it was logged in several places."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from rollscope.formats.logs.names import is_score, same_name
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.logs.run import RunLog

_SAMPLED_POINTS = 50
_TELLING_VALUES = 10


def one_spelling(runs: Sequence[RunLog]) -> list[RunLog]:
    """`PPO` and `ppo` are one name, as are `dog-run` and `dog_run`. The commonest spelling stands."""

    def key(name: str) -> str:
        return re.sub(r"(?<=[^\W_])[_ -](?=[^\W_])", "_", same_name(name))

    spellings: dict[str, str] = {}
    for name, _ in Counter(name for run in runs for name in (run.algorithm, run.task) if name).most_common():
        spellings.setdefault(key(name), name.strip())

    def spell(name: str | None) -> str | None:
        return name and spellings[key(name)]

    return [
        run
        if (spell(run.algorithm), spell(run.task)) == (run.algorithm, run.task)
        else replace(run, algorithm=spell(run.algorithm), task=spell(run.task))
        for run in runs
    ]


def merge_copies(runs: Sequence[RunLog]) -> list[RunLog]:
    """Fold each copy into the run's richest record, which gains any metric that only the copy has."""
    kept: dict[str, RunLog] = {}
    owners: dict[Hashable, list[str]] = defaultdict(list)
    paths = {run.path for run in runs}
    # A table that was exported from these very runs adds nothing.
    originals = [run for run in runs if not (paths.intersection(run.also_at) - {run.path})]
    for run in sorted(originals, key=lambda run: (run.format in ("table", "seed_scores"), len(run.guessed))):
        marks = list(_marks(run))
        candidates = ((mark, kept[owner]) for mark in marks for owner in owners[mark])
        twin = next((other for mark, other in candidates if _is_copy(run, other, mark[0])), None)
        if twin is None:
            kept[run.id] = run
            for mark in marks:
                owners[mark].append(run.id)
        else:
            kept[twin.id] = replace(twin, series={**run.series, **twin.series})
    return [kept[run.id] for run in runs if run.id in kept]


def _marks(run: RunLog) -> Iterator[tuple[Hashable, ...]]:
    if run.seed is not None and "seed" not in run.guessed:
        yield "names", run.algorithm, run.task, run.seed
    if "seed" in run.guessed and run.names and (own := guess_names(run.names[-1:])).seed is not None:
        yield "file", run.algorithm, run.task, own, run.names[-2] if own.algorithm is None else None
    for series in {id(each): each for name, each in run.series.items() if is_score(name)}.values():
        stride = 1 + len(series.values) // _SAMPLED_POINTS
        # TensorBoard keeps single precision. A long curve is known by its values, as an array holds no more.
        points = (
            np.array([series.steps[::stride], series.values[::stride]]).clip(-1e38, 1e38).astype(np.float32)
        )
        if (variety := len(set(points[1].tolist()))) > 2:
            yield "curve", run.algorithm, (points[1] if variety > _TELLING_VALUES else points).tobytes()


def _is_copy(run: RunLog, other: RunLog, evidence: Hashable) -> bool:
    if run.path == other.path or any(
        other.config.get(key, value) != value for key, value in run.config.items() if key != "folder"
    ):
        return False
    apart = not set(run.format.split("+")) & set(other.format.split("+"))
    if evidence == "names":
        return apart
    if evidence == "file":  # An array beside its events, or one table for training and one for evaluation.
        return run.format == "table" and (apart or run.names[:-1] == other.names[:-1])
    return all(
        getattr(run, key) == getattr(other, key)
        or (apart and (key in run.guessed or getattr(run, key) is None))
        for key in ("task", "seed")
    )
