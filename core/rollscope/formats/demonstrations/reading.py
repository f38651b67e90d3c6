"""Picks the reader for a set of demonstrations."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError, UsageError
from rollscope.formats.demonstrations import babyai_pickles, drex_pickles
from rollscope.formats.demonstrations.companion import with_companion
from rollscope.formats.demonstrations.evaluation_logs import read_evaluation_log
from rollscope.formats.demonstrations.frame_stacks import holds_frame_stacks, read_frame_stacks
from rollscope.formats.demonstrations.games import env_suggested_by
from rollscope.formats.demonstrations.grand_challenge import is_grand_challenge, read_grand_challenge
from rollscope.formats.demonstrations.irl_trajectories import read_trajectories
from rollscope.formats.demonstrations.large_pickles import load_large_file
from rollscope.formats.demonstrations.lmdb_stores import is_lmdb, read_lmdb
from rollscope.formats.demonstrations.minari_datasets import is_minari, read_minari
from rollscope.formats.demonstrations.recording import Demonstrations

_Reader = Callable[[Path], Demonstrations]


def may_hold_demonstrations(path: Path) -> bool:
    return _reader(path) is not None


def open_demonstrations(path: Path) -> Demonstrations:
    """Read any format. Atari frames stay on disk until they are indexed, and no file runs code."""
    if (read := _reader(path)) is None:
        raise UsageError(
            f"{path} is not a set of demonstrations. Give a .pkl, .npy or .log file, an LMDB or Minari "
            "folder, or one game's folder under the Atari Grand Challenge's trajectories/."
        )
    found = with_companion(read(path), path)
    # An id with a colon names a module to import, which a file may not ask for.
    is_usable = isinstance(found.env, str) and found.env and ":" not in found.env
    if is_usable:
        return found
    return replace(found, env=env_suggested_by(path, found.kind), env_kwargs={}, wrappers=None)


def _reader(path: Path) -> _Reader | None:
    if path.is_file():
        by_suffix = {".pkl": _read_pickle, ".npy": read_frame_stacks, ".log": read_evaluation_log}
        return by_suffix.get(path.suffix.lower())
    folders: dict[_Reader, Callable[[Path], bool]] = {
        read_lmdb: is_lmdb,
        read_minari: is_minari,
        read_grand_challenge: is_grand_challenge,
        read_frame_stacks: lambda folder: any(map(holds_frame_stacks, folder.glob("*.npy"))),
    }
    return next((read for read, fits in folders.items() if fits(path)), None)


def _read_pickle(path: Path) -> Demonstrations:
    content = load_large_file(path, babyai_pickles.STAND_INS)
    if not isinstance(content, list | tuple) or not content:
        raise FormatError(f"{path} is not a list of episodes, or is empty. Record or copy it again.")
    if all(map(drex_pickles.is_noise_level, content)):
        return drex_pickles.read_prebuilt(list(content), path)
    # By a vote, so that one bad entry does not decide what the file is.
    ((read, _),) = Counter(map(_pickle_reader, content)).most_common(1)
    return read(list(content), path)


def _pickle_reader(entry: Any) -> Callable[[list[Any], Path], Demonstrations]:
    if isinstance(entry, dict):
        return read_trajectories
    return babyai_pickles.read_babyai if babyai_pickles.is_babyai_entry(entry) else drex_pickles.read_dataset
