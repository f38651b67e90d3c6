"""Finds sets of demonstrations by their names and first bytes, and picks the reader for each."""

import math
import pickletools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollscope.episode import FRAME_SHAPE
from rollscope.errors import FormatError, UsageError
from rollscope.formats.demonstrations import babyai_pickles, drex_pickles, imitation_trajectories
from rollscope.formats.demonstrations.companion import SUFFIX, companion_of, with_companion
from rollscope.formats.demonstrations.evaluation_logs import read_evaluation_log
from rollscope.formats.demonstrations.frame_stacks import holds_frame_stacks, read_frame_stacks
from rollscope.formats.demonstrations.grand_challenge import is_grand_challenge, read_grand_challenge
from rollscope.formats.demonstrations.irl_trajectories import read_trajectories
from rollscope.formats.demonstrations.large_pickles import load_large_file
from rollscope.formats.demonstrations.lmdb_stores import DATA_FILE, is_lmdb, read_lmdb
from rollscope.formats.demonstrations.minari_datasets import is_minari, read_minari
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.items import Folder, Item
from rollscope.formats.reward_files.games import env_in_name

_Reader = Callable[[Path], Demonstrations]


def may_hold_demonstrations(path: Path) -> bool:
    return _reader(path) is not None


def open_demonstrations(path: Path) -> Demonstrations:
    """Read any format. Atari frames stay on disk until they are indexed, and no file runs code."""
    if (read := _reader(path)) is None:
        raise UsageError(
            f"{path} is not a set of demonstrations. Give a .pkl, .npy or .log file, an LMDB or Minari "
            "folder, trajectories that imitation saved, "
            "or one game's folder under the Atari Grand Challenge's trajectories/."
        )
    found = with_companion(read(path), path)
    # An id with a colon names a module to import, which a file may not ask for.
    if isinstance(found.env, str) and found.env and ":" not in found.env:
        return found
    return replace(found, env=env_suggested_by(path, found.kind), env_kwargs={}, wrappers=None)


def _reader(path: Path) -> _Reader | None:
    if imitation_trajectories.is_imitation(path):
        return imitation_trajectories.read_imitation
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


_LEVEL = re.compile(r"(BabyAI|MiniGrid)-[A-Za-z0-9-]+?-v\d+")


_BODIES = {body.lower(): f"{body}-v4" for body in ("Ant", "HalfCheetah", "Hopper", "Swimmer", "Walker2d")}


def env_suggested_by(path: Path, kind: str) -> str | None:
    if kind == "grids":
        return level[0] if (level := _LEVEL.search(path.name)) else None
    if kind == "vectors":
        words = re.findall("[a-z0-9]+", " ".join(reversed(path.parts[-3:])).lower())
        return next((_BODIES[word] for word in words if word in _BODIES), None)
    return env_in_name(path)


KIND = "demonstrations"
_NAMED = {"dataset.pkl": "drex", "prebuilt.pkl": "drex-prebuilt", "trajectories.pkl": "atari-irl"}
_BABYAI_NAME = re.compile(r"(BabyAI|MiniGrid)-.*\.pkl")
_FRAME_BYTES = math.prod(FRAME_SHAPE)
_OPENING_BYTES = 4096


def recognise_demonstrations(folder: Folder) -> Iterator[Item]:
    if form := _folder_format(folder):
        yield Item(path=str(folder.path), kind=KIND, format=form)
        return
    for name, stamp in folder.files.items():
        if name.endswith(imitation_trajectories.SUFFIXES) and imitation_trajectories.is_imitation(
            folder.path / name
        ):
            yield Item(path=str(folder.path / name), kind=KIND, format=imitation_trajectories.FORMAT)
        elif name.endswith((".pkl", ".npy", ".log")) and (form := _file_format(folder, name, stamp.size)):
            env = env_suggested_by(folder.path / name, "grids") if form == "babyai" else None
            yield Item(path=str(folder.path / name), kind=KIND, format=form, env=env)


def _folder_format(folder: Folder) -> str | None:
    if DATA_FILE in folder.files:
        return "lmdb"
    if imitation_trajectories.INFO_FILE in folder.files and imitation_trajectories.is_imitation(folder.path):
        return imitation_trajectories.FORMAT
    if "data" in folder.subfolders and is_minari(folder.path):
        return "minari"
    if "0.npy" in folder.files and companion_of(folder.path).exists():
        return "npy"
    return "grand-challenge" if is_grand_challenge(folder.path) else None


def _file_format(folder: Folder, name: str, size: int) -> str | None:
    if name.endswith(".npy"):
        return "npy" if size > _FRAME_BYTES and holds_frame_stacks(folder.path / name) else None
    if name in _NAMED:
        return _NAMED[name]
    opening = _opening(folder.path / name)
    if name.endswith(".log"):
        is_numbers = len(opening) > 1 and all(isinstance(value, int | float) for value in opening)
        return "log" if is_numbers else None
    packed_images = [type(value) for value in opening[:2]] == [str, bytes] and opening[1][:1] == b"\x02"
    if packed_images or _BABYAI_NAME.fullmatch(name):
        return "babyai"
    if name + SUFFIX not in folder.files:
        return None
    if opening[:1] == ["observations"]:
        return "atari-irl"
    return "drex-prebuilt" if opening and isinstance(opening[0], float) else "drex"


def _opening(path: Path) -> list[Any]:
    """The first few values in a pickled list, found without unpickling it."""
    values: list[Any] = []
    with suppress(OSError, ValueError), path.open("rb") as file:
        data = file.read(_OPENING_BYTES)
        for opcode, value, _ in pickletools.genops(data if data[:1] == b"\x80" else b"."):
            if opcode.stack_after and value not in (None, "builtins", "list") and "GET" not in opcode.name:
                values.append(value)
            if len(values) == 2:
                break

    return values
