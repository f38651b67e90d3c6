"""Rollscope's tasks by name. To add one: a module in `tasks/`, a line here and a line in `names.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rollscope.envs.teams.names import FOOTBALL
from rollscope.envs.teams.options import read_options, within
from rollscope.envs.teams.particles import Particles
from rollscope.envs.teams.tasks.bounce import Bounce
from rollscope.envs.teams.tasks.chase import Chase
from rollscope.envs.teams.tasks.compromise import Compromise
from rollscope.envs.teams.tasks.gather import Gather
from rollscope.envs.teams.tasks.imitation import Imitation
from rollscope.envs.teams.tasks.intersection import Intersection
from rollscope.envs.teams.tasks.spread import Spread

PARTICLE_TASKS: dict[str, Any] = {
    "spread": Spread,
    "bounce": Bounce,
    "compromise": Compromise,
    "chase": Chase,
    "gather": Gather,
    "intersection": Intersection,
    "imitation": Imitation,
}


@dataclass(frozen=True, kw_only=True)
class FootballOptions:
    representation: Literal["simple37", "simple115", "extracted"] = "simple37"
    """What an agent sees: a short or a long vector, or the last four minimaps."""
    dump_freq: int = within(0, 0, 10**9)
    """While training, write every this-many-th episode as a replay dump. 0 writes none."""


OPTIONS: dict[str, type[Any]] = {name: task.option_type for name, task in PARTICLE_TASKS.items()}
OPTIONS[FOOTBALL] = FootballOptions


def checked_options(task: str, given: Mapping[str, Any]) -> Any:
    return read_options(task, OPTIONS[task], given, OPTIONS)


def make_particles(task: str, count: int, options: Mapping[str, Any]) -> Particles[Any]:
    worlds: Particles[Any] = PARTICLE_TASKS[task](count, checked_options(task, options))
    return worlds
