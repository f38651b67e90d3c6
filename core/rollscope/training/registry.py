"""Every training method, by name. A new family of them is one more entry in `METHODS`."""

import re

from rollscope.errors import UsageError
from rollscope.hierarchy.methods import LEVEL_METHODS
from rollscope.imitation.options import IMITATION_METHODS
from rollscope.learning.protocol import Method
from rollscope.teams.methods import METHODS as TEAM_METHODS
from rollscope.training.options import AGENT_METHODS

METHODS: tuple[Method, ...] = (*AGENT_METHODS, *LEVEL_METHODS, *IMITATION_METHODS, *TEAM_METHODS)


def find_method(name: str, env: str | None = None) -> Method:
    """The name may be spelled in any case. `ddpg` on a team's env is the team algorithm."""
    wanted = _plain(name)
    for method in METHODS:
        if env and method.shared_name and method.shared_name[0] == wanted and method.shared_name[1](env):
            return method
    for method in METHODS:
        if wanted in map(_plain, (method.name, *method.aliases)):
            return method
    names = ", ".join(method.name for method in METHODS)
    raise UsageError(f"There is no training method '{name}'. Choose from {names}.")


def _plain(name: str) -> str:
    return re.sub("[-_]", "", str(name).lower())
