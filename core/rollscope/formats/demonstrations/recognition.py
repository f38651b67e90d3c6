"""Lists the sets of demonstrations in a folder, from their names and first bytes."""

import math
import pickletools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollscope.episode import FRAME_SHAPE
from rollscope.formats.demonstrations.companion import SUFFIX, companion_of
from rollscope.formats.demonstrations.frame_stacks import holds_frame_stacks
from rollscope.formats.demonstrations.games import env_suggested_by
from rollscope.formats.demonstrations.grand_challenge import is_grand_challenge
from rollscope.formats.demonstrations.lmdb_access import DATA_FILE
from rollscope.formats.demonstrations.minari_datasets import is_minari
from rollscope.formats.items import Folder, Item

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
        if name.endswith((".pkl", ".npy", ".log")) and (form := _file_format(folder, name, stamp.size)):
            env = env_suggested_by(folder.path / name, "grids") if form == "babyai" else None
            yield Item(path=str(folder.path / name), kind=KIND, format=form, env=env)


def _folder_format(folder: Folder) -> str | None:
    if DATA_FILE in folder.files:
        return "lmdb"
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
        return (
            "log" if len(opening) > 1 and all(isinstance(value, int | float) for value in opening) else None
        )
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
    try:
        with path.open("rb") as file:
            data = file.read(_OPENING_BYTES)
        for opcode, value, _ in pickletools.genops(data if data[:1] == b"\x80" else b"."):
            if opcode.stack_after and value not in (None, "builtins", "list") and "GET" not in opcode.name:
                values.append(value)
            if len(values) == 2:
                break
    except (OSError, ValueError):
        pass
    return values
