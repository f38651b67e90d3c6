"""What an env may keep between episodes: in its objects, its modules and the global random generators."""

import hashlib
import io
import logging
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, cast

import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import WRAPPERS_ARGUMENT
from rollscope.envs.hierarchy.parts import BODIES, TASKS
from rollscope.envs.packages import entry_point_home
from rollscope.envs.teams.foreign import is_parallel_env
from rollscope.envs.wrappers import find_wrapper
from rollscope.specs import EnvSpec
from rollscope.user_code import is_installed, module_sources

_MOST_OBJECTS, _MOST_BYTES = 100_000, 50_000_000
_BY_VALUE = (type(None), bool, int, float, complex, range, slice, PurePath, Enum, np.generic, np.dtype)
_WITHOUT_STATE = (logging.Logger, Registration, io.TextIOWrapper)
_CACHES = ("_abc_impl", "_cached_spec")
_PLAIN_LIBRARIES = {
    *sys.stdlib_module_names
    - {"ctypes", "http", "mmap", "multiprocessing", "socket", "sqlite3", "subprocess"},
    *("ale_py", "Box2D", "gym", "gymnasium", "minigrid", "mpe2", "mujoco", "pettingzoo", "rollscope"),
    *("cv2", "matplotlib", "networkx", "numpy", "pandas", "PIL", "pygame", "scipy", "tqdm", "yaml"),
    *("sb3_contrib", "stable_baselines3", "torch", "typing_extensions"),
}
"""Libraries that keep no global simulation state. PyBullet is one that does."""
_KNOWN_HOMES = ("gymnasium", "ale_py", "minigrid", "mpe2", "rollscope")
_first_seen: dict[str, tuple[Any, bytes | None]] = {}
"""Each module with its digest. Kept for the life of the process, so that what one job left behind is not
taken for the starting point of the next."""


def state_digest(root: object, modules: Collection[str]) -> bytes | None:
    """A hash of all that Python can see in it. None where some state is hidden or too large.

    The classes and functions of the user's `modules` are looked into; others are taken by name.
    """
    walk = _Walk(modules)
    try:
        walk.add(root)
    except Exception:  # An object's own `__reduce_ex__` may raise anything.
        return None
    return walk.hash.digest()


def own_attributes(holder: ModuleType | type) -> dict[str, Any]:
    """Without those that Python itself keeps there."""
    return {name: value for name, value in vars(holder).items() if not name.startswith("__")}


class _HiddenStateError(Exception):
    pass


class _Walk:
    def __init__(self, modules: Collection[str]) -> None:
        self.hash = hashlib.blake2b(digest_size=16)
        self._modules = modules
        # The objects are held so that no id is used twice.
        self._seen: dict[int, tuple[int, object]] = {}
        self._objects = self._bytes = 0

    def add(self, value: Any) -> None:
        self._objects += 1
        if self._objects > _MOST_OBJECTS or self._bytes > _MOST_BYTES:
            raise _HiddenStateError
        self._write(type(value).__qualname__.encode())
        if isinstance(value, (*_BY_VALUE, str, bytes, bytearray)):
            self._write(repr(value).encode())
        elif isinstance(value, tuple):
            self._add_all(value)
        elif isinstance(value, np.ndarray):
            self._write(f"{value.dtype}{value.shape}".encode())
            if value.dtype.hasobject:
                self.add(value.tolist())
            else:
                self._write(value.tobytes())
        elif id(value) in self._seen:
            self._write(b"%d" % self._seen[id(value)][0])
        elif not isinstance(value, _WITHOUT_STATE):
            self._seen[id(value)] = len(self._seen), value
            self._add_all(self._parts(value))

    def _add_all(self, values: Collection[Any]) -> None:
        self._write(b"%d" % len(values))
        for value in values:
            self.add(value)

    def _write(self, content: bytes) -> None:
        self._bytes += len(content)
        self.hash.update(content + b"\0")

    def _parts(self, value: Any) -> Collection[Any]:
        if type(value) in (list, deque):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) in (dict, MappingProxyType):
            return [pair for pair in value.items() if not (isinstance(pair[0], str) and pair[0] in _CACHES)]
        if isinstance(value, ModuleType):
            self._is_the_users(value.__name__)
            return [value.__name__]
        if isinstance(value, type):
            inside = [own_attributes(value), value.__bases__] if self._is_the_users(value.__module__) else []
            return [value.__qualname__, *inside]
        if callable(value) or isinstance(value, property | classmethod | cached_property):
            return self._parts_of_function(value) or self._parts_of_instance(value)
        return self._parts_of_instance(value)

    def _parts_of_function(self, value: Callable[..., Any] | Any) -> list[Any]:
        if isinstance(value, FunctionType):
            self._is_the_users(value.__module__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__qualname__, value.__defaults__, value.__kwdefaults__, vars(value), cells]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, BuiltinFunctionType):
            return [value.__qualname__, value.__self__]
        if isinstance(value, classmethod | staticmethod):
            return [value.__func__]
        if isinstance(value, property | cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if hasattr(type(value), "cache_info") and cast(Any, value).cache_info().currsize:
            raise _HiddenStateError
        return []

    def _parts_of_instance(self, value: Any) -> list[Any]:
        """What pickle would keep, which reaches into native objects, and the attributes that it may drop."""
        kept = value.__reduce_ex__(4)
        parts = [kept] if isinstance(kept, str) else [*kept[1:3], *(list(rest or ()) for rest in kept[3:5])]
        attributes: Mapping[str, Any] = getattr(value, "__dict__", {})
        return [type(value), attributes, *parts]

    def _is_the_users(self, module: str | None) -> bool:
        """Raises `_HiddenStateError` for a library that may keep state of its own."""
        if module in self._modules:
            return True
        if module is not None and module.partition(".")[0] not in _PLAIN_LIBRARIES:
            raise _HiddenStateError
        return False


def is_known(spec: EnvSpec) -> bool:
    """Whether its episodes are known to depend on the seed alone. Any other env is probed before it runs."""
    # Some of Gymnasium's wrappers keep running statistics.
    is_wrapped = find_registration(spec.id).additional_wrappers or spec.kwargs.get(WRAPPERS_ARGUMENT)
    return not is_wrapped and not foreign_modules(spec)


def foreign_modules(spec: EnvSpec) -> set[str]:
    """Where the env, its wrappers, its body and its task are defined, apart from the known packages."""
    registration = find_registration(spec.id)
    homes = [spec.id if is_parallel_env(spec.id) else entry_point_home(registration.entry_point)]
    if homes[0].startswith("rollscope."):
        arguments = {**registration.kwargs, **spec.kwargs}
        parts = BODIES.get(str(arguments.get("body"))), TASKS.get(str(arguments.get("task")))
        homes += [part.__module__ for part in parts if part is not None]
    homes += [wrapper.entry_point for wrapper in registration.additional_wrappers]
    homes += [wrapper.name for wrapper in spec.wrappers if ":" in wrapper.name]
    modules = {home.partition(":")[0] for home in homes}
    return {module for module in modules if module.partition(".")[0] not in _KNOWN_HOMES}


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
