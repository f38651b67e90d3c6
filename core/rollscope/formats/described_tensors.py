"""Our own safetensors files. The header holds a JSON description, under a key that says what the file is."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rollscope.episode import Array
from rollscope.errors import FormatError, UsageError
from rollscope.files import atomic_write

_HEADER_LENGTH_BYTES = 8


def write_described(
    path: Path, key: str, description: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    tensors = {name: np.ascontiguousarray(array, dtype=np.float32) for name, array in arrays.items()}
    try:
        with atomic_write(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save(tensors, metadata={key: json.dumps(description)}))
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error


@contextmanager
def open_described(
    path: Path, key: str, version: int, *, kind: str, remake: str
) -> Iterator[tuple[Any, Any]]:
    """The description and the open file. What the caller finds missing or mistyped is damage too."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            description = json.loads(file.metadata()[key])
            if description["version"] != version:
                raise FormatError(
                    f"{path} has {kind} format {description['version']}, and this Rollscope reads format "
                    f"{version}. Upgrade Rollscope."
                )
            yield description, file
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(
            f"{path} is a damaged {kind} file ({error}). Copy it again, or {remake} it again."
        ) from error


def is_described(path: Path, key: str) -> bool:
    """Reads a few bytes only, so that a scan can ask it of any file."""
    magic = f'{{"__metadata__":{{"{key}"'.encode()
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_LENGTH_BYTES + len(magic))[_HEADER_LENGTH_BYTES:] == magic
    except OSError:
        return False
