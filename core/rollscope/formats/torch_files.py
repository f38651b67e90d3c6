"""Tensors from `torch.save`, `pickle.dump` and safetensors files, as NumPy arrays, without importing torch.

Tensors in nested dicts, lists and tuples are named by their route, as in `actor/fc1.weight` or
`0/fc1.weight`, and a whole pickled module is read as its state dict. A route that all of them share,
such as `state_dict/`, is left out.
"""

import io
import itertools
import math
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.keras_weights import dense_state_dict
from rollscope.formats.pickled_arrays import checked_shape
from rollscope.formats.restricted_pickle import Inert, RestrictedUnpickler

_PRE_ZIP_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")
_BFLOAT = "bfloat16"
_MOST_VALUES = 1_000_000
_MOST_MODULES = 2_000
# (torch's storage class, safetensors' name, NumPy's code)
_TYPES = (
    ("Float", "F32", "<f4"), ("Double", "F64", "<f8"), ("Half", "F16", "<f2"), ("BFloat16", "BF16", _BFLOAT),
    ("Long", "I64", "<i8"), ("Int", "I32", "<i4"), ("Short", "I16", "<i2"), ("Char", "I8", "i1"),
    ("Byte", "U8", "u1"), ("Bool", "BOOL", "?"),
)  # fmt: skip
_CODES = {name: code for storage, short, code in _TYPES for name in (f"{storage}Storage", short)}
_latest_index: dict[bytes, tuple[Any, list["_Storage"]]] = {}


@dataclass(frozen=True, slots=True)
class _Storage:
    key: str
    code: str


@dataclass(frozen=True, slots=True)
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_tensors(path: Path) -> dict[str, Array]:
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file:
        return tensors_from_bytes(file.read(), source=path)


def tensor_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Reads the file's index only, so it is quick however large the weights are."""
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file, _damage_explained(path):
        if is_safetensors(file):
            with safetensors.safe_open(path, framework="np") as tensors:
                return {name: tuple(tensors.get_slice(name).get_shape()) for name in tensors.keys()}  # noqa: SIM118
        return {name: tensor.shape for name, tensor in _read_index(file, path)[0].items()}


def read_structure(path: Path, *, with_numbers: bool = True) -> Any:
    """Whatever `torch.save` was given, with arrays for its tensors and `Inert`s for unknown objects.

    Args:
        with_numbers: False reads the index only, and gives arrays of the right shapes that are all zero.
    """
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file, _damage_explained(path):
        content, read_storages = _read_content(file, path)
        content = _with_state_dicts(content)
        limits.check_nesting(content, _MOST_VALUES)
        _check_unpacked_size([leaf for _, leaf in _leaves(content, ()) if isinstance(leaf, _Tensor)], path)
        storages = read_storages() if with_numbers else None

        def converted(part: Any) -> Any:
            if isinstance(part, _Tensor):
                if storages is None:
                    return np.broadcast_to(np.float32(0), part.shape)
                return _view(part, storages[part.storage.key])
            if isinstance(part, dict):
                return {key: converted(value) for key, value in part.items()}
            return [converted(value) for value in part] if isinstance(part, list | tuple) else part

        return converted(content)


def read_pickled_object(
    path: Path, *, with_numbers: bool = True
) -> tuple[Any, Callable[[Any], Array | None]]:
    """What `torch.save` was given, as it was pickled, and what gives the array of any tensor inside it."""
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file, _damage_explained(path):
        content, read_storages = ({}, dict) if is_safetensors(file) else _read_content(file, path)
        storages = read_storages() if with_numbers else {}
    met: list[_Tensor] = []

    def array_of(part: Any) -> Array | None:
        if not isinstance(part, _Tensor):
            return None
        met.append(part)
        _check_unpacked_size(met, path)
        return _view(part, storages[part.storage.key])

    return content, array_of


def modules_in(content: Any) -> dict[str, Inert]:
    """The whole modules in a pickled object, by route."""
    return {"/".join(route): leaf for route, leaf in _leaves(content, ()) if _is_module(leaf)}


def module_parts(module: Inert) -> dict[str, Inert]:
    """A pickled module and those inside it, in order, each by the prefix of its tensors' names."""
    parts: dict[str, Inert] = {}
    waiting = [("", module)]
    while waiting:
        prefix, part = waiting.pop()
        if prefix in parts or len(parts) > _MOST_MODULES or len(prefix) > _MOST_MODULES:
            raise ValueError("its modules are too many, or contain themselves")
        parts[prefix] = part
        inner = dict(part.attributes["_modules"])
        waiting += [(f"{prefix}{name}.", one) for name, one in reversed(inner.items()) if _is_module(one)]
    return parts


def tensors_from_bytes(data: bytes, *, source: str | Path) -> dict[str, Array]:
    file = io.BytesIO(data)
    with _damage_explained(source):
        if is_safetensors(file):
            return {
                name: _numbers(entry["data"], _CODES[entry["dtype"]]).reshape(entry["shape"]).copy()
                for name, entry in sorted(safetensors.deserialize(data))
            }
        tensors, read_storages = _read_index(file, source)
        _check_unpacked_size(tensors.values(), source)
        storages = read_storages()
        return {name: _view(tensor, storages[tensor.storage.key]) for name, tensor in tensors.items()}


def tensor_means(source: str | Path) -> dict[tuple[str, str], Callable[..., Any]]:
    """Stand-ins under which each tensor in a plain pickle loads as the mean of its numbers."""

    @lru_cache(maxsize=1)
    def storage(data: bytes) -> Array:
        content, read_storages = _read_content(io.BytesIO(data), source)
        return read_storages()[content.key]

    def mean(numbers: Array, *layout: object) -> float:
        return float(_view(_tensor(_Storage("", ""), *layout), numbers).mean())

    return {
        ("torch.storage", "_load_from_bytes"): storage,
        ("torch._utils", "_rebuild_tensor_v2"): mean,
        ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
    }


def read_script_objects(archive: zipfile.ZipFile, name: str, source: Path) -> Any:
    """The pickle `name`.pkl of a TorchScript archive, with arrays for tensors and `Inert`s for modules."""
    data = limits.read_entry(archive, f"{name}.pkl", limits.MAX_METADATA_BYTES, source=source)
    limits.check_size(sum(one.file_size for one in archive.infolist()), limits.MAX_UNPACKED_BYTES, source)
    met: list[_Tensor] = []
    parts = itertools.count()

    def converted(part: Any) -> Any:
        if next(parts) > _MOST_VALUES:
            raise ValueError("it unpacks to many times its own size")
        if isinstance(part, _Tensor):
            met.append(part)
            _check_unpacked_size(met, source)
            entry = f"{name}/{part.storage.key}"
            numbers = limits.read_entry(archive, entry, limits.MAX_UNPACKED_BYTES, source=source)
            return _view(part, _numbers(numbers, part.storage.code))
        if isinstance(part, Inert) and part.name.startswith("torch.jit._pickle:") and part.arguments:
            return converted(part.arguments[0])  # A list, tagged with its type.
        if isinstance(part, Inert):
            module = Inert(part.name, ())
            module.state = {key: converted(value) for key, value in part.attributes.items()}
            return module
        return [converted(value) for value in part] if isinstance(part, list | tuple) else part

    return converted(_TorchUnpickler(io.BytesIO(data), len(data), source).load())


def _check_unpacked_size(tensors: Iterable[_Tensor], source: str | Path) -> None:
    declared = sum(math.prod(t.shape) * max(4, _item_size(t.storage.code)) for t in tensors)
    limits.check_size(declared, limits.MAX_UNPACKED_BYTES, f"The content of {source}")


@contextmanager
def _damage_explained(source: str | Path) -> Iterator[None]:
    try:
        yield
    except (*limits.ZIP_ERRORS, safetensors.SafetensorError, KeyError, TypeError) as error:
        raise FormatError(
            f"{source} is cut short, damaged or not a file of tensors ({str(error)[:120]}). "
            "If it is still being written, wait; otherwise save it again."
        ) from error


def is_safetensors(file: BinaryIO) -> bool:
    head = file.read(9)
    file.seek(0)
    return head[4:] == b"\0\0\0\0{"


class _TorchUnpickler(RestrictedUnpickler):
    def __init__(self, stream: BinaryIO, size: int, source: str | Path) -> None:
        self.inline: dict[str, Array] = {}
        stand_ins = {
            ("torch._utils", "_rebuild_tensor"): _tensor,
            ("torch._utils", "_rebuild_tensor_v2"): _tensor,
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
            ("torch.storage", "_load_from_bytes"): partial(_inline_storage, self.inline, source),
        }
        super().__init__(stream, size, source=source, extra=stand_ins, keep_unknown=True)
        self.storages: dict[str, _Storage] = {}

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # The old format keeps the source of each layer's class.
            return pid[1]
        _, kind, key, *_device_and_size = pid
        if not isinstance(key, str) or kind.short_name not in _CODES:
            raise ValueError("it holds a kind of tensor that is not supported")
        return self.storages.setdefault(key, _Storage(key, _CODES[kind.short_name]))

    def build(self, target: Any, state: Any) -> None:
        if isinstance(target, _Tensor | _Storage):
            raise ValueError("it tries to alter a tensor")
        super().build(target, state)


def _inline_storage(met: dict[str, Array], source: str | Path, data: object) -> _Storage:
    """`pickle.dump` keeps each storage as a file of its own."""
    if not isinstance(data, bytes) or _PRE_ZIP_MAGIC not in data[:32] or b"_load_from_bytes" in data[:4096]:
        raise ValueError("it holds a tensor without data")
    storage, read_storages = _read_content(io.BytesIO(data), source)
    if not isinstance(storage, _Storage):
        raise ValueError("it holds a tensor without data")
    met[key := str(len(met))] = read_storages()[storage.key]
    return _Storage(key, storage.code)


def _tensor(storage: object, offset: object, shape: object, strides: object, *_rest: object) -> _Tensor:
    if not isinstance(storage, _Storage):
        raise ValueError("it holds a tensor without data")
    return _Tensor(storage, *checked_shape([offset]), checked_shape(shape), checked_shape(strides))  # type: ignore[call-arg,arg-type]


def _read_index(
    file: BinaryIO, source: str | Path
) -> tuple[dict[str, _Tensor], Callable[[], dict[str, Array]]]:
    """Where each tensor lies, and a function that reads the storages."""
    content, read_storages = _read_content(file, source)
    return _named_tensors(content, source), read_storages


def _read_content(file: BinaryIO, source: str | Path) -> tuple[Any, Callable[[], dict[str, Array]]]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(32)
    file.seek(0)
    if head.startswith(b"PK"):
        return _read_zip_content(limits.whole_archive(file), source)
    if head.startswith(b"\x89HDF"):
        arrays = dense_state_dict(file, source)
        tensors = {
            name: _Tensor(_Storage(name, "<f4"), 0, one.shape, (*one.shape[1:], 1))
            for name, one in arrays.items()
        }
        return tensors, lambda: arrays
    if not head.startswith(b"\x80"):
        raise ValueError("it starts like neither torch.save's nor safetensors' files")
    if _PRE_ZIP_MAGIC not in head:
        unpickler = _TorchUnpickler(file, size, source)
        return unpickler.load(), lambda: unpickler.inline
    for _magic_version_and_platform in range(3):
        _TorchUnpickler(file, size, source).load()
    unpickler = _TorchUnpickler(file, size, source)
    content = unpickler.load()

    def read_storages() -> dict[str, Array]:
        storages = {}
        for key in _TorchUnpickler(file, size, source).load():
            if not isinstance(key, str):
                raise ValueError("its list of storages is damaged")
            code = unpickler.storages[key].code
            count = int.from_bytes(unpickler.stream.read(8), "little")
            storages[key] = _numbers(unpickler.stream.read(count * _item_size(code)), code)
        return storages

    return content, read_storages


def _read_zip_content(
    archive: zipfile.ZipFile, source: str | Path
) -> tuple[Any, Callable[[], dict[str, Array]]]:
    index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
    if index is None:
        raise ValueError("it is a zip that torch.save did not write")
    root = index.removesuffix("data.pkl")
    if f"{root}constants.pkl" in archive.namelist():
        raise _whole_module(source, "a TorchScript program", "torch.jit.load(PATH)")
    data = limits.read_entry(archive, index, limits.MAX_METADATA_BYTES, source=source)
    content, storages = _unpickle_index(data, source)

    def read_storages() -> dict[str, Array]:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check_size(unpacked, limits.MAX_UNPACKED_BYTES, f"The content of {source}")
        return {
            storage.key: _numbers(
                limits.read_entry(archive, f"{root}data/{storage.key}", unpacked, source=source), storage.code
            )
            for storage in storages
        }

    return content, read_storages


def _unpickle_index(data: bytes, source: str | Path) -> tuple[Any, list[_Storage]]:
    """A run's checkpoints all have the same index, and unpickling it is most of the work of loading one."""
    if (found := _latest_index.get(data)) is None:
        unpickler = _TorchUnpickler(io.BytesIO(data), len(data), source)
        found = unpickler.load(), list(unpickler.storages.values())
        _latest_index.clear()
        _latest_index[data] = found
    return found


def _named_tensors(content: Any, source: str | Path) -> dict[str, _Tensor]:
    leaves = _leaves(_with_state_dicts(content), ())
    routes = {route: leaf for route, leaf in leaves if isinstance(leaf, _Tensor)}
    if not routes and isinstance(content, Inert) and modules_in(content.attributes):
        raise FormatError(
            f"{source} holds a whole pickled {content.short_name[:60]}, which only its own code can run. "
            "Save its network's state_dict() alone, or give roll_out a function that calls it."
        )
    if not routes:
        raise FormatError(f"{source} holds no tensors. Save a network's state_dict() with torch.save.")
    shared = min(map(len, routes)) - 1
    while len({route[:shared] for route in routes}) > 1:
        shared -= 1
    return {"/".join(route[shared:]): tensor for route, tensor in routes.items()}


def _is_module(part: Any) -> bool:
    return isinstance(part, Inert) and "_modules" in part.attributes


def _with_state_dicts(content: Any) -> Any:
    """Plain attributes that may scale inputs or actions are kept too, so that none is overlooked."""
    if isinstance(content, dict):
        return {key: _with_state_dicts(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_with_state_dicts, content))
    if not _is_module(content):
        return content
    return {
        f"{prefix}{name}": value
        for prefix, part in module_parts(content).items()
        for members in (
            part.attributes.get("_parameters", {}),
            part.attributes.get("_buffers", {}),
            part.attributes,
        )
        for name, value in dict(members).items()
        if isinstance(value, _Tensor | np.ndarray | Inert)
    }


def _leaves(content: Any, route: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(content, _Tensor | Inert):
        yield route, content
    elif isinstance(content, dict | list | tuple):
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            if isinstance(key, str | int):
                yield from _leaves(value, (*route, str(key)))


def _whole_module(source: str | Path, what: str, load: str) -> FormatError:
    return FormatError(
        f"{source} holds {what}, and loading that would run its code. If you trust it, save its "
        "weights alone, where its class can be imported:\n"
        f"    model = {load.replace('PATH', repr(Path(source).name))}\n"
        '    torch.save(model.state_dict(), "weights.pt")'
    )


def _item_size(code: str) -> int:
    return 2 if code == _BFLOAT else np.dtype(code).itemsize


def _numbers(data: bytes, code: str) -> Array:
    if code == _BFLOAT:  # The upper half of a float32.
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, code)


def _view(tensor: _Tensor, storage: Array) -> Array:
    # Unlike `as_strided`, the constructor checks that every element lies inside the buffer.
    strides = [stride * storage.itemsize for stride in tensor.strides]
    if math.prod(tensor.shape) > max(storage.size, 2**20):
        raise ValueError(f"a tensor of shape {tensor.shape} has only {storage.size} numbers")
    return np.ndarray(tensor.shape, storage.dtype, storage, tensor.offset * storage.itemsize, strides).copy()
