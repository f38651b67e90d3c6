"""Gathers runs from folders, tables, frames and rollouts, with the user's corrections applied."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.logs.answers import Answers
from rollscope.formats.logs.discovery import Found, Source, SourceCache, find_sources
from rollscope.formats.logs.naming import name_runs
from rollscope.formats.logs.resumed import join_resumed
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Reading
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.seeds.analysis.placement import varying_keys
from rollscope.seeds.analysis.repeats import merge_copies, one_spelling
from rollscope.seeds.analysis.scoring import offered_metrics
from rollscope.seeds.from_rollouts import runs_from_rollouts
from rollscope.wording import counted
from rollscope.workspace.folders import source_path
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    import pandas as pd

RunSource: TypeAlias = "PathLike | pd.DataFrame | Rollout | Rollouts"
CORRECTABLE = ("algorithm", "task", "seed")
_CORRECTIONS = "seeds.corrections.v1"
_ANSWERS = "seeds.answers.v1"
_readings = SourceCache()


@dataclass(frozen=True, kw_only=True, eq=False)
class RunSet:
    """The same object comes back for as long as no file and no correction has changed."""

    runs: tuple[RunLog, ...] = field(repr=False)
    paths: tuple[Path, ...]
    notes: tuple[str, ...]
    problems: tuple[str, ...]
    """One message for each file that could not be read, and each question about what a name means."""
    questions: tuple[str, ...]
    """Those of the problems that are questions."""
    answers: Answers
    rollouts: tuple[Rollout, ...] = ()
    frames: int = 0
    """How many DataFrames were among the sources."""
    derived: dict[Any, Any] = field(default_factory=dict, repr=False)
    """What has been computed from these runs, which is thus forgotten with them."""

    @cached_property
    def metrics(self) -> list[str]:
        return offered_metrics(self.runs)

    @cached_property
    def config_keys(self) -> list[str]:
        return varying_keys(self.runs)


def load_runs(sources: Sequence[RunSource], answers: Answers | None = None) -> RunSet:
    """With no `answers`, any that were kept for these paths apply."""
    paths = tuple(source_path(source) for source in sources if isinstance(source, str | os.PathLike))
    corrections = json.dumps(open_workspace().settings.get(_CORRECTIONS, {}))
    if answers is None or answers == Answers():
        answers = _kept_answers(paths)
    if len(paths) == len(sources):
        return _load_files(paths, find_sources(paths), corrections, answers)
    found = [_readings.read(source, answers) for source in find_sources(paths)]
    rollouts: list[Rollout] = []
    for place, source in enumerate(sources):
        if isinstance(source, Rollout | Rollouts):
            rollouts += source if isinstance(source, Rollouts) else [source]
        elif not isinstance(source, str | os.PathLike):
            name = f"DataFrame {place + 1}" if len(sources) > 1 else "DataFrame"
            found.append(_read_frame(source, name, answers))
    found.append(Found(runs=tuple(runs_from_rollouts(rollouts))))
    frames = sum(not isinstance(source, str | os.PathLike | Rollout | Rollouts) for source in sources)
    return replace(_gather(paths, found, corrections, answers), rollouts=tuple(rollouts), frames=frames)


def correct_run(run_id: str, **names: str | int | None) -> None:
    """Keep the right algorithm, task or seed for a run. None or empty text goes back to what was found."""
    settings = open_workspace().settings
    corrections = settings.get(_CORRECTIONS, {})
    own = corrections.get(short_path(run_id), {})
    for key, value in names.items():
        if key not in CORRECTABLE:
            raise UsageError(f"A run's '{key}' cannot be corrected. Choose from: {', '.join(CORRECTABLE)}.")
        text = "" if value is None else str(value).strip()
        if key == "seed" and text and not text.isdecimal():
            raise UsageError(f"The seed is '{text}'. Give a whole number.")
        own.pop(key, None)
        if text:
            own[key] = int(text) if key == "seed" else text
    settings.set(_CORRECTIONS, corrections | {short_path(run_id): own})


def keep_answers(paths: Sequence[Path], answers: Answers) -> None:
    settings = open_workspace().settings
    settings.set(_ANSWERS, settings.get(_ANSWERS, {}) | {_answers_key(paths): asdict(answers)})


def _kept_answers(paths: Sequence[Path]) -> Answers:
    kept = open_workspace().settings.get(_ANSWERS, {}).get(_answers_key(paths)) if paths else None
    return Answers(**kept | {"columns": tuple(map(tuple, kept["columns"]))}) if kept else Answers()


def _answers_key(paths: Sequence[Path]) -> str:
    return "\n".join(sorted(map(short_path, paths)))


def forget_readings() -> None:
    """Read every log again the next time, whether or not it seems to have changed."""
    _readings.clear()
    _load_files.cache_clear()


@lru_cache(maxsize=2)
def _load_files(
    paths: tuple[Path, ...], sources: tuple[Source, ...], corrections: str, answers: Answers
) -> RunSet:
    return _gather(paths, [_readings.read(source, answers) for source in sources], corrections, answers)


def _read_frame(frame: object, name: str, answers: Answers) -> Found:
    import pandas as pd

    from rollscope.formats.logs.score_tables import runs_from_frame

    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"A {type(frame).__name__} cannot be compared. Give paths, DataFrames or rollouts.")
    reading = Reading()
    runs = runs_from_frame(frame, name, reading, answers)
    return Found(runs=tuple(runs), notes=tuple(reading.notes))


def _gather(paths: tuple[Path, ...], found: Sequence[Found], corrections: str, answers: Answers) -> RunSet:
    kept = json.loads(corrections)
    whole = join_resumed([run for each in found for run in each.runs])
    runs, questions = name_runs(
        [_corrected(run, kept.get(short_path(run.id)) if kept else None) for run in whole], answers
    )
    distinct = merge_copies(one_spelling(runs))
    notes = [note for each in found for note in each.notes]
    if resumed := sum(bool(run.also_at) and run.id == run.path for run in runs):
        notes.append(
            f"Folders whose steps go on from one another were joined, into {counted(resumed, 'run')}."
        )
    if copies := len(runs) - len(distinct):
        notes.append(
            f"{counted(copies, 'log')} repeated a run that was logged elsewhere too; each run counts once."
        )
    problems = (*questions, *(problem for each in found for problem in each.problems))
    return RunSet(
        runs=tuple(distinct),
        paths=paths,
        notes=tuple(notes),
        problems=problems,
        questions=tuple(questions),
        answers=answers,
    )


def _corrected(run: RunLog, names: dict[str, Any] | None) -> RunLog:
    if not names:
        return run
    return replace(run, **names, guessed=run.guessed.difference(names), corrected=frozenset(names))
