"""Counts a run once, though it was logged in several places, or resumed in another folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from rollscope.formats.logs.names import is_score, same_name
from rollscope.formats.logs.path_names import guess_names, names_a_seed, names_an_algorithm, without_stamp
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Series

_SAMPLED_POINTS = 50
_TELLING_VALUES = 10
_WORD = re.compile(r"[^\W_]+")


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
        keys = list(_fingerprints(run))
        candidates = ((key, kept[owner]) for key in keys for owner in owners[key])
        twin = next((other for key, other in candidates if _is_copy(run, other, key[0])), None)
        if twin is None:
            kept[run.id] = run
            for key in keys:
                owners[key].append(run.id)
        else:
            kept[twin.id] = replace(twin, series={**run.series, **twin.series})
    return [kept[run.id] for run in runs if run.id in kept]


def _fingerprints(run: RunLog) -> Iterator[tuple[Hashable, ...]]:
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
        str(other.config.get(key, value)) != str(value)
        for key, value in run.config.items()
        if key != "folder"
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


def join_resumed(runs: Sequence[RunLog]) -> list[RunLog]:
    """A log that starts where one other ends, and where nothing says otherwise, goes on with it."""
    related = defaultdict(list)
    for run in runs:
        if run.id == run.path and (curves := [each for name, each in run.series.items() if is_score(name)]):
            related[_shared_names(run)].append((max(curves, key=lambda curve: curve.steps[0]), run))
    replaced: dict[str, RunLog | None] = {}
    for members in related.values():
        chains: list[tuple[Series, RunLog]] = []
        for curve, run in sorted(members, key=lambda member: member[0].steps[0]):
            before = [each for each in chains if _continues(each[0], curve)] if _starts_late(curve) else []
            if len(before) == 1:
                chains.remove(before[0])
                run = _joined(before[0][1], run, curve.steps[0])
                replaced |= {before[0][1].id: None, run.id: run}
            chains.append((curve, run))
    return [kept for run in runs if (kept := replaced.get(run.id, run))]


def _shared_names(run: RunLog) -> tuple[object, ...]:
    """What the parts of one training share. A bare number at the end of a name may count the parts."""
    familiar = guess_names(run.names[-2:]).algorithm if "algorithm" in run.guessed else None
    words = tuple(same_name(word) for word in _WORD.findall(familiar or "") if names_an_algorithm(word))
    has_seed = "seed" not in run.guessed or any(names_a_seed(n) and not n.isdigit() for n in run.names[-3:])
    algorithm = words if "algorithm" in run.guessed else run.algorithm
    return tuple(map(without_stamp, run.names[:-1])), algorithm, run.task, run.seed if has_seed else None


def _starts_late(curve: Series) -> bool:
    return len(curve.steps) > 1 and bool(curve.steps[0] > 1.5 * np.diff(curve.steps).mean())


def _continues(earlier: Series, later: Series) -> bool:
    # A job resumes from a checkpoint, which may be older than the end of its log.
    first, last = earlier.steps[0], earlier.steps[-1]
    gap = 2 * max(np.diff(earlier.steps).max(initial=0), np.diff(later.steps).max())
    return (
        len(earlier.steps) > 1
        and earlier.unit == later.unit
        and bool((first + last) / 2 < later.steps[0] <= last + gap)
    )


def _joined(earlier: RunLog, later: RunLog, resumed_at: float) -> RunLog:
    series = {**earlier.series, **later.series}
    for name in earlier.series.keys() & later.series.keys():
        old, new = earlier.series[name], later.series[name]
        # A monitor counts from zero again.
        steps = (
            new.steps
            if new.steps[0] > (old.steps[0] + old.steps[-1]) / 2
            else new.steps + min(resumed_at, old.steps[-1])
        )
        kept = old.steps < steps[0]
        series[name] = replace(
            new, steps=np.append(old.steps[kept], steps), values=np.append(old.values[kept], new.values)
        )
    words = _WORD.findall(later.names[-1])
    shared = _WORD.sub(lambda word: word[0] if word[0] in words else "", without_stamp(earlier.names[-1]))
    return replace(
        later,
        names=(*later.names[:-1], shared),
        also_at=(*earlier.also_at, earlier.path),
        seed=earlier.seed,
        config=earlier.config,
        series=series,
        skipped=earlier.skipped + later.skipped,
        notes=(*earlier.notes, *later.notes),
    )
