"""How large a foreign file may be. Each limit lies well above what people really bring."""

from __future__ import annotations

import os
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rollscope.errors import FormatError

MAX_FILE_BYTES = 2 * 2**30
"""A checkpoint or a pickle on disk."""
MAX_UNPACKED_BYTES = 2 * 2**30
"""One entry of a zip, or all the tensors of one file."""
MAX_METADATA_BYTES = 128 * 2**20
"""The `data` entry of a zip, which holds the last observation of every parallel env."""
MAX_PACKED_TEXT_BYTES = 256 * 2**20
"""A gzipped table, once unpacked."""
MAX_CONFIG_BYTES = 2**20
MAX_NESTING = 64
MAX_PACKING_RATIO = 200
"""For weights above `SMALL_ENTRY_BYTES`. Trained weights barely compress; a zip bomb does."""
SMALL_ENTRY_BYTES = 64 * 2**20

CONTAINERS = (list, tuple, dict, set, frozenset)
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
"""What `zipfile` raises for damaged, encrypted or oddly packed archives."""


def check_size(size: int, limit: int, what: str | Path) -> None:
    if size > limit:
        raise FormatError(
            f"{what} is {size / 2**20:,.1f} MB, over the limit of {limit / 2**20:,.1f} MB. "
            "Check that it is the right file, or save it with less in it."
        )


@contextmanager
def open_limited(path: Path, limit: int) -> Iterator[BinaryIO]:
    """Open an ordinary file of at most `limit` bytes. A failure to read it is a `FormatError`."""
    try:
        status = os.stat(path)  # noqa: PTH116  A scan does this for every checkpoint.
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise FormatError(f"{path} is not an ordinary file. Give the path of a file.")
        check_size(status.st_size, limit, path)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        cause = error.strerror or error
        raise FormatError(f"{path} cannot be read ({cause}). Check it, then try again.") from error


def read_limited(path: Path, limit: int) -> bytes:
    with open_limited(path, limit) as file:
        return file.read()


def whole_archive(file: BinaryIO) -> zipfile.ZipFile:
    """Raises one of `ZIP_ERRORS` for a zip that is cut short.

    `zipfile` looks for the last directory in a file, so by itself it opens a zip that such a file holds.
    """
    file.seek(0)
    starts_with_entry = file.read(4) == b"PK\3\4"
    archive = zipfile.ZipFile(file)
    if starts_with_entry and all(entry.header_offset for entry in archive.infolist()):
        raise zipfile.BadZipFile("its directory is missing")
    return archive


@contextmanager
def open_zip(path: Path, limit: int | None = None) -> Iterator[zipfile.ZipFile]:
    """Of at most `limit` bytes, or else `MAX_FILE_BYTES`."""
    with open_limited(path, limit or MAX_FILE_BYTES) as file:
        try:
            archive = whole_archive(file)
        except ZIP_ERRORS as error:
            raise FormatError(
                f"{path} is not a complete zip. If it is still being written, try again later; "
                "otherwise copy or download it again."
            ) from error
        yield archive


def read_entry(archive: zipfile.ZipFile, name: str, limit: int, *, source: str | Path) -> bytes:
    """One entry of a zip, refused by its declared size before anything is unpacked."""
    try:
        entry = archive.getinfo(name)
    except KeyError:
        raise FormatError(f"{source} has no '{name}' entry. Save or download it again.") from None
    check_size(entry.file_size, limit, f"'{name}' in {source}")
    # The other methods unpack a whole block at once, whatever size the entry declares.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError(f"{source} is packed by an unusual method. Pack it again as an ordinary zip.")
    if entry.file_size > max(SMALL_ENTRY_BYTES, MAX_PACKING_RATIO * entry.compress_size):
        raise FormatError(
            f"'{name}' in {source} unpacks to over {MAX_PACKING_RATIO} times its size, as a zip bomb "
            "does. If you trust it, pack it again without compression."
        )
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size)
    except ZIP_ERRORS as error:
        raise FormatError(f"{source} is damaged ({error}). Save or download it again.") from error


def check_nesting(content: Any, most_values: int) -> None:
    """Raise `ValueError` if a walk through the content would not end. A shared part counts every time."""
    _measure(content, 0, {}, most_values)


def _measure(content: Any, depth: int, known: dict[int, tuple[int, int]], limit: int) -> tuple[int, int]:
    """The count of values and the levels of nesting."""
    if not isinstance(content, CONTAINERS):
        return 1, 0
    if id(content) not in known and depth <= MAX_NESTING:
        members = content.values() if isinstance(content, dict) else content
        inner = [_measure(part, depth + 1, known, limit) for part in members if isinstance(part, CONTAINERS)]
        levels = 1 + max((levels for _, levels in inner), default=0)
        known[id(content)] = len(content) + sum(count for count, _ in inner), levels
    count, levels = known.get(id(content), (0, 1))
    if depth + levels > MAX_NESTING:
        raise ValueError(f"it is nested over {MAX_NESTING} levels deep, or contains itself")
    if count > limit:
        raise ValueError("it unpacks to many times its own size")
    return count, levels


def whole_number(value: object) -> int | None:
    """A count or a seed from a file, if it is one that a table can hold."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**63:
        return int(value)
    return None
