"""Roll out, film and compare RL checkpoints, learned rewards and hierarchies.

The names in `__all__` are the public API. Everything else is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.errors import RollscopeError

if TYPE_CHECKING:
    from rollscope.api.calibration import calibration
    from rollscope.api.catalog import scan
    from rollscope.api.compare import compare
    from rollscope.api.rollouts import find_rollout, roll_out, start_rollout
    from rollscope.episode import Episode
    from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput

# Imported on first use, so that a worker or a quick command pays only for what it needs.
_HOMES = {
    "calibration": "api.calibration",
    "scan": "api.catalog",
    "compare": "api.compare",
    "find_rollout": "api.rollouts",
    "roll_out": "api.rollouts",
    "start_rollout": "api.rollouts",
    "Episode": "episode",
    "Policy": "policies.protocol",
    "PolicyInput": "policies.protocol",
    "PolicyOutput": "policies.protocol",
}

__all__ = [
    "Episode",
    "Policy",
    "PolicyInput",
    "PolicyOutput",
    "RollscopeError",
    "calibration",
    "compare",
    "find_rollout",
    "roll_out",
    "scan",
    "start_rollout",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rollscope' has no attribute '{name}'")
    return getattr(import_module(f"rollscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
