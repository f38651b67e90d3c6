"""The trainers whose conventions are known. A new one is a module here with a `TRAINER`, and a line below.

Where a config says exactly how a policy runs, recurrent state included, make it a module of `frameworks`.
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
    "torchrl",
)
TRAINERS: tuple[Trainer, ...] = tuple(import_module(f"{__name__}.{name}").TRAINER for name in _MODULES)
