"""What an unfinished run needs to carry on: nested tensors, arrays and JSON in one npz, with no pickle."""

import json
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.files import atomic_write
from rollscope.learning.run_record import STATE_FILE

_FORMAT = 1
_LEAST_SECONDS_BETWEEN_SAVES = 30
_MOST_TIME_SPENT_SAVING = 0.05


class Stateful(Protocol):
    """As torch's modules, optimisers and schedules are."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> object: ...


class Fields:
    """Some attributes of an object, as something to keep."""

    def __init__(self, owner: object, *names: str) -> None:
        self._owner, self._names = owner, names

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self._owner, name) for name in self._names}

    def load_state_dict(self, state: Mapping[str, Any], /) -> None:
        for name in self._names:
            setattr(self._owner, name, state[name])


class TorchRandomness:
    """The CPU's global generator, which dropout draws from."""

    def state_dict(self) -> dict[str, Any]:
        return {"cpu": torch.get_rng_state()}

    def load_state_dict(self, state: Mapping[str, Any], /) -> None:
        torch.set_rng_state(state["cpu"])


class SavedRun:
    """Set a run up as if it were new, and `keep` each part that changes: it is put back as it was saved."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is saved."""
        self._folder = folder
        self._found = (load_state(folder) if folder else None) or {"step": 0, "parts": {}}
        self._parts: dict[str, Stateful] = {}
        self._next_save = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES
        self.step: int = self._found["step"]
        """Where the run carries on from; 0 for a new one."""

    def keep(self, **parts: Stateful) -> None:
        self._parts |= parts
        for name, part in parts.items() if self.step else ():
            try:
                part.load_state_dict(self._found["parts"].pop(name))
            except (KeyError, ValueError, TypeError, RuntimeError) as error:
                raise FormatError(
                    f"{self._folder}/{STATE_FILE} does not fit this run ({name}: {error}). "
                    "Delete it to train the run afresh."
                ) from error

    @property
    def is_due(self) -> bool:
        """Twice a minute, or less often where a large replay buffer makes saving slow."""
        return time.monotonic() >= self._next_save

    def save(self, step: int) -> None:
        began = time.monotonic()
        if self._folder is not None:
            parts = {name: part.state_dict() for name, part in self._parts.items()}
            save_state(self._folder, {"step": step, "parts": parts})
        spent = time.monotonic() - began
        self._next_save = began + max(_LEAST_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SPENT_SAVING)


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
