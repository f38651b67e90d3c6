"""Decides which statistics a checkpoint runs with, and says so wherever that is an assumption."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.files import existing_path
from rollscope.formats.checkpoints.configs import literal_mapping
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.statistics import Statistics, read_statistics
from rollscope.formats.checkpoints.statistics_search import Candidate, find_statistics
from rollscope.formats.items import Item
from rollscope.formats.plan import Alternative, Overrides, StatisticsState

_MOST_ALTERNATIVES = 2
# Statistics count each env's first observation too, so they run a little ahead of the step count.
_SAME_MOMENT = 0.001


@dataclass(frozen=True, kw_only=True)
class Normalisation:
    state: StatisticsState
    path: Path | None = None
    statistics: Statistics | None = None
    notes: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()


def choose_normalisation(item: Item, run: Run, agent: SavedAgent, overrides: Overrides) -> Normalisation:
    configured = _configured(run)
    expected = agent.normalised if configured is None else configured
    candidates = [found for found in find_statistics(item, run) if not _is_something_else(found)]
    others = [
        Alternative(
            label=f"With the statistics in {found.path.name}",
            overrides=replace(overrides, statistics=str(found.path)),
        )
        for found in candidates[: _MOST_ALTERNATIVES + 1]
    ]
    without = Alternative(label="Without normalisation", overrides=replace(overrides, statistics="none"))

    if overrides.statistics == "none":
        left_out = expected or (bool(candidates) and expected is None)
        notes = ("Observations were left unnormalised, as asked.",) if left_out else ()
        return Normalisation(
            state="missing" if left_out else "unused", notes=notes, alternatives=tuple(others[:1])
        )
    if overrides.statistics is not None:
        path = existing_path(overrides.statistics)
        is_own = any(found.is_own and found.path == path for found in candidates)
        return Normalisation(
            state="matched" if is_own else "borrowed",
            path=path,
            statistics=read_statistics(path, agent.goal_keys),
            notes=(f"Observations were normalised with {path.name}, as asked.",),
            alternatives=(without,),
        )
    if not candidates:
        return _without_statistics(run, agent, expected)
    if expected is False and configured is None:
        return Normalisation(state="unused", alternatives=tuple(others[:1]))
    if expected is False and not run.config.get("normalize"):
        return Normalisation(state="unused")

    best = candidates[0]
    statistics = read_statistics(best.path, agent.goal_keys)
    if statistics.observations is None:
        return Normalisation(state="unused", path=best.path, statistics=statistics)
    # Final models of several seeds all stop at one step, so there the count proves nothing.
    is_snapshot = best.is_same_run and item.details.get("role") != "final"
    same_moment = is_snapshot and abs(statistics.count / max(item.step or 0, 1) - 1) < _SAME_MOMENT
    chosen = Normalisation(state="matched", path=best.path, statistics=statistics, alternatives=(without,))
    if best.is_own or same_moment:
        return chosen
    note = (
        f"This checkpoint has no normalisation statistics of its own, so it borrowed {best.path.name}, "
        f"saved after {statistics.count:,.0f} observations."
    )
    return replace(chosen, state="borrowed", notes=(note,), alternatives=(*others[1:], without))


def _is_something_else(found: Candidate) -> bool:
    """A name such as `stats.pkl` may be anything. One that says `normalize` has to be readable."""
    if re.search("normali[sz]e|env_stat", found.path.name, re.IGNORECASE):
        return False
    try:
        read_statistics(found.path)
    except FormatError:
        return True
    return False


def _without_statistics(run: Run, agent: SavedAgent, expected: bool | None) -> Normalisation:
    if expected:
        # A bare state dict can only be suspected, from the script that usually writes such names.
        certain = not agent.sizes_only or bool(run.config)
        note = (
            f"This agent was {'' if certain else 'probably '}trained on normalised observations, but its "
            "statistics were not saved with it, so it ran on raw ones and may score far below its true level."
        )
        return Normalisation(state="missing", notes=(note,))
    return Normalisation(state="unknown" if expected is None and not run.arguments else "unused")


def _configured(run: Run) -> bool | None:
    """Whether config.yml asks for normalised observations. It may say so as text: `dict(norm_obs=True)`."""
    setting = run.config.get("normalize")
    if isinstance(setting, str):
        words = {"true": True, "false": False, "": False}
        setting = words.get(setting.strip().lower(), literal_mapping(setting))
        if setting is None:
            raise FormatError(
                f"'normalize' in {run.config_folder}/config.yml is more than plain values, and is never "
                "evaluated. Write it as true, false, or like dict(norm_obs=True, norm_reward=False)."
            )
    if isinstance(setting, dict):
        return bool(setting.get("norm_obs", True))
    if "NormalizeObservation" in str(run.config.get("env_wrapper")):
        return True
    return None if setting is None else bool(setting)
