"""The one unpickler. It imports nothing, and calls only the stand-ins on its allow-list."""

import io
import operator
import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import FunctionType, MappingProxyType
from typing import Any, BinaryIO, ClassVar

import numpy as np

from rollscope.errors import FormatError, RollscopeError
from rollscope.formats import pickled_arrays
from rollscope.formats.limits import CONTAINERS, check_nesting

StandIns = Mapping[tuple[str, str], object]
_NO_STAND_INS: StandIns = MappingProxyType({})
_MAX_KEY_PARTS = 256

# Safety does not rest on this list, since an `Inert` does nothing. But no honest file names these,
# so the user should hear of it.
_ALARMING_MODULES = {"os", "posix", "nt", "subprocess", "socket", "shutil", "runpy", "pty", "webbrowser"}
_ALARMING_BUILTINS = {"eval", "exec", "compile", "open", "__import__"}


class Inert:
    """A class, function or object that a pickle named, kept as data: never imported, never called."""

    __slots__ = ("arguments", "name", "state")

    def __init__(self, name: str, arguments: tuple[Any, ...] | None = None) -> None:
        self.name = name
        """`module:qualified.name`."""
        self.arguments = arguments
        """What it was to be called with; None for the class or function itself."""
        self.state: Any = None

    def __call__(self, *arguments: Any, **_keywords: Any) -> "Inert":
        return Inert(self.name, arguments)

    def extend(self, _items: object) -> None:
        """The members of an unknown kind of list are dropped."""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def short_name(self) -> str:
        return self.name.rpartition(":")[2].rpartition(".")[2]

    @property
    def attributes(self) -> dict[Any, Any]:
        return self.state if isinstance(self.state, dict) else {}


def load_pickle(
    data: bytes, *, source: str | Path, extra: StandIns = _NO_STAND_INS, keep_unknown: bool = False
) -> Any:
    """Read containers, numbers, text and NumPy arrays from a pickle.

    Args:
        source: the file, for messages.
        extra: stand-ins by (module, name). The pickle may call them with any arguments.
        keep_unknown: turn every other name into an `Inert` instead of refusing the file.

    Raises:
        FormatError: if the pickle is damaged, over a limit, or names something not allowed.
    """
    stream = io.BytesIO(data)
    return RestrictedUnpickler(
        stream, len(data), source=source, extra=extra, keep_unknown=keep_unknown
    ).load()


def _checked_key(key: Any) -> Any:
    """Hashing a deep tuple overflows the C stack, and hashing a widely shared one takes years."""
    parts = [key]
    for part in parts:
        if isinstance(part, tuple | frozenset):
            parts.extend(part)
            if len(parts) > _MAX_KEY_PARTS:
                raise ValueError("a dictionary key is nested too deeply")
    return key


def _set(members: Iterable[Any] = ()) -> set[Any]:
    return set(map(_checked_key, members))


def _ordered_dict(pairs: Iterable[Any] = ()) -> OrderedDict[Any, Any]:
    return OrderedDict((_checked_key(key), value) for key, value in pairs)


def _bytes(text: str | bytes = b"", _encoding: str = "latin1") -> bytes:
    """Protocol 2 spells bytes as text to encode. The real `bytes(n)` would allocate n bytes."""
    return text if isinstance(text, bytes) else text.encode("latin1")


_BUILTINS: dict[str, object] = {
    "set": _set,
    "frozenset": lambda members=(): frozenset(_set(members)),
    "list": lambda members=(): list(members),
    "dict": dict,
    "bytes": _bytes,
    "bytearray": _bytes,
    "slice": lambda *bounds: slice(*(None if bound is None else operator.index(bound) for bound in bounds)),
    "complex": lambda real, imaginary: complex(real, imaginary),
}
_ALLOWED: StandIns = {
    **pickled_arrays.NUMPY_GLOBALS,
    **{("builtins", name): stand_in for name, stand_in in _BUILTINS.items()},
    ("collections", "OrderedDict"): _ordered_dict,
    ("collections", "defaultdict"): lambda _factory=None: {},
    ("collections", "deque"): lambda members=(), _limit=None: list(members),
    ("_codecs", "encode"): _bytes,
}


class _BoundedStream:
    """A file allocates what it is asked for before it reads, so never ask for more than it has."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream = stream
        self._size = size
        self.readline = stream.readline

    def read(self, count: int) -> bytes:
        if count > self._size or len(data := self._stream.read(count)) < count:
            raise EOFError
        return data


class RestrictedUnpickler(pickle._Unpickler):  # noqa: SLF001
    """The pure-Python unpickler, because the C one cannot be stopped from calling `__setstate__`."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)  # noqa: SLF001
    stack: list[Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]

    def __init__(
        self,
        stream: BinaryIO,
        size: int,
        *,
        source: str | Path,
        extra: StandIns = _NO_STAND_INS,
        keep_unknown: bool = False,
    ) -> None:
        self.stream = _BoundedStream(stream, size)
        super().__init__(self.stream, encoding="latin1")
        self._source = source
        self._allowed = {**_ALLOWED, **extra}
        self._keep_unknown = keep_unknown
        # A pickle can refer to one large value many times, and have each reference copied.
        self._budget = self._most_values = 4 * size + 2**20
        self._inert_parts: list[Any] = []

    def load(self) -> Any:
        try:
            content = super().load()
            check_nesting([content, *self._inert_parts], self._most_values)
        except RollscopeError:
            raise
        except (EOFError, struct.error) as error:
            raise FormatError(
                f"{self._source} is cut short. If it is still being written, wait; otherwise copy it again."
            ) from error
        except Exception as error:  # Damaged opcodes raise almost any type.
            cause = str(error)[:200] if type(error) is ValueError else "it is damaged, or not a pickle"
            raise FormatError(f"{self._source} cannot be read: {cause}. Save it again.") from error
        return content

    def find_class(self, module: str, name: str) -> Any:
        module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
        if (module, name) in self._allowed:
            return self._allowed[module, name]
        alarming = module in _ALARMING_MODULES or (module == "builtins" and name in _ALARMING_BUILTINS)
        if self._keep_unknown and not alarming:
            return Inert(f"{module[:200]}:{name[:200]}")
        raise FormatError(
            f"{self._source} was refused: loading it would run {f'{module}.{name}'[:200]!r}, and Rollscope "
            "never runs code from a file. Save it again with plain lists, dicts and arrays only."
        )

    def build(self, target: Any, state: Any) -> None:
        """Give an object its pickled state. Shared classes and functions may not be altered."""
        if isinstance(target, Inert) and target.arguments is not None:
            target.state = state
            self._inert_parts.append(state)
        elif isinstance(target, np.dtype):
            pickled_arrays.set_byte_order(target, state)
        elif isinstance(target, np.ndarray):
            self._spend(pickled_arrays.fill_array(target, state))
        elif isinstance(target, type | FunctionType) or any(
            target is known for known in self._allowed.values()
        ):
            raise ValueError("it tries to alter a class or a function")
        elif hasattr(type(target), "__setstate__"):
            target.__setstate__(state)
        elif not isinstance(target, dict):  # torch hangs version numbers on its state dicts.
            self._spend(len(state))
            vars(target).update(state)

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise ValueError("it unpacks to many times its own size")

    def _call(self, function: Any, arguments: Any) -> Any:
        if type(arguments) is not tuple:
            raise TypeError
        sized = (bytes, bytearray, str, *CONTAINERS)
        self._spend(sum(len(part) for part in (arguments, *arguments) if isinstance(part, sized)))
        self._spend(
            sum(part.size + len(part) for part in arguments if isinstance(part, np.ndarray) and part.ndim)
        )
        if isinstance(function, Inert):
            self._inert_parts.append(arguments)
        return function(*arguments)

    def _instantiate(self, function: Any, arguments: list[Any]) -> None:
        self.stack.append(self._call(function, tuple(arguments)))

    def _load_reduce(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], arguments)

    def _load_new_object(self) -> None:
        if isinstance(kind := self.stack[-2], type):
            arguments = self.stack.pop()
            self.stack[-1] = self._call(lambda *given: kind.__new__(kind, *given), arguments)
        else:
            self._load_reduce()

    def _load_new_object_with_keywords(self) -> None:
        self.stack.pop()
        self._load_new_object()

    def _load_build(self) -> None:
        state = self.stack.pop()
        self.build(self.stack[-1], state)

    def _set_items(self, items: list[Any]) -> None:
        if isinstance(target := self.stack[-1], dict):
            target.update(zip(map(_checked_key, items[::2]), items[1::2], strict=True))
        elif not isinstance(target, Inert):
            raise TypeError

    def _load_item(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._set_items([key, value])

    def _load_items(self) -> None:
        self._set_items(self.pop_mark())

    def _load_dict(self) -> None:
        items = self.pop_mark()
        self.stack.append({})
        self._set_items(items)

    def _load_members(self) -> None:
        members = _set(self.pop_mark())
        set.update(self.stack[-1], members)

    def _load_frozenset(self) -> None:
        members = frozenset(_set(self.pop_mark()))
        self.stack.append(members)

    def _load_bytearray(self) -> None:
        self.stack.append(self.read(*struct.unpack("<Q", self.read(8))))

    def _load_readonly(self) -> None:
        """Bytearrays are already read as bytes."""

    dispatch[pickle.REDUCE[0]] = _load_reduce
    dispatch[pickle.NEWOBJ[0]] = _load_new_object
    dispatch[pickle.NEWOBJ_EX[0]] = _load_new_object_with_keywords
    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.SETITEM[0]] = _load_item
    dispatch[pickle.SETITEMS[0]] = _load_items
    dispatch[pickle.DICT[0]] = _load_dict
    dispatch[pickle.ADDITEMS[0]] = _load_members
    dispatch[pickle.FROZENSET[0]] = _load_frozenset
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
    dispatch[pickle.READONLY_BUFFER[0]] = _load_readonly
    # These fetch globals from a process-wide cache, without asking `find_class`.
    del dispatch[pickle.EXT1[0]], dispatch[pickle.EXT2[0]], dispatch[pickle.EXT4[0]]
