"""Hashing, atomic writes, and where the workspace, the bundled app and the demo lie."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import platformdirs

from rollscope.errors import FormatError, UsageError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the app inside the package; a checkout has it two folders up.
APP_FOLDER = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parents[1]
DEMO_FOLDER = APP_FOLDER / "data" / "demo"

PathLike = str | os.PathLike[str]


def existing_path(path: PathLike) -> Path:
    """The absolute form of a path that a user gave. `demo` and `demo/...` name the bundled demo."""
    text = os.fspath(path).strip()
    if not text or "\0" in text:
        raise UsageError("The path is empty or not valid. Give a folder or a file, or 'demo'.")
    given = Path(os.path.expanduser(text))  # noqa: PTH111  Path.expanduser raises on an unknown user.
    first = text.replace("\\", "/").partition("/")[0]
    if first == "demo" and isinstance(path, str):
        given = DEMO_FOLDER.joinpath(*given.parts[1:])
    if not os.path.lexists(given):
        raise UsageError(f"{text} does not exist. Check the spelling, or give the full path.")
    # Links stay unresolved: a checkpoint's configs lie beside the link, not beside its target.
    return Path(os.path.abspath(given))  # noqa: PTH100


def absolute_path(path: PathLike) -> Path:
    """With `~` expanded, and links left as they are."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  As above.


def workspace_root() -> Path:
    chosen = os.environ.get("ROLLSCOPE_HOME") or platformdirs.user_data_dir("rollscope", appauthor=False)
    return absolute_path(chosen)


def short_path(path: PathLike) -> str:
    """The path as a user would type it: files of the demo are `demo/...`."""
    given = Path(path)
    if given.is_relative_to(DEMO_FOLDER):
        return ("demo" / given.relative_to(DEMO_FOLDER)).as_posix()
    return str(given)


def file_sha256(path: Path) -> str:
    try:
        status = path.stat()
        return _sha256(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise FormatError(f"{path} cannot be read ({error.strerror}). Check it, then scan again.") from error


@lru_cache(maxsize=16384)
def _sha256(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a temporary path with the target's suffix, which replaces the target only on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
