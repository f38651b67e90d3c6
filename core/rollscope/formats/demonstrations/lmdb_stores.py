"""The LMDB store of Atari episodes (masked, after the action), and the pair sets that refer to one."""

import os
import pickle
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from rollscope.episode import FRAME_SHAPE
from rollscope.errors import FormatError, missing_extra
from rollscope.formats.demonstrations.large_pickles import PROTOCOL, SkippingUnpickler
from rollscope.formats.demonstrations.lazy_arrays import with_first_repeated
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    Pair,
    Snippet,
    action_column,
    all_observations,
    collect,
    numbers,
    reward_column,
    rewards_or_nan,
    shortened,
)
from rollscope.formats.reward_files.games import env_of_game, game_of, masked

_KEYS, _DEMO_PATH = b"__keys__", b"__demo_path__"
_USUAL_KEY = re.compile(r"[a-z]+_\w{1,40}_\d{1,9}", re.ASCII)


def is_lmdb(path: Path) -> bool:
    return (path / DATA_FILE).is_file()


def read_lmdb(path: Path) -> Demonstrations:
    present = list_keys(path)
    return _read_pairs(path, present) if _DEMO_PATH in present else _read_store(path, present)


def write_store(demos: Demonstrations, path: Path) -> None:
    write_values(path, _store_values(demos))


def write_pairs(demos: Demonstrations, path: Path) -> None:
    """The episodes must lie in a store already."""
    keys = [f"t_{index}".encode() for index in range(len(demos.pairs))]
    names = [str(episode.name).encode() for episode in demos.episodes]
    values = (
        {"trajectories": tuple((names[side.episode], side.steps) for side in pair[:2]), "label": pair.label}
        for pair in demos.pairs
    )
    write_values(path, [(_DEMO_PATH, str(demos.store)), (_KEYS, keys), *zip(keys, values, strict=True)])


def store_keys(demos: Demonstrations) -> list[str]:
    """`<game>_<checkpoint>_<episode>`. Episodes that came from a store keep their keys."""
    names = [episode.name or "" for episode in demos.episodes]
    if len(set(names)) == len(names) and all(map(_USUAL_KEY.fullmatch, names)):
        return names
    sources = {name: place for place, name in enumerate(dict.fromkeys(names))}
    game = (game_of(demos.env) or "game").lower()
    return [f"{game}_{sources[name]:05}_{index}" for index, name in enumerate(names)]


def _store_values(demos: Demonstrations) -> Iterator[tuple[bytes, Any]]:
    keys = [key.encode() for key in store_keys(demos)]
    yield _KEYS, keys
    for key, episode in zip(keys, demos.episodes, strict=True):
        rewards = rewards_or_nan(episode)
        value = {
            "states": masked(all_observations(episode)[1:], game_of(demos.env)),
            "actions": episode.actions.reshape(episode.length, -1),
            "rewards": rewards,
            "length": episode.length,
            "return": np.sum(rewards),
        }
        yield key, value


def _listed_keys(path: Path, present: list[bytes]) -> tuple[list[bytes], tuple[str, ...]]:
    listed = _load_value(path, _KEYS)
    if isinstance(listed, list) and all(isinstance(key, bytes) and 0 < len(key) < 512 for key in listed):
        return list(dict.fromkeys(listed)), ()
    problem = (
        f"{path.name} has no readable key list (__keys__), so its writing was probably interrupted. "
        "The entries that it does hold were read."
    )
    return [key for key in present if not key.startswith(b"__")], (problem,)


def _read_store(path: Path, present: list[bytes]) -> Demonstrations:
    keys, problems = _listed_keys(path, present)
    names = [key.decode(errors="backslashreplace") for key in keys]
    entries = [(name, (name, _load_value(path, key))) for name, key in zip(names, keys, strict=True)]
    found = collect(path, entries, _demonstration, format="lmdb", masked=True, timing="after", store=path)
    return replace(found, env=env_of_game(names[0].partition("_")[0]), problems=problems + found.problems)


def _demonstration(entry: tuple[str, Any]) -> Demonstration:
    name, value = entry
    if isinstance(value, FormatError):
        raise value
    if not isinstance(value, dict):
        raise ValueError("it is not a dict of states, actions and rewards")
    states, actions = numbers(value["states"], "states"), action_column(value["actions"])
    if states.shape != (len(actions), *FRAME_SHAPE) or states.dtype != np.uint8:
        raise ValueError(f"it has {len(actions)} actions, but {states.dtype} states {list(states.shape)}")
    seen, rewards = with_first_repeated(states), reward_column(value["rewards"])
    return Demonstration(name=name, observations=seen, actions=actions, rewards=rewards)


def _read_pairs(path: Path, present: list[bytes]) -> Demonstrations:
    store = _find_store(path)
    found = _read_store(store, list_keys(store))
    places = {str(episode.name).encode(): place for place, episode in enumerate(found.episodes)}
    keys, listing_problems = _listed_keys(path, present)
    pairs, problems = [], []
    for key in keys:
        value = _load_value(path, key)
        try:
            pairs.append(_pair(value, places))
        except (KeyError, TypeError, ValueError):
            problems.append(
                f"Pair {os.fsdecode(key)} of {path.name} was left out: it is not two snippets "
                f"of episodes in {store.name} with a label of 0 or 1."
            )
    if not pairs:
        raise FormatError(f"{path} holds no usable pair. {' '.join(problems[:1])} Build it again.")
    all_problems = found.problems + listing_problems + shortened(problems)
    return replace(found, format="lmdb-pairs", pairs=tuple(pairs), problems=all_problems)


def _pair(value: Any, places: dict[bytes, int]) -> Pair:
    first, second = (
        Snippet(places[key.encode() if isinstance(key, str) else key], steps)
        for key, steps in value["trajectories"]
    )
    if not (isinstance(first.steps, slice) and isinstance(second.steps, slice) and value["label"] in (0, 1)):
        raise ValueError
    return Pair(first, second, int(value["label"]))


def _find_store(path: Path) -> Path:
    """The stored path is relative to wherever the pair set was built, or is that of another machine."""
    named = _load_value(path, _DEMO_PATH)
    named = os.fsdecode(named) if isinstance(named, bytes) else named
    if not isinstance(named, str) or "\0" in named or len(named) > 1000:
        raise FormatError(f"{path} does not say which store its pairs refer to. Build it again.")
    root, name = path.parent.parent, Path(named).name
    for store in (path.parent / name, root / "demos" / name, root / named):
        if store != path and len(name) < 250 and is_lmdb(store):
            return store
    raise FormatError(f"{path} refers to the store {named}, which is missing. Put it beside the pair set.")


DATA_FILE = "data.mdb"
_GROWTH = 10**9
_LONGEST_LINE = 1024
# LMDB allows a process one handle on a store.
_lock = threading.RLock()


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
    """The key's value, with its frames left in the store, or the `FormatError` that says why not."""
    # A transaction each: closing the map gives back the pages that the system has read ahead.
    with _transaction(path) as transaction:
        if (value := transaction.get(key)) is None:
            return FormatError("it is in the key list, but not in the store")
        read = partial(_read_part, path, (path / DATA_FILE).stat().st_mtime_ns, key)
        try:
            stream = cast(BinaryIO, _View(value))
            return SkippingUnpickler(stream, len(value), read, source="it", extra={}).load()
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
