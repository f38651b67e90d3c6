"""Everything in a torch file, a pickle, a NumPy file or a config, by its route, as in `args/activation`."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.formats.torch_files import is_safetensors, read_structure, read_tensors

Values = dict[str, Any]
"""Arrays, numbers, text, None, and the names of classes. A list of numbers is an array."""
_MOST_BYTES = 64 * 2**20


def weight_file_values(path: Path) -> Values:
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file:
        is_flat = is_safetensors(file)
    return read_tensors(path) if is_flat else flattened(read_structure(path))


def side_file_values(path: Path) -> Values:
    """Raises `FormatError` if the file is not what its suffix says."""
    if path.suffix in (".pt", ".pth", ".safetensors"):
        return weight_file_values(path)
    try:
        content = _content(path)
        limits.check_nesting(content, 1_000_000)
    except (ValueError, OSError, EOFError, RecursionError, MemoryError, zipfile.BadZipFile) as error:
        raise FormatError(f"{path} cannot be read ({str(error)[:120]}). Correct it, or remove it.") from error
    return flattened(content)


def flattened(content: Any) -> Values:
    return dict(_leaves(content, ""))


def _content(path: Path) -> Any:
    if path.suffix in (".yml", ".yaml"):
        return read_config(path)
    if path.suffix == ".json":
        return json.loads(limits.read_limited(path, limits.MAX_CONFIG_BYTES))
    if path.suffix == ".pkl":
        return load_pickle(limits.read_limited(path, _MOST_BYTES), source=path, keep_unknown=True)
    with limits.open_limited(path, _MOST_BYTES) as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        limits.check_size(sum(entry.file_size for entry in loaded.zip.infolist()), _MOST_BYTES, path)
        return dict(loaded)


def _leaves(content: Any, route: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(content, Inert):
        content = content.attributes or content.short_name
    if isinstance(content, list | tuple) and content and all(type(one) in (int, float) for one in content):
        yield route, np.array([float(one) if abs(one) < 1e300 else np.inf for one in content])
    elif not isinstance(content, dict | list | tuple):
        yield route, content
    elif depth < 12:
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _leaves(value, f"{route}/{key}" if route else str(key), depth + 1)
