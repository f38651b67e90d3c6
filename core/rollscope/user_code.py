"""The modules that the user named with `--import`: the only code from outside that ever runs."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError, describe_error
from rollscope.user_sources import Sources, find_sources, is_installed

# A spec's `code` holds these beside the hashes of the user's modules.
_RESERVED = ("engine", "simulator", "network", "device")
_source_hashes: dict[str, str] = {}
"""As they were when this process imported them."""
_on_disk: dict[str, Sources] = {}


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
        if name not in _source_hashes:
            importlib.invalidate_caches()
            _drop_stale_bytecode(before := find_sources(name))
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
            # Found again, because importing it may have added to the search path.
            _on_disk[name] = find_sources(name)
            _drop_stale_bytecode(_on_disk[name])
            edited = any(not before.is_current(file) for file in before.files.values())
            _source_hashes[name] = "edited while it was imported" if edited else _on_disk[name].hash


def imported_modules() -> dict[str, str]:
    """Each trusted module, with a hash of its sources as this process imported them."""
    return dict(_source_hashes)


def module_sources() -> dict[str, Sources]:
    """Each trusted module's sources as they are on disk now, which is what a new worker would run."""
    names = list(_source_hashes)
    for name in names:
        if name not in _on_disk or not _on_disk[name].are_current():
            importlib.invalidate_caches()
            _on_disk[name] = find_sources(name)
    return {name: _on_disk[name] for name in names}


def current_modules() -> dict[str, str]:
    """The hashes of `module_sources`. They go in a cache key, so that an edit outdates stored results."""
    return {name: sources.hash for name, sources in module_sources().items()}


def check_unchanged(planned: Mapping[str, str]) -> None:
    """For a worker, before its work and after: a module may be imported as late as the last step."""
    for name, found in (*_source_hashes.items(), *current_modules().items()):
        if planned.get(name, found) != found:
            raise UsageError(
                f"The module {name}, or one that it imports, is not as it was when this job was planned. If "
                "you have edited it, launch the job anew; if it is installed on a cluster, "
                "install the same there."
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


def _drop_stale_bytecode(sources: Sources) -> None:
    """Python goes by size and whole seconds, so it would run the old code after a quick, small edit."""
    for path in sources.files.values():
        with suppress(OSError):
            compiled = Path(importlib.util.cache_from_source(str(path)))
            if not is_installed(path) and compiled.stat().st_mtime_ns <= path.stat().st_ctime_ns:
                compiled.unlink()
