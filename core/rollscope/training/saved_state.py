"""What an unfinished run needs to carry on: nested tensors, arrays and JSON in one npz, with no pickle."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.files import atomic_write

STATE_FILE = "resume.state"
_FORMAT = 1


def save_state(folder: Path, state: Mapping[str, Any]) -> None:
    """Takes `state_dict()`s of modules and optimisers, and a NumPy `bit_generator.state`, as they are."""
    arrays: dict[str, Array] = {}
    header = json.dumps({"format": _FORMAT, "state": _flatten(state, arrays)})
    with atomic_write(folder / STATE_FILE) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load_state(folder: Path) -> dict[str, Any] | None:
    """None if nothing was saved. Tensors come back on the CPU."""
    if not (path := folder / STATE_FILE).exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] > _FORMAT:
                raise FormatError(f"{path} was saved by a newer Rollscope. Upgrade to carry on from it.")
            return dict(_restore(header["state"], arrays))
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise FormatError(f"{path} is damaged ({error}). Delete it to train this run afresh.") from error


def _flatten(value: Any, arrays: dict[str, Array]) -> list[Any]:
    if isinstance(value, torch.Tensor | np.ndarray):
        is_tensor, name = isinstance(value, torch.Tensor), f"array{len(arrays)}"
        arrays[name] = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
        return ["tensor" if is_tensor else "array", name]
    if isinstance(value, Mapping):
        # As pairs, because an optimiser's keys are integers.
        return ["dict", [[key, _flatten(entry, arrays)] for key, entry in value.items()]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_flatten(entry, arrays) for entry in value]]
    return ["plain", value.item() if isinstance(value, np.generic) else value]


def _restore(node: list[Any], arrays: Mapping[str, Array]) -> Any:
    kind, content = node
    if kind in ("tensor", "array"):
        return torch.from_numpy(arrays[content]) if kind == "tensor" else arrays[content]
    if kind == "dict":
        return {key: _restore(entry, arrays) for key, entry in content}
    if kind in ("list", "tuple"):
        entries = [_restore(entry, arrays) for entry in content]
        return entries if kind == "list" else tuple(entries)
    return content
