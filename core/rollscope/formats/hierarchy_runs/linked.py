"""The spec of a hierarchy whose levels are ordinary checkpoints or functions, and its loader."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from rollscope import user_code
from rollscope.envs.factory import make_env
from rollscope.envs.spaces import Space
from rollscope.formats.checkpoints.loading import load_checkpoint_policy
from rollscope.formats.checkpoints.sb3_numpy import load_in_numpy, runs_in_numpy
from rollscope.policies.linked import Feed, Level, Link, LinkedPolicy
from rollscope.policies.mlp import MlpPolicy
from rollscope.records import from_json
from rollscope.specs import EnvSpec, PolicySpec

Functions = Mapping[str, Callable[..., Any]]
"""Those that were given as objects, by name. Any other is a `module:name` in a trusted module."""
_INDICES = re.compile(r"-?\d+(,-?\d+)*")


@dataclass(frozen=True, kw_only=True)
class LevelSpec:
    policy: PolicySpec
    """Of the kind `function`, it has the option `name`."""
    feed: Feed
    view: EnvSpec | None = None
    """The stand-in env that a checkpoint was planned on."""


def linked_spec(high: LevelSpec | None, lows: Sequence[LevelSpec], link: Link) -> PolicySpec:
    levels = {"low" if len(lows) == 1 else f"skill {place}": low for place, low in enumerate(lows)}
    levels |= {"high": high} if high else {}
    return PolicySpec(
        kind="linked",
        files={
            f"{name}/{role}": ref for name, one in levels.items() for role, ref in one.policy.files.items()
        },
        options={
            "link": asdict(link),
            # A list, since JSON may reorder keys. Paths stay out of it, and so out of the cache key.
            "levels": [
                [name, asdict(replace(one, policy=replace(one.policy, files={})))]
                for name, one in levels.items()
            ],
        },
    )


def load_linked(spec: PolicySpec, state_space: Space, functions: Functions) -> LinkedPolicy:
    link, levels = from_json(Link, spec.options["link"]), {}
    for name, stored in spec.options["levels"]:
        level, prefix = from_json(LevelSpec, stored), f"{name}/"
        files = {
            role.removeprefix(prefix): ref for role, ref in spec.files.items() if role.startswith(prefix)
        }
        levels[name] = load_level(
            replace(level, policy=replace(level.policy, files=files)), state_space, functions
        )
    high = levels.pop("high", None)
    return LinkedPolicy(high, list(levels.values()), link, goal_reader(link.goal_from, functions))


def load_level(level: LevelSpec, state_space: Space, functions: Functions) -> Level:
    if level.view is None:
        return Level(find_function(level.policy.options["name"], functions), level.feed, state_space, None)
    view = make_env(level.view)
    quick = load_in_numpy(level.policy, view.action_space) if runs_in_numpy(level.policy) else None
    policy = quick if isinstance(quick, MlpPolicy) else load_checkpoint_policy(level.policy, view)
    return Level(policy, level.feed, state_space, view if level.view.wrappers else None)


def find_function(name: str, functions: Functions) -> Callable[..., Any]:
    return functions[name] if name in functions else user_code.resolve(name)


def goal_reader(goal_from: str | None, functions: Functions) -> Callable[[Any], Any] | None:
    """From indices into a flat state, a function's name, or the key of a dict state."""
    if goal_from is None:
        return None
    if _INDICES.fullmatch(goal_from):
        indices = list(map(int, goal_from.split(",")))
        return lambda state: np.ravel(state)[indices]
    return (
        find_function(goal_from, functions)
        if goal_from in functions or ":" in goal_from
        else itemgetter(goal_from)
    )
