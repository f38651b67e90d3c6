"""Trajectories of the imitation library: a `datasets` folder or Parquet file, an `.npz`, or a pickled list.

Their suffixes mislead: its scripts have named a folder `.npz` and an `.npz` `.pkl`. `infos` is never read.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    action_column,
    collect,
    numbers,
    reward_column,
)
from rollscope.formats.pickled_arrays import plain_dtype
from rollscope.formats.restricted_pickle import Inert, RestrictedUnpickler

FORMAT = "imitation"
INFO_FILE = "dataset_info.json"
SUFFIXES = (".npz", ".pkl", ".parquet")
_REQUIRED = {"obs", "acts", "terminal"}
_COLUMNS = {*_REQUIRED, "rews"}
_PICKLED = re.compile(rb"imitation\.data\.types.{1,8}Trajectory", re.DOTALL)
_DAMAGE = (*limits.ZIP_ERRORS, OSError, KeyError, TypeError, IndexError, MemoryError)

_Entry = Mapping[str, Any]


def is_imitation(path: Path) -> bool:
    with suppress(FormatError, *_DAMAGE):
        if path.is_dir():
            info = json.loads(limits.read_limited(path / INFO_FILE, limits.MAX_CONFIG_BYTES))
            return set(info["features"]) >= _REQUIRED
        if path.suffix.lower() not in SUFFIXES:
            return False
        if (opening := _opening(path)).startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                return {f"{name}.npy" for name in (*_REQUIRED, "indices")} <= set(archive.namelist())
        if opening.startswith(b"PAR1"):
            from pyarrow import parquet

            return set(parquet.read_schema(path).names) >= _REQUIRED
        return _PICKLED.search(opening) is not None
    return False


def read_imitation(path: Path) -> Demonstrations:
    try:
        if path.is_dir() or (opening := _opening(path)).startswith(b"PAR1"):
            entries = list(_table_rows(path))
        else:
            entries = _split_arrays(path) if opening.startswith(b"PK") else _unpickled(path)
    except _DAMAGE as error:
        raise FormatError(f"{path} is damaged or cut short ({str(error)[:120]}). Copy it again.") from error
    return collect(path, enumerate(entries), _demonstration, format=FORMAT, timing="both")


def _opening(path: Path) -> bytes:
    with limits.open_limited(path, 2**40) as file:
        return file.read(128)


def _demonstration(entry: _Entry) -> Demonstration:
    own = {name: _as_array(value) for name, value in entry.items() if name in _COLUMNS}
    seen, actions = numbers(own["obs"], "observations"), action_column(own["acts"])
    if len(seen) != len(actions) + 1:
        raise ValueError(f"it has {len(seen)} observations for {len(actions)} actions")
    if seen.shape[1:] == (FRAME_SHAPE[-1], *FRAME_SHAPE[:-1]):
        seen = np.moveaxis(seen, 1, -1)
    # `terminal` is true after a time limit too, and false only for a fragment. Early pickles lack it.
    fragment = not own.get("terminal", True)
    rewards = reward_column(own["rews"]) if "rews" in own else None
    return Demonstration(
        observations=seen, actions=actions, rewards=rewards, truncated=fragment, capped=fragment
    )


def _table_rows(path: Path) -> Iterator[_Entry]:
    from pyarrow import BufferReader, ipc, parquet

    files = [path]
    if path.is_dir():
        state = json.loads(limits.read_limited(path / "state.json", limits.MAX_CONFIG_BYTES))
        files = [path / Path(one["filename"]).name for one in state["_data_files"]]
    for file in files:
        data = BufferReader(limits.read_limited(file, limits.MAX_FILE_BYTES))
        table = ipc.open_stream(data).read_all() if path.is_dir() else parquet.ParquetFile(data).read()
        table.validate(full=True)
        columns = _COLUMNS.intersection(table.column_names)
        yield from ({name: table[name][row] for name in columns} for row in range(len(table)))


def _as_array(value: Any) -> Array:
    """Arrow's nested lists are flattened in place, since Python lists of pixels would fill the memory."""
    if not hasattr(value, "as_py"):
        return np.asarray(value)
    if (values := getattr(value, "values", None)) is None:
        return np.asarray(value.as_py())
    shape = [len(values)]
    while hasattr(values, "value_lengths"):
        if len(sizes := values.value_lengths().unique()) != 1:
            raise ValueError("its steps differ in size")
        shape.append(sizes[0].as_py())
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(shape)


def _split_arrays(path: Path) -> list[_Entry]:
    """Episodes lie end to end. `indices` says where each later one's actions begin."""
    with limits.open_zip(path) as archive:
        arrays = {
            name: np.load(
                io.BytesIO(limits.read_entry(archive, entry, limits.MAX_UNPACKED_BYTES, source=path))
            )
            for name in (*_COLUMNS, "indices")
            if (entry := f"{name}.npy") in archive.namelist()
        }
    starts, ends = arrays.pop("indices").astype(np.int64), arrays.pop("terminal")
    extra = np.arange(1, len(starts) + 1)
    parts = {
        name: np.split(array, starts + extra if name == "obs" else starts) for name, array in arrays.items()
    }
    return [
        dict(zip((*parts, "terminal"), row, strict=True)) for row in zip(*parts.values(), ends, strict=True)
    ]


class _TrajectoryUnpickler(RestrictedUnpickler):
    """Leaves arrays of objects, which `infos` are, empty."""

    def build(self, target: Any, state: Any) -> None:
        if not (isinstance(target, np.ndarray) and isinstance(state[-3], Inert)):
            super().build(target, state)


def _unpickled(path: Path) -> list[_Entry]:
    def dtype(code: object, *_flags: object) -> object:
        return Inert("numpy:object", ()) if code in ("O4", "O8") else plain_dtype(code)

    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file:
        size, extra = path.stat().st_size, {("numpy", "dtype"): dtype}
        content = _TrajectoryUnpickler(file, size, source=path, extra=extra, keep_unknown=True).load()
    listed = content if isinstance(content, list | tuple) else [content]
    return [one.attributes if isinstance(one, Inert) else {} for one in listed]
