"""Settles each run's algorithm and task by setting its path beside the others', or asks."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from rollscope.formats.logs.names import same_name
from rollscope.formats.logs.path_names import NEAREST, Guess, guess_names, names_an_algorithm
from rollscope.formats.logs.run import RunLog
from rollscope.naming_options import NamingOptions

_SHOWN = 4
Places = dict[tuple[int, int], str]
"""By a path's length and a place in it, the role of the familiar names that stand there."""


def name_runs(runs: Sequence[RunLog], naming: NamingOptions) -> tuple[list[RunLog], list[str]]:
    """The runs whose roles are established, and a question about any others."""
    laid_out = {run.id: _laid_out(run, said) for run in runs if (said := naming.split(run.names))}
    if naming.layout and runs and not laid_out:
        example = "/".join(runs[0].names[-NEAREST:])
        return [], [
            f"The layout '{naming.layout}' fits the end of no run's path, such as {example}. Correct it."
        ]
    pending = [run for run in runs if run.names and run.id not in laid_out and not _is_stated(run)]
    # Every run is looked at from the same folder down, so that a name above them all tells none apart.
    shared = sum(
        1
        for _ in takewhile(
            lambda level: len(set(level)) == 1, zip(*(run.names for run in pending), strict=False)
        )
    )
    start = max(0, min([shared, *(len(run.names) - NEAREST for run in pending)]))
    guesses = {run.id: _guess(run, start, _stated(run, "task")) for run in pending}
    places = _roles_by_place(pending)
    tasks = _unfamiliar_tasks([run for run in pending if not guesses[run.id].task], guesses, places, naming)
    guesses |= {run.id: _guess(run, start, tasks[run.id]) for run in pending if run.id in tasks}
    taskless, unclear = _on_one_task(
        [run for run in pending if not guesses[run.id].task], guesses, places, naming
    )
    placed = _with_variants([run for run in pending if guesses[run.id].task], guesses)
    named = laid_out | {run.id: run for run in (*placed, *taskless)}
    kept = [named.get(run.id, run) for run in runs if run.id not in unclear]
    return kept, [_question([run for run in runs if run.id in unclear], unclear, guesses)] if unclear else []


def _stated(run: RunLog, key: str) -> Any:
    return None if key in run.guessed else getattr(run, key)


def _is_stated(run: RunLog) -> bool:
    return bool(_stated(run, "algorithm") and _stated(run, "task"))


def _named(run: RunLog, algorithm: str | None, task: str | None) -> RunLog:
    found: dict[str, Any] = {"algorithm": algorithm, "task": task}
    found = {key: value for key, value in found.items() if _stated(run, key) is None}
    guessed = run.guessed.difference(found).union(key for key, value in found.items() if value)
    return replace(run, **found, guessed=guessed)


def _laid_out(run: RunLog, said: dict[str, str]) -> RunLog:
    if run.algorithm and not names_an_algorithm(run.algorithm):
        run = _named(run, None, run.task)
    told: dict[str, Any] = {
        key: int(text) if key == "seed" else text for key, text in said.items() if key not in run.corrected
    }
    return replace(run, **told, guessed=run.guessed.difference(told))


def _guess(run: RunLog, start: int, task: str | None) -> Guess:
    guess = guess_names(run.names[start:], task=task)
    if (algorithm := _stated(run, "algorithm")) is None:
        return guess
    inner, outer = (
        tuple(name for name in names if same_name(name) != same_name(algorithm))
        for names in (guess.inner, guess.outer)
    )
    return replace(guess, algorithm=algorithm, inner=inner, outer=outer)


def _with_variants(runs: Sequence[RunLog], guesses: dict[str, Guess]) -> list[RunLog]:
    """On one task, `ppo/small` and `ppo/large` are two set-ups, though no config says how they differ."""
    cells = defaultdict(list)
    for run in runs:
        guess = guesses[run.id]
        cells[guess.algorithm, guess.task].append(_named(run, guess.algorithm, guess.task))
    named = []
    for cell in cells.values():
        own = {
            run.id: guesses[run.id].inner + (guesses[run.id].outer if run.seed is None else ())
            for run in cell
            if "algorithm" in run.guessed and not run.config
        }
        variants = {key: "/".join(reversed(names)) or "." for key, names in _varying(own).items()}
        apart = len(set(variants.values())) > 1
        named += [
            replace(run, config={"folder": variants[run.id]}) if apart and run.id in own else run
            for run in cell
        ]
    return named


def _varying(names: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    counts = Counter(name for own in names.values() for name in set(own))
    return {key: tuple(name for name in own if counts[name] < len(names)) for key, own in names.items()}


def _unplaced(runs: Sequence[RunLog], guesses: dict[str, Guess]) -> dict[str, list[str]]:
    """The unfamiliar names that tell these runs apart, outermost first."""
    varying = _varying({run.id: guesses[run.id].inner + guesses[run.id].outer for run in runs})
    return {key: [name for name in own[::-1] if not names_an_algorithm(name)] for key, own in varying.items()}


def _unfamiliar_tasks(
    runs: Sequence[RunLog], guesses: dict[str, Guess], places: Places, naming: NamingOptions
) -> dict[str, str]:
    labels = {key: "/".join(own) for key, own in _unplaced(runs, guesses).items() if own}
    if naming.names_are:
        return labels if naming.names_are == "tasks" else {}
    # A name under which several algorithms ran is a task, and so is what stands where it does.
    met = {(label, guesses[key].algorithm) for key, label in labels.items() if guesses[key].algorithm}
    contested = [label for label, count in Counter(label for label, _ in met).items() if count > 1]
    ending = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, contested))})$")
    tasks = {}
    for run in runs:
        task = _in_place_of("task", run, guesses[run.id], places)
        if task is None and contested and (label := labels.get(run.id)):
            task = label if guesses[run.id].algorithm else (found := ending.search(label)) and found[0]
        if task:
            tasks[run.id] = task
    return tasks


def _on_one_task(
    runs: Sequence[RunLog], guesses: dict[str, Guess], places: Places, naming: NamingOptions
) -> tuple[list[RunLog], dict[str, str]]:
    """Runs that name no task share one, unless an unfamiliar name may be it. Those names come second."""
    unplaced, named, unclear = _unplaced(runs, guesses), [], {}
    for run in runs:
        algorithm = guesses[run.id].algorithm or _in_place_of("algorithm", run, guesses[run.id], places)
        label = "/".join(
            name for name in unplaced[run.id] if name != algorithm and naming.names_are != "seeds"
        )
        if label and not naming.names_are:
            unclear[run.id] = label
        elif (
            not (algorithm or label or naming.names_are or run.config)
            and run.seed is None
            and (run.id == run.path or run.format == "mlflow")
        ):
            label = PurePath(run.id).name  # Nothing says that runs named by a time or an id are seeds.
        if label and _stated(run, "algorithm"):
            named.append(_named(replace(run, config={**run.config, "folder": label}), None, None))
        else:
            named.append(_named(run, " ".join(filter(None, (algorithm, label))) or None, None))
    # One run under each name is only listed, and never ranked or averaged, so nothing rests on the answer.
    sizes = Counter(run.algorithm for run in named if run.id in unclear)
    return named, unclear if max(sizes.values(), default=0) > 1 else {}


def _roles_by_place(runs: Sequence[RunLog]) -> Places:
    roles = defaultdict(set)
    for depth, at, name in {(len(run.names), at, name) for run in runs for at, name in enumerate(run.names)}:
        guess = guess_names((name,))
        if found := "+".join(key for key in ("algorithm", "task") if getattr(guess, key)):
            roles[depth, at].add(found)
    return {place: own.pop() for place, own in roles.items() if len(own) == 1}


def _in_place_of(role: str, run: RunLog, guess: Guess, places: Places) -> str | None:
    """`mine/` beside `ppo/` is an algorithm, and `maze.csv` beside `cheetah-run.csv` is a task."""
    own = (name for at, name in enumerate(run.names) if places.get((len(run.names), at)) == role)
    bare = (each for name in own for each in (name, *guess_names((name,)).inner))
    return next((name for name in bare if name in guess.inner + guess.outer), None)


def _question(runs: Sequence[RunLog], unclear: dict[str, str], guesses: dict[str, Guess]) -> str:
    examples = list({unclear[run.id]: run for run in reversed(runs)}.items())[::-1]
    lines = [
        f"  '{label}' in {'/'.join(run.names[-3:])} (understood: algorithm "
        f"{guesses[run.id].algorithm or 'unknown'}, seed {'unknown' if run.seed is None else run.seed})"
        for label, run in examples[:_SHOWN]
    ]
    more = [f"  and {len(examples) - _SHOWN:,} more names"] if len(examples) > _SHOWN else []
    return "\n".join(
        [
            f"Are these names algorithms, tasks or seeds? Nothing says, so {len(runs):,} runs have no score.",
            *lines,
            *more,
            "Say which with --names-are algorithms, tasks or seeds, or spell the paths out, as in "
            "--layout '{task}/{algorithm}_seed{seed}'.",
        ]
    )
