"""Finds other people's PettingZoo parallel envs: on the allow-list, or in a module given with `--import`."""

import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from rollscope import user_code
from rollscope.envs.packages import entry_point_home
from rollscope.errors import MissingExtraError

# The only modules that a name from a file or the browser can import.
_ALLOWED_MODULES = re.compile(r"(mpe2|pettingzoo\.(atari|butterfly|classic|sisl))\.[a-z_]+_v\d{1,3}")


def is_parallel_env(name: str) -> bool:
    """Imports nothing that has not been trusted already."""
    return _is_listed(name) or _users_creator(name) is not None


def parallel_env_creator(name: str) -> Callable[..., Any] | None:
    if not _is_listed(name):
        return _users_creator(name)
    try:
        creator: Callable[..., Any] | None = getattr(importlib.import_module(name), "parallel_env", None)
    except ImportError as error:
        family = name.split(".")[1]
        install = "mpe2" if name.startswith("mpe2") else f'"pettingzoo[{family}]"'
        raise MissingExtraError(f"{name} needs {error.name}. Run: pip install {install}") from error
    return creator


def parallel_env_names() -> list[str]:
    """Those worth offering in a list. PettingZoo's own families need further packages, so are left out."""
    return [
        *_modules_of("mpe2"),
        *filter(_users_creator, user_code.imported_modules()),
        *_users_registrations(),
    ]


def _is_listed(name: str) -> bool:
    return bool(_ALLOWED_MODULES.fullmatch(name)) and name in _modules_of(name.rpartition(".")[0])


def _modules_of(package: str) -> list[str]:
    top, *below = package.split(".")
    found = importlib.util.find_spec(top)
    folders = ["/".join([folder, *below]) for folder in (found and found.submodule_search_locations) or ()]
    names = (f"{package}.{module.name}" for module in pkgutil.iter_modules(folders))
    return [name for name in names if _ALLOWED_MODULES.fullmatch(name)]


def _users_registrations() -> list[str]:
    registry = getattr(sys.modules.get("pettingzoo"), "parallel_registry", {})
    homes = {name: entry_point_home(spec.entry_point) for name, spec in registry.items()}
    return [name for name, home in homes.items() if user_code.is_trusted(home.partition(":")[0])]


def _users_creator(name: str) -> Callable[..., Any] | None:
    """`module`, for its `parallel_env`; `module:Class`, for a `ParallelEnv`; or an id that it registered."""
    if name in _users_registrations():
        return partial(sys.modules["pettingzoo"].make, "parallel", name)
    module, _, attribute = name.partition(":")
    if not user_code.is_trusted(module) or module not in sys.modules:
        return None
    creator: Callable[..., Any] | None = getattr(sys.modules[module], attribute or "parallel_env", None)
    if attribute in ("", "parallel_env"):
        return creator
    base = getattr(sys.modules.get("pettingzoo"), "ParallelEnv", ())
    return creator if isinstance(creator, type) and issubclass(creator, base) else None
