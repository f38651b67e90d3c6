"""Every training method, and a request to train one: its settings, the seeds and a grid."""

import difflib
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from rollscope.errors import UsageError
from rollscope.hierarchy.methods import LEVEL_METHODS
from rollscope.imitation.methods import IMITATION_METHODS
from rollscope.learning.protocol import Family, Method, Trainer, TrainingConfig, Variant, single_agent_envs
from rollscope.options import REQUIRED, Option, Options, declared, option
from rollscope.teams.methods import METHODS as TEAM_METHODS
from rollscope.training.agent_options import ALGORITHMS, AgentConfig
from rollscope.user_code import imported_modules

MOST_RUNS = 200
MOST_WORKERS = 1024
_MOST_SEED = 2**31 - 1
FAMILY_TITLES: Mapping[Family, str] = {
    "agent": "Single agent",
    "hierarchy": "Hierarchy",
    "imitation": "Imitation",
    "team": "Team",
}


def _agent_trainer() -> Trainer:
    from rollscope.training import single_agent

    return single_agent


def _agent_method(name: str) -> Method:
    title, _, actions = ALGORITHMS[name]
    return Method(
        name=name,
        aliases=(title,),
        title=title,
        summary=f"Stable-Baselines3's {title}" + ("" if actions == "any" else f", for {actions} actions"),
        family="agent",
        config=AgentConfig,
        trainer=_agent_trainer,
        envs=partial(single_agent_envs, "Pendulum-v1" if actions == "continuous" else "CartPole-v1"),
        score="training_return",
    )


METHODS = (*map(_agent_method, ALGORITHMS), *LEVEL_METHODS, *IMITATION_METHODS, *TEAM_METHODS)
"""A new family of methods is one more entry here."""


def find_method(name: str, env: object = None) -> Method:
    """The name may be spelled in any case. `ddpg` on a team's env is the team algorithm."""
    wanted = _plain(name)
    if env and isinstance(env, str):
        for method in METHODS:
            if method.shared_name and method.shared_name[0] == wanted and method.shared_name[1](env):
                return method
    for method in METHODS:
        if wanted in map(_plain, (method.name, *method.aliases)):
            return method
    names = ", ".join(method.name for method in METHODS)
    raise UsageError(f"There is no training method '{name}'. Choose from {names}.")


def _plain(name: str) -> str:
    return re.sub("[-_]", "", str(name).lower())


@dataclass(frozen=True, kw_only=True)
class LaunchOptions(Options):
    out: str | None = option(
        None, "each run gets a folder in here", metavar="FOLDER", usual="in the workspace, and in the Library"
    )
    workers: int | None = option(
        None, "runs to train at once; the rest queue", low=1, high=MOST_WORKERS, usual="one for each core"
    )


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """Plain JSON throughout. Make one with `checked`."""

    method_name: str
    settings: Mapping[str, Any]
    """Only those that differ from their defaults."""
    seeds: Sequence[int]
    grid: Mapping[str, Sequence[Any]]
    """The values to try, by the name of a setting or of an entry in one, as in `hyperparameters.tau`."""
    out: str | None
    imports: Sequence[str] = ()
    """The user's modules that were loaded when it was made."""

    @classmethod
    def checked(
        cls,
        method: str,
        settings: Mapping[str, Any],
        *,
        seeds: Iterable[int] = (0,),
        grid: Mapping[str, Iterable[Any]] | None = None,
        out: str | None = None,
    ) -> Self:
        found = find_method(method, settings.get("env"))
        values = {name: setting_named(found, name).checked(value) for name, value in settings.items()}
        axes = dict(_axis(found, name, tried) for name, tried in (grid or {}).items())
        kept = {}
        for one in declared(found.config):
            if (value := values.get(one.name, one.default)) is REQUIRED or value in ((), ""):
                raise UsageError(f"{found.title} needs {one.flag}: {one.summary}.")
            if value != one.default and one.name not in axes:
                kept[one.name] = json.loads(json.dumps(value))
        request = cls(
            method_name=found.name, settings=kept, seeds=_seeds(seeds), grid=axes, out=out, imports=_imports()
        )
        if request.count > MOST_RUNS:
            raise UsageError(
                f"That is {request.count:,} runs, and a launch takes {MOST_RUNS}. Try fewer values or seeds."
            )
        request.variants()
        return request

    def as_recorded(self, recorded: Mapping[str, Any]) -> Self:
        """With the choices that its runs were trained under, where the default has changed since."""
        changed = {
            one.name: recorded[one.name]
            for one in declared(self.method.config)
            if one.choices and one.applies(self.settings) and one.name not in self.grid
            if recorded.get(one.name) in one.choices and recorded[one.name] != one.default
        }
        return replace(self, settings={**changed, **self.settings})

    @property
    def method(self) -> Method:
        return find_method(self.method_name)

    @property
    def trained_on(self) -> str:
        """The env, or else the first of the demonstrations."""
        return str(self.settings.get("env") or Path(self.settings["demos"][0]).stem)

    @property
    def title(self) -> str:
        reward = self.settings.get("reward")
        return f"{self.method.title} on {self.trained_on}" + (f", paid {Path(reward).stem}" if reward else "")

    @property
    def count(self) -> int:
        return len(self.seeds) * prod(map(len, self.grid.values()))

    def variants(self) -> list[tuple[Variant, TrainingConfig]]:
        found = []
        for number, chosen in enumerate(product(*self.grid.values()), start=1):
            values, settings = dict(zip(self.grid, chosen, strict=True)), dict(self.settings)
            for path, value in values.items():
                name, _, entry = path.partition(".")
                settings[name] = {**settings.get(name, {}), entry: value} if entry else value
            found.append((Variant(number=number, values=values), self.method.config(**settings)))
        return found

    def command(self) -> list[str]:
        """The words of the command that makes the same request."""
        words = ["rollscope", "train", self.method_name]
        for name, value in self.settings.items():
            words += _flag_words(setting_named(self.method, name), value)
        words += ["--seed", *map(str, self.seeds)]
        for name, values in self.grid.items():
            words += ["--grid", f"{name}={grid_text(values)}"]
        words += _with_value("--out", self.out) if self.out else []
        return words + [word for module in self.imports for word in _with_value("--import", module)]


def setting_named(method: Method, name: str) -> Option:
    known = {one.name: one for one in declared(method.config)}
    if name not in known:
        close = difflib.get_close_matches(name, [*known, "seeds"], n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
        raise UsageError(f"{method.title} has no setting '{name}'. {hint}")
    return known[name]


def can_vary(one: Option) -> bool:
    """An env or a file makes another experiment, not another point of this one."""
    return one.kind in (bool, int, float) or bool(one.choices)


def grid_text(values: Sequence[Any]) -> str:
    """
    >>> grid_text([0.001, True, [64, 64]]), grid_text(["ppo", "sac"]), grid_text(["1", "auto"])
    ('0.001,true,[64,64]', 'ppo,sac', '"1","auto"')
    """
    if all(isinstance(value, str) for value in values) and grid_values(",".join(values)) == list(values):
        return ",".join(values)
    return json.dumps(list(values), separators=(",", ":"))[1:-1]


def grid_values(text: str) -> list[Any]:
    """Values between commas: JSON, or else words."""
    try:
        return list(json.loads(f"[{text}]"))
    except (ValueError, RecursionError):
        return [_word(part.strip()) for part in text.split(",") if part.strip()]


def _word(text: str) -> Any:
    for read in (json.loads, float):
        try:
            return read(text)
        except (ValueError, RecursionError):
            continue
    return {"True": True, "False": False}.get(text, text)


def _axis(method: Method, path: str, tried: Iterable[Any]) -> tuple[str, list[Any]]:
    name, dot, entry = path.partition(".")
    one = setting_named(method, name.replace("-", "_"))
    if not (one.kind is dict and entry.isidentifier() if dot else can_vary(one)):
        of_entry = f"Name one of its entries, as in {one.name}.NAME"
        fix = of_entry if one.kind is dict else "Launch once for each"
        raise UsageError(f"A grid cannot vary {path}. {fix}.")
    given = list(tried) if isinstance(tried, Iterable) and not isinstance(tried, str) else [tried]
    values = [one.checked({entry: value})[entry] if entry else one.checked(value) for value in given]
    if not values:
        raise UsageError(f"The grid has no values for {path}. Give some, between commas.")
    return one.name + dot + entry, list({json.dumps(value): value for value in values}.values())


def _seeds(given: Iterable[int]) -> list[int]:
    seeds = list(given) if isinstance(given, Iterable) else [given]
    if not seeds:
        raise UsageError("No seed was given. Give one for each run.")
    for seed in seeds:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) <= _MOST_SEED:
            raise UsageError(f"A seed is {seed!r}. Give whole numbers from 0 to {_MOST_SEED:,}.")
    return list(dict.fromkeys(map(int, seeds)))


def _flag_words(one: Option, value: Any) -> list[str]:
    if value is None:
        return [one.flag, "none"]
    if one.kind is bool:
        return [one.flag if value else f"--no-{one.flag[2:]}"]
    if one.kind is tuple:
        return [word for part in value for word in _with_value(one.flag, part)]
    return _with_value(one.flag, json.dumps(value) if one.kind is dict else str(value))


def _with_value(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _imports() -> list[str]:
    """A lone file goes by its path, since the command may be run from another folder."""
    modules = {name: sys.modules.get(name) for name in imported_modules()}
    return [
        name if "." in name or hasattr(module, "__path__") else getattr(module, "__file__", None) or name
        for name, module in modules.items()
    ]
