"""The particle tasks by name. A new one has a module in `tasks/`, and entries in `options`."""

from collections.abc import Mapping
from typing import Any

from rollscope.envs.teams.options import checked_options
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


def make_particles(task: str, count: int, options: Mapping[str, Any]) -> Particles[Any]:
    worlds: Particles[Any] = PARTICLE_TASKS[task](count, checked_options(task, options))
    return worlds
