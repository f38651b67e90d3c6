"""Pickled values in and out of an LMDB folder."""

import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from rollscope.errors import FormatError, missing_extra
from rollscope.formats.demonstrations.large_pickles import PROTOCOL, load_large_pickle

DATA_FILE = "data.mdb"
_GROWTH = 10**9
_LONGEST_LINE = 1024
# LMDB allows a process one handle on a store.
_lock = threading.RLock()


def load_values(path: Path, keys: Iterable[bytes]) -> list[Any]:
    """Each key's value, with its frames left in the store, or the `FormatError` that says why not."""
    # A transaction each: closing the map gives back the pages that the system has read ahead.
    return [_load_value(path, key) for key in keys]


def list_keys(path: Path) -> list[bytes]:
    with _transaction(path) as transaction:
        return [bytes(key) for key in transaction.cursor().iternext(values=False)]


def write_values(path: Path, values: Iterable[tuple[bytes, Any]]) -> None:
    lmdb = _lmdb()
    try:
        with closing(lmdb.open(str(path), map_size=_GROWTH, lock=False, sync=False)) as store:
            for key, value in values:
                data = pickle.dumps(value, PROTOCOL)
                info = store.info()
                if (info["last_pgno"] + 1024) * store.stat()["psize"] + len(data) > info["map_size"]:
                    store.set_mapsize(info["map_size"] + len(data) + _GROWTH)
                with store.begin(write=True) as transaction:
                    transaction.put(key, data)
            store.sync(True)
    except lmdb.Error as error:
        raise OSError(str(error)) from error


def _load_value(path: Path, key: bytes) -> Any:
    with _transaction(path) as transaction:
        if (value := transaction.get(key)) is None:
            return FormatError("it is in the key list, but not in the store")
        read = partial(_read_part, path, (path / DATA_FILE).stat().st_mtime_ns, key)
        try:
            return load_large_pickle(cast(BinaryIO, _View(value)), len(value), read, source="it", extra={})
        except FormatError as error:
            return FormatError(str(error))


def _read_part(path: Path, modified: int, key: bytes, offset: int, count: int) -> bytes:
    with _transaction(path) as transaction:
        if (path / DATA_FILE).stat().st_mtime_ns != modified:
            raise FormatError(f"{path} has changed since it was opened. Open it again.")
        return bytes(transaction.get(key)[offset : offset + count])


@contextmanager
def _transaction(path: Path) -> Iterator[Any]:
    lmdb = _lmdb()
    try:
        # Without a lock file, nothing is written into the user's folder.
        with _lock, closing(lmdb.open(str(path), readonly=True, lock=False, readahead=False)) as store:
            # Touching a page beyond the end of the file would kill the process.
            if (store.info()["last_pgno"] + 1) * store.stat()["psize"] > (path / DATA_FILE).stat().st_size:
                raise FormatError(f"{path} is cut short. Copy it again.")
            with store.begin(buffers=True) as transaction:
                yield transaction
    except (lmdb.Error, OSError) as error:
        raise FormatError(f"{path} is not a readable LMDB store ({error}). Copy it again.") from error


class _View:
    """A file over mapped memory. `BytesIO` would copy all of it."""

    def __init__(self, memory: memoryview) -> None:
        self._memory = memory
        self._place = 0

    def read(self, count: int) -> bytes:
        data = bytes(self._memory[self._place : self._place + count])
        self._place += len(data)
        return data

    def readline(self) -> bytes:
        return self.read(bytes(self._memory[self._place : self._place + _LONGEST_LINE]).find(b"\n") + 1)

    def seek(self, place: int) -> None:
        self._place = place

    def tell(self) -> int:
        return self._place


def _lmdb() -> Any:
    try:
        import lmdb
    except ImportError as error:
        raise missing_extra("An LMDB store", "lmdb") from error
    return lmdb
