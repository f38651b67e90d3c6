"""What the instances of an env could share: its modules' variables, and the global random generators."""

import pickle
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import load_env_creator

from rollscope.engine.state_digest import own_attributes, state_digest
from rollscope.envs.allowed_wrappers import find_wrapper
from rollscope.envs.catalog import find_registration
from rollscope.envs.known import foreign_modules
from rollscope.specs import EnvSpec
from rollscope.user_code import module_sources
from rollscope.user_sources import is_installed

_first_seen: dict[str, tuple[Any, bytes | None]] = {}
"""Each module with its digest. Kept for the life of the process, so that what one job left behind is not
taken for the starting point of the next."""


class SharedState:
    """Make it before the env."""

    def __init__(self, spec: EnvSpec) -> None:
        # Their modules may not be imported yet.
        if isinstance(entry_point := find_registration(spec.id).entry_point, str):
            load_env_creator(entry_point)
        for wrapper in spec.wrappers:
            find_wrapper(wrapper.name)
        self._homes = foreign_modules(spec)
        self._generators = generator_states()
        self.note_new_modules()

    def modules(self) -> set[str]:
        """The user's. Of an installed package that defines the env, all of it."""
        homes = self._homes - sys.stdlib_module_names
        own = {name for sources in module_sources().values() for name in sources.files}
        packages = {home.partition(".")[0] for home in homes if _is_installed_module(home)}
        return own | homes | {name for name in list(sys.modules) if name.partition(".")[0] in packages}

    def note_new_modules(self) -> None:
        for name, digest in self._digests().items():
            if _first_seen.get(name, (None,))[0] is not sys.modules[name]:
                _first_seen[name] = sys.modules[name], digest

    def is_untouched(self) -> bool:
        """False too where that cannot be seen."""
        generators = generator_states()
        return all(generators[name] == state for name, state in self._generators.items()) and all(
            digest is not None and digest == _first_seen.get(name, (None, None))[1]
            for name, digest in self._digests().items()
        )

    def _digests(self) -> dict[str, bytes | None]:
        modules = self.modules()
        loaded = modules.intersection(sys.modules)
        return {name: state_digest(_variables(name), modules) for name in loaded}


def _is_installed_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is not None and is_installed(Path(file))


def _variables(module: str) -> dict[str, Any]:
    """A package gains a name for each of its modules as that is imported, which is no change of state."""
    found = own_attributes(sys.modules[module])
    return {
        name: value for name, value in found.items() if value is not sys.modules.get(f"{module}.{name}", ...)
    }


def generator_states() -> dict[str, bytes]:
    states: dict[str, Any] = {"random": random.getstate(), "numpy": np.random.get_state()}  # noqa: NPY002
    if (torch := sys.modules.get("torch")) is not None:
        states["torch"] = torch.get_rng_state().numpy().tobytes()
    return {name: pickle.dumps(state) for name, state in states.items()}
