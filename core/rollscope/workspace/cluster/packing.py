"""Packs a call for a machine that shares no file with this one, and unpacks it there.

That machine must have the versions of the packages that the episodes' key was made with.
"""

import hashlib
import io
import pickle
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rollscope.envs.packages import installed_version
from rollscope.errors import ClusterError, FormatError
from rollscope.files import atomic_write
from rollscope.specs import FileRef, RolloutSpec
from rollscope.user_code import current_modules, is_installed, module_sources

_LARGEST_ASSET = 10_000_000
_LARGEST_CODE = 200_000_000
_ALWAYS = ("rollscope", "numpy", "torch", "gymnasium", "stable-baselines3", "sb3-contrib")


class PackedCall(NamedTuple):
    work: bytes
    """The pickled call, without the paths of its files."""
    files: list[FileRef]
    packages: set[str]
    """What its specs depend on, such as their simulators."""


def pack(work: Callable[[], Any]) -> PackedCall:
    files: dict[tuple[str, str], FileRef] = {}
    packages: set[str] = set()

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[str, str] | None:
            if isinstance(value, RolloutSpec):
                # Its other entries, such as the device, are words.
                packages.update(name for name, version in value.code.items() if "." in version)
            if not isinstance(value, FileRef):
                return None
            files[place_of(value)] = value
            return place_of(value)

    Packer(buffer := io.BytesIO()).dump(work)
    return PackedCall(buffer.getvalue(), list(files.values()), packages)


def call_packed(packed: bytes, folder: Path) -> Any:
    """Make the call, with its files where `store_file` has put them."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: tuple[str, str]) -> FileRef:
            return FileRef(path=str(folder.joinpath(*place)), sha256=place[0])

    return Unpacker(io.BytesIO(packed)).load()()


def place_of(file: FileRef) -> tuple[str, str]:
    """Its name is kept, since a reader may go by the suffix."""
    return file.sha256, Path(file.path).name


def content_of(file: FileRef) -> bytes:
    try:
        content = file.verified_path().read_bytes()
    except OSError as error:
        raise FormatError(
            f"{file.path} cannot be read ({error.strerror}). Check it, then scan again."
        ) from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise FormatError(f"{file.path} is being written to. Launch this again when it is complete.")
    return content


def store_file(folder: Path, place: tuple[str, str], content: bytes) -> None:
    if not (path := folder.joinpath(*place)).exists():
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)


def code_archive() -> tuple[str, bytes]:
    """The hash and bytes of a zip of the `--import` modules, and the user's modules that they import."""
    return _code_archive(tuple(current_modules().items()))


@lru_cache(maxsize=1)
def _code_archive(editions: tuple[tuple[str, str], ...]) -> tuple[str, bytes]:
    names, loaded = dict(editions), dict(sys.modules)
    # Installed packages may be compiled for this machine, so the workers need their own.
    roots = {root for name in names for root in _roots(name, loaded.get(name)) if not is_installed(root)}
    files: dict[str, Path] = {}
    for name, module in loaded.items():
        if name.partition(".")[0] != "rollscope":
            for root in roots.intersection(_roots(name, module)):
                files |= {path.relative_to(root).as_posix(): path for path in _files(module, name in names)}
    for sources in module_sources().values():
        files |= {
            _place_in_archive(*one): one[1] for one in sources.files.items() if not is_installed(one[1])
        }
    if sum(path.stat().st_size for path in files.values()) > _LARGEST_CODE:
        raise ClusterError(
            f"{', '.join(names)} and the files inside come to more than {_LARGEST_CODE // 10**6} MB, too "
            "much to send to the cluster. Move the data out, or install the package on both sides."
        )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, path in sorted(files.items()):
            # With no date, equal sources make equal bytes.
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return hashlib.sha256(buffer.getvalue()).hexdigest(), buffer.getvalue()


def _roots(name: str, module: ModuleType | None) -> Iterator[Path]:
    """The folders on the search path from which this name leads to this module."""
    attributes: Mapping[str, Any] = getattr(module, "__dict__", {})  # Lazy modules act on `getattr`.
    if getattr(attributes.get("__spec__"), "name", None) != name:
        return
    parts = tuple(name.split("."))
    for place in attributes.get("__path__") or filter(None, [attributes.get("__file__")]):
        path = Path(place).absolute()
        if (*path.parts[-len(parts) : -1], path.name.partition(".")[0]) == parts:
            yield path.parents[len(parts) - 1]


def _files(module: ModuleType, with_contents: bool) -> Iterator[Path]:
    """A package that was named brings its small files too, such as MuJoCo models."""
    if (file := vars(module).get("__file__")) and Path(file).is_file():
        yield Path(file).absolute()
    for folder in vars(module).get("__path__", ()) if with_contents else ():
        for path in (top := Path(folder).absolute()).rglob("*"):
            hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(top).parts)
            if not hidden and path.is_file() and path.stat().st_size <= _LARGEST_ASSET:
                yield path


def _place_in_archive(module: str, path: Path) -> str:
    packages = module.split(".") if path.name.startswith("__init__.") else module.split(".")[:-1]
    return "/".join([*packages, path.name])


def versions_for(names: Iterable[str]) -> dict[str, str]:
    """Of Rollscope's core, and of those of these names that are packages."""
    return {name: version for name in (*_ALWAYS, *names) if (version := _version(name))}


def check_versions(wanted: Mapping[str, str], worker: str) -> None:
    refuse_mismatch(f"The cluster's worker {worker}", wanted, {name: _version(name) for name in wanted})


def refuse_mismatch(who: str, here: Mapping[str, str], there: Mapping[str, str | None]) -> None:
    if different := [name for name in here if there.get(name) != here[name]]:
        theirs = ", ".join(f"{name} {there[name]}" if there.get(name) else f"no {name}" for name in different)
        ours = ", ".join(f"{name} {here[name]}" for name in different)
        raise ClusterError(
            f"{who} has {theirs}, but this computer has {ours}. Results could differ, so install the same "
            "versions on both, and restart the cluster."
        )


def _version(name: str) -> str | None:
    version = installed_version(name)
    # torch's CPU and CUDA builds differ only after the plus.
    return version and version.partition("+")[0]
