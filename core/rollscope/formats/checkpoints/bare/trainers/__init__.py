"""The trainers whose conventions are known. A new one is a module here with a `TRAINER`, and a line below.

Where a policy is more than `policies.layers.Network` can describe, as one with recurrent state is, or its
config names its env, make it a checkpoint format instead, in a row above `state_dicts`.
"""

from importlib import import_module

from rollscope.formats.checkpoints.bare.conventions import Trainer

# The first that claims a file keeps it.
_MODULES = (
    "tianshou",
    "d3rlpy",
    "skrl",
    "cleanrl",
    "stable_baselines3",
    "rsl_rl",
    "rl_games",
)
TRAINERS: tuple[Trainer, ...] = tuple(import_module(f"{__name__}.{name}").TRAINER for name in _MODULES)
