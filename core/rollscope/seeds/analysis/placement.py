"""Decides what each run competes as, and where. Runs that were set up differently are kept apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from rollscope.errors import UsageError
from rollscope.formats.logs.path_names import without_seed
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Setting
from rollscope.seeds.options import FIXED_KEYS, CompareOptions
from rollscope.wording import listed

_UNSET = "unset"
_LONGEST_VALUE = 24


@dataclass(frozen=True)
class Place:
    name: str
    """What it competes as: by default its algorithm, with any setting that tells it from a namesake."""
    task: str
    """Where it competes: by default its task, and never several tasks together."""


def varying_keys(runs: Sequence[RunLog]) -> list[str]:
    """The config keys in which these runs differ. A run with no config at all is no evidence."""
    configs = [run.config for run in runs if run.config]
    distinct = [dict(items) for items in {tuple(config.items()) for config in configs}]
    keys = sorted({key for config in distinct for key in config})
    return [key for key in keys if len({config.get(key) for config in distinct}) > 1]


def place_runs(runs: Sequence[RunLog], options: CompareOptions) -> tuple[dict[str, Place], list[str]]:
    """Each run's place by its id, and notes on what was kept apart or pooled."""
    name_key, task_key = options.keys
    _check_keys(runs, options.keys)
    show_task = task_key != "task" and len({run.task for run in runs}) > 1
    cells: dict[str, dict[str, list[RunLog]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        task = _label(run, task_key)
        cells[_label(run, name_key)][f"{_label(run, 'task')} · {task}" if show_task else task].append(run)

    places, notes = {}, []
    for name, tasks in cells.items():
        differences = {task: _differences(members, options) for task, members in tasks.items()}
        for task, members in tasks.items():
            keys = list(next(iter(differences[task].values())))
            apart = [] if options.pool else _telling_keys(keys, members, differences[task])
            for run in members:
                settings = ", ".join(_setting(key, differences[task][run.id][key]) for key in apart)
                places[run.id] = Place(f"{name} ({settings})" if settings else name, task)
            if keys:
                outcome = "they are scored apart" if apart else "they were pooled all the same"
                notes.append(f"The runs of {name} on {task} differ in {listed(keys)}; {outcome}.")
    return places, notes


def _check_keys(runs: Sequence[RunLog], keys: Sequence[str]) -> None:
    for key in keys:
        if key not in FIXED_KEYS and not any(key in run.config for run in runs):
            choices = [*FIXED_KEYS, *varying_keys(runs)]
            nearest = get_close_matches(key, choices, n=len(FIXED_KEYS), cutoff=0)
            raise UsageError(f"No run has the key '{key}'. The nearest are: {', '.join(nearest)}.")


def _label(run: RunLog, key: str) -> str:
    if key not in FIXED_KEYS:
        return _setting(key, run.config.get(key))
    value = getattr(run, key)
    if value is None:
        return f"unnamed {key}"
    return f"experiment {value}" if key == "experiment" and value.isdigit() else str(value)


def _setting(key: str, value: Setting) -> str:
    if key in ("algorithm", "folder"):
        return str(value)
    return f"{key}={_UNSET if value is None else value}"


def _differences(runs: Sequence[RunLog], options: CompareOptions) -> dict[str, dict[str, Setting]]:
    """For each run, the settings that not all of these runs share."""
    keys = varying_keys(runs)
    found = {run.id: {key: run.config.get(key) for key in keys} for run in runs}
    if "algorithm" not in options.keys and len({run.algorithm for run in runs}) > 1:
        found = {run.id: {"algorithm": run.algorithm, **found[run.id]} for run in runs}
    # One seed twice with the same settings, in different folders, is two experiments that do not say how.
    seeds = [(run.seed, *found[run.id].values()) for run in runs if run.seed is not None]
    if len(set(seeds)) < len(seeds):
        folders = {run.id: without_seed(run.path) for run in runs}
        shared = set.intersection(*map(set, folders.values()))
        own = {key: "/".join(part for part in parts if part not in shared) for key, parts in folders.items()}
        if len(set(own.values())) > 1:
            found = {key: {**settings, "folder": own[key] or "."} for key, settings in found.items()}
    return found


def _telling_keys(
    keys: list[str], runs: Sequence[RunLog], settings: Mapping[str, Mapping[str, Setting]]
) -> list[str]:
    """As few keys as tell every set-up from the others, since they become part of a name."""
    values = {key: [settings[run.id][key] for run in runs] for key in keys}
    if len({run.seed for run in runs}) == len(runs) > 2:
        # Text that is different in every seed is a run's name under a key that is new to us.
        texts = [key for key in keys if all(isinstance(value, str) for value in values[key])]
        names = {key for key in texts if len(set(values[key])) == len(runs)} - {"algorithm"}
        keys = [key for key in keys if key not in names]

    def set_ups(chosen: list[str]) -> int:
        return len(set(zip(*(values[key] for key in chosen), strict=True)))

    def is_short(key: str) -> bool:
        return all(len(str(value)) <= _LONGEST_VALUE for value in values[key])

    chosen = ["algorithm"] if "algorithm" in keys else []
    while set_ups(chosen) < set_ups(keys):
        chosen.append(max(keys, key=lambda key: (set_ups([*chosen, key]), is_short(key))))
    return chosen
