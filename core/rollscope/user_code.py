"""The modules that the user named with `--import`: the only code from outside that ever runs.

Their source files are found by reading, never by running, so an import inside a function counts, and every
process finds the same ones.
"""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError, describe_error

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*")
_IMPORTERS = ("import_module", "__import__")
_FILE_RUNNERS = ("spec_from_file_location", "SourceFileLoader", "run_path", "exec")
# A spec's `code` holds these beside the hashes of the user's modules.
_RESERVED = ("engine", "simulator", "network", "device")
_source_hashes: dict[str, str] = {}
"""As they were when this process imported them."""


@dataclass(frozen=True, kw_only=True)
class Sources:
    files: dict[str, Path]
    """By module name."""
    hash: str
    stamps: dict[Path, tuple[int, ...]]
    """Of the files and of their folders, from before they were read."""

    def are_current(self) -> bool:
        return all(map(self.is_current, self.stamps))

    def is_current(self, path: Path) -> bool:
        return _stamp(path) == self.stamps[path]


def find_sources(name: str) -> Sources:
    """A package that is named counts whole. Other people's installed packages are left out."""
    files: dict[str, Path] = {}
    hashes: dict[str, str] = {}
    stamps: dict[Path, tuple[int, ...]] = {}
    waiting, seen = [name, *_modules_under(name)], set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        if (spec := _find(module)) is None or not _is_the_users(spec, named=name):
            continue
        waiting += filter(None, [module.rpartition(".")[0]])
        if spec.origin is None or not Path(spec.origin).is_file():
            continue
        path = files[module] = Path(spec.origin).absolute()
        stamps |= {place: _stamp(place) for place in (path, path.parent)}
        with suppress(OSError):
            hashes[module] = hashlib.sha256(content := path.read_bytes()).hexdigest()
            waiting += _imports(content, spec.parent or "", path.parent) if path.suffix == ".py" else ()
    total = hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]
    return Sources(files=files, hash=total, stamps=stamps)


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _find(name: str) -> ModuleSpec | None:
    """Python's own `find_spec` would import the packages above."""
    parent, _, last = name.rpartition(".")
    try:
        if not parent:
            return importlib.util.find_spec(name)
        folders = list(getattr(_find(parent), "submodule_search_locations", None) or ())
        if (found := PathFinder.find_spec(last, folders)) is None:
            return None
    except (ImportError, ValueError):
        return None
    spec = ModuleSpec(name, None, origin=found.origin)
    if found.submodule_search_locations is not None:
        spec.submodule_search_locations = [
            str(place) for folder in folders if (place := Path(folder, last)).is_dir()
        ]
    return spec


def _is_the_users(spec: ModuleSpec, named: str) -> bool:
    top = spec.name.partition(".")[0]
    if top == named.partition(".")[0]:
        return True
    place = spec.origin if spec.origin and Path(spec.origin).is_absolute() else None
    place = place or next(iter(spec.submodule_search_locations or ()), None)
    if place is None or top in ("rollscope", "__main__"):
        return False
    return not is_installed(Path(place)) or top in _installed_from_source()


@cache
def _installed_from_source() -> frozenset[str]:
    """What `pip install .` or `pip install git+...` put there. It changes without a new version."""
    tops = set()
    for folder in map(Path, sys.path):
        for record in folder.glob("*.dist-info/direct_url.json") if is_installed(folder) else ():
            with suppress(OSError, ValueError):
                if {"dir_info", "vcs_info"} & set(json.loads(record.read_bytes())):
                    files = importlib.metadata.PathDistribution(record.parent).files or ()
                    tops |= {file.parts[0].removesuffix(".py") for file in files}
    return frozenset(tops)


def _modules_under(package: str) -> Iterator[str]:
    for folder in map(Path, getattr(_find(package), "submodule_search_locations", None) or ()):
        for path in folder.rglob("*.py"):
            parts = path.relative_to(folder).with_suffix("").parts
            yield ".".join([package, *parts]).removesuffix(".__init__")


def _imports(source: bytes, package: str, folder: Path) -> Iterator[str]:
    """Every name that may be a module which this source imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Importing it will say so.
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                home = _absolute("." * level + (module or ""), package)
                yield from (home, *(f"{home}.{alias.name}" for alias in aliases))
                if aliases[0].name == "*" and (spec := _find(home)) and _is_the_users(spec, named=package):
                    yield from _modules_under(home)
            case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield entry_point[1]
            case ast.Call():
                yield from _imported_by_call(node, package, folder)


def _imported_by_call(call: ast.Call, package: str, folder: Path) -> Iterator[str]:
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    if function in _IMPORTERS:
        name = call.args[0] if call.args else given.get("name")
        if isinstance(name, ast.Constant):
            yield _absolute(str(name.value), package)
            return
    elif function == "register":
        name = call.args[1] if len(call.args) > 1 else given.get("entry_point")
        if not isinstance(name, ast.JoinedStr | ast.BinOp):
            return
    elif function in _FILE_RUNNERS:
        name = None
    else:
        return
    # The name is made up as the code runs, so all that it is likely to be counts.
    yield from _modules_under(package) if package else (path.stem for path in folder.glob("*.py"))
    for part in ast.walk(name) if name else ():
        if isinstance(part, ast.Constant) and (start := re.match(r"[A-Za-z_]\w*", str(part.value))):
            spec = _find(start[0])
            if spec is not None and _is_the_users(spec, named=package):
                yield from (start[0], *_modules_under(start[0]))


def _absolute(name: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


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
        if name not in _source_hashes:
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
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
