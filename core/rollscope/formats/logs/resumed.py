"""Joins the folders of a training that was stopped and resumed, and logged anew each time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.formats.logs.names import is_score, same_name
from rollscope.formats.logs.path_names import guess_names, names_a_seed, names_an_algorithm, without_stamp
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Series

_WORD = re.compile(r"[^\W_]+")


def join_resumed(runs: Sequence[RunLog]) -> list[RunLog]:
    """A log that starts where one other ends, and where nothing says otherwise, goes on with it."""
    kin = defaultdict(list)
    for run in runs:
        if run.id == run.path and (curves := [each for name, each in run.series.items() if is_score(name)]):
            kin[_kinship(run)].append((max(curves, key=lambda curve: curve.steps[0]), run))
    replaced: dict[str, RunLog | None] = {}
    for members in kin.values():
        chains: list[tuple[Series, RunLog]] = []
        for curve, run in sorted(members, key=lambda member: member[0].steps[0]):
            before = [each for each in chains if _continues(each[0], curve)] if _starts_late(curve) else []
            if len(before) == 1:
                chains.remove(before[0])
                run = _joined(before[0][1], run, curve.steps[0])
                replaced |= {before[0][1].id: None, run.id: run}
            chains.append((curve, run))
    return [kept for run in runs if (kept := replaced.get(run.id, run))]


def _kinship(run: RunLog) -> tuple[object, ...]:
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
