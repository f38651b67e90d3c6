"""Which env the code around a checkpoint makes, and with what arguments."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rollscope.formats.checkpoints.source_files import SourceFile, folders_with_sources

_TASK_ARGUMENTS: dict[str, dict[str, object]] = {
    "FrozenLake": {"is_slippery": None, "desc": None},
    "LunarLander": {"gravity": -10, "enable_wind": False, "wind_power": 15, "turbulence_power": 1.5},
    "BipedalWalker-": {"hardcore": False},
    "Pendulum": {"g": 10},
    "Taxi": {"is_rainy": False, "fickle_passenger": False},
    "Blackjack": {"natural": False, "sab": True},
}
"""With the values that change nothing. That a lake is slippery is worth knowing, as it spares a question."""
_SMALL_LAKES_LIMIT = 100
_ENV_ID = re.compile(r"""["']([A-Za-z][\w/-]{0,100}-v\d{1,3})["']""")
_MAKES = re.compile(r"\bmake(_vec(_env)?)?\(")
_CONTINUOUS = re.compile(r"\bcontinuous\W{1,4}True")
_TRAINS = re.compile(r"\.(learn|fit|backward|save|save_weights|dump)\(")
_OWN_CLASS = re.compile(r"class (\w+)\([\w.]*(?:Env|LunarLander|BipedalWalker)\b")
_OWN_ID = re.compile(r"""register\(\s*(?:id ?= ?)?f?["']([\w/-]{1,100})["']""")

Arguments = dict[str, Any]


def envs_in_sources(path: Path) -> set[str]:
    """The ids in the nearest code that has any, with the continuous variants that it makes of them."""
    return _nearest_ids(path)[1]


def own_envs_in_training(path: Path, env_id: str) -> list[str]:
    """The envs that the nearest code with any training both defines, and uses in a script that trains.

    None count if it registers `env_id` itself.
    """
    for _, files in folders_with_sources(path):
        if trainers := [one for one in files if _found(_TRAINS, one)]:
            own = [name for kind in (_OWN_ID, _OWN_CLASS) for one in files for name in _found(kind, one)]
            if not own or env_id in own:
                return []
            used = "\n".join(one.text for one in _naming(path, trainers) or trainers)
            return [name for name in own if re.search(rf"(?<!class )\b{name}[(,)\"']", used)]
    return []


def own_names(path: Path) -> str:
    """The end of its path, below the code that names envs. A project's own name says less than its code."""
    folder = _nearest_ids(path)[0]
    return "/".join(path.absolute().relative_to(folder).parts if folder else path.parts[-4:])


def arguments_in_sources(path: Path, env_id: str) -> list[Arguments]:
    """Each way in which the nearest code makes this env, by the arguments that change the task.

    Scripts that train come before those that only play, and the path may pick among the ways.
    """
    usual = next((names for env, names in _TASK_ARGUMENTS.items() if env_id.startswith(env)), {})
    for folder, files in folders_with_sources(path) if usual else ():
        makers = [(file, ways) for file in files if (ways := list(_ways(file, env_id, usual)))]
        if not makers:
            continue
        trainers = [(file, ways) for file, ways in makers if _found(_TRAINS, file)]
        ways = list({repr(sorted(way.items())): way for _, own in trainers or makers for way in own}.values())
        words = set(re.findall(r"[a-z]+", str(path.absolute().relative_to(folder)).lower()))
        if words & {"normal", "easy"}:
            return [way for way in ways if not way.get("hardcore")] or ways
        return [way for way in ways if way.get("hardcore") and "hardcore" in words] or ways
    return []


def _nearest_ids(path: Path) -> tuple[Path | None, set[str]]:
    for folder, files in folders_with_sources(path):
        if named := {name for one in files for name in _found(_ENV_ID, one)}:
            savers = (one for one in _naming(path, files) if _found(_TRAINS, one))
            named = {name for one in savers for name in _found(_ENV_ID, one)} or named
            is_continuous = any(_found(_CONTINUOUS, one) for one in files)
            return folder, named | {name.replace("-v", "Continuous-v") for name in named if is_continuous}
    return None, set()


def _naming(path: Path, files: list[SourceFile]) -> list[SourceFile]:
    """Those that have the checkpoint's name, which Stable-Baselines3 is given without its suffix."""
    name = re.compile(rf"""["'/]{re.escape(path.stem)}({re.escape(path.suffix)})?["']""")
    # A bare `model` or `actor` is as often a key.
    needle = path.stem if "_" in path.stem else path.name
    return [one for one in files if needle in one.text and name.search(one.text)]


@lru_cache(maxsize=2048)  # Every checkpoint of a run asks the same of the same scripts.
def _found(pattern: re.Pattern[str], file: SourceFile) -> list[str]:
    return pattern.findall(file.text)


@lru_cache(maxsize=256)
def _calls_that_make(file: SourceFile, env_id: str) -> list[ast.Call]:
    nodes = file.nodes if _MAKES.search(file.text) else ()
    return [node for node in nodes if isinstance(node, ast.Call) and _may_make(node, env_id)]


def _ways(file: SourceFile, env_id: str, usual: Arguments) -> Iterator[Arguments]:
    for call in _calls_that_make(file, env_id):
        given = dict(_keywords(call))
        values = {name: _literal(node) for name, node in given.items()}
        way = {name: one for name, one in values.items() if name in usual and one not in (None, usual[name])}
        if not way.get("enable_wind"):
            way = {name: one for name, one in way.items() if not name.endswith("_power")}
        # `FrozenLake-v1` keeps its own time limit on the large map, which is half that of `FrozenLake8x8-v1`.
        if env_id.startswith("FrozenLake8x8") and values.get("map_name") == "8x8":
            way["max_episode_steps"] = values.get("max_episode_steps") or _SMALL_LAKES_LIMIT
        yield way
        is_open = ("hardcore" in given and values["hardcore"] is None) or (
            None in given and "hardcore" in file.text
        )
        if is_open and "hardcore" in usual:
            yield {**way, "hardcore": True}


def _keywords(call: ast.Call) -> Iterator[tuple[Any, ast.expr]]:
    """With those that Stable-Baselines3's `make_vec_env` passes on. The name of `**others` is None."""
    for one in call.keywords:
        if one.arg != "env_kwargs":
            yield one.arg, one.value
        elif isinstance(one.value, ast.Dict):
            names = (getattr(key, "value", None) for key in one.value.keys)
            yield from zip(names, one.value.values, strict=True)
        elif isinstance(one.value, ast.Call):
            yield from _keywords(one.value)
        else:
            yield None, one.value


def _literal(node: ast.expr) -> object:
    """None for anything but numbers, text and flags, alone or in a list."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    return None


def _may_make(call: ast.Call, env_id: str) -> bool:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    first = next(iter(call.args or [one.value for one in call.keywords if one.arg in ("id", "env_id")]), None)
    if isinstance(first, ast.Constant):
        is_this_env = env_id.startswith(str(first.value).partition("-v")[0])
        return is_this_env and name in ("make", "make_vec", "make_vec_env")
    if name == "make_vec_env":  # It may be given a function, whose own call counts.
        return any(one.arg == "env_kwargs" for one in call.keywords)
    return first is not None and isinstance(call.func, ast.Attribute) and name in ("make", "make_vec")
