"""The modules that the user named with `--import`: the only code from outside that ever runs."""

import hashlib
import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from rollscope.errors import UsageError, describe_error

# A spec's `code` holds these beside the hashes of the user's modules.
_RESERVED = ("engine", "simulator", "network", "device")
_source_hashes: dict[str, str] = {}


def import_modules(names: Iterable[str]) -> None:
    """Import modules by dotted name or by the path of a `.py` file, and trust them from now on.

    Only call this with what the user typed at a command line or in Python, never with text from a
    file, a URL or the browser.
    """
    for given in [names] if isinstance(names, str) else names:
        name, folder = given, Path.cwd()
        if given.endswith(".py"):
            name, folder = Path(given).stem, Path(given).resolve().parent
        if name in _RESERVED:
            raise UsageError(f"--import {given}: Rollscope uses the name '{name}' itself. Rename the module.")
        if name not in _source_hashes and str(folder) not in sys.path:
            sys.path.append(str(folder))
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise UsageError(
                f"--import {given} failed: {describe_error(error)}. "
                "Give a module that Python can import from here, or the path of a .py file."
            ) from error
        found = Path(getattr(module, "__file__", None) or name).resolve()
        if given.endswith(".py") and found != Path(given).resolve():
            raise UsageError(f"--import {given}: Python finds another '{name}' first, {found}. Rename yours.")
        if name not in _source_hashes:
            _source_hashes[name] = _hash_source(module)


def imported_modules() -> dict[str, str]:
    """Each trusted module with a hash of its source, so that editing one outdates cached results."""
    return dict(_source_hashes)


def check_unchanged(planned: Mapping[str, str]) -> None:
    """A worker may have imported another edition of a module than the one that results are filed under."""
    for name, found in _source_hashes.items():
        if planned.get(name, found) != found:
            raise UsageError(
                f"The module {name} is not as it was when this job was planned. If you have edited it, "
                "restart Rollscope or the notebook; if it is installed on a cluster, install the same there."
            )


def is_trusted(module: str) -> bool:
    return any(module == name or module.startswith(f"{name}.") for name in _source_hashes)


def resolve(reference: str) -> Any:
    """The class or function `module:name`, which must be defined in a trusted module."""
    module, _, name = reference.partition(":")
    if not is_trusted(module):
        raise UsageError(
            f"{reference} is not part of Rollscope. If you trust it, start with: --import {module}"
        )
    try:
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"{reference} was not found: {error}. Check the name.") from error
    # Otherwise a file could name `trusted_module:os.system`.
    if not is_trusted(owner := str(getattr(found, "__module__", ""))):
        raise UsageError(f"{reference} is defined in '{owner}', not in a module given with --import.")
    return found


def _hash_source(module: ModuleType) -> str:
    folders = getattr(module, "__path__", [])
    sources = [source for folder in folders for source in sorted(Path(folder).rglob("*.py"))]
    if not sources and (file := getattr(module, "__file__", None)) and os.access(file, os.R_OK):
        sources = [Path(file)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
