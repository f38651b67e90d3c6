"""Our own safetensors files. The header holds a JSON description, under a key that says what the file is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rollscope.episode import Array
from rollscope.errors import UsageError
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


def is_described(path: Path, key: str) -> bool:
    """Reads a few bytes only, so that a scan can ask it of any file."""
    magic = f'{{"__metadata__":{{"{key}"'.encode()
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_LENGTH_BYTES + len(magic))[_HEADER_LENGTH_BYTES:] == magic
    except OSError:
        return False
