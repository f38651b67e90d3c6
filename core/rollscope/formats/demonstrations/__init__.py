"""Other people's recorded episodes. A new format is one module and one entry in `_READERS`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.formats.demonstrations.drex_pickles import FILE_NAMES, read_drex_pickle
from rollscope.formats.demonstrations.frame_stacks import holds_frame_stacks, read_frame_stacks
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.items import Folder, Item, Recogniser

KIND = "demonstrations"
_READERS: dict[str, Callable[[Path], list[Demonstrations]]] = {
    ".pkl": read_drex_pickle,
    ".npy": read_frame_stacks,
}
_FRAME_BYTES = 84 * 84 * 4


def may_hold_demonstrations(path: Path) -> bool:
    return path.suffix.lower() in _READERS and path.is_file()


def read_demonstrations(path: Path) -> list[Demonstrations]:
    """One entry, or one for each noise level that the file holds."""
    if not may_hold_demonstrations(path):
        raise UsageError(f"{path} is not a demonstration file. Give a D-REX dataset.pkl or a .npy of frames.")
    return _READERS[path.suffix.lower()](path)


def _recognise(folder: Folder) -> Iterator[Item]:
    for name, stamp in folder.files.items():
        if name in FILE_NAMES:
            yield Item(path=str(folder.path / name), kind=KIND, format="drex-pickle")
        elif name.endswith(".npy") and stamp.size > _FRAME_BYTES and holds_frame_stacks(folder.path / name):
            yield Item(path=str(folder.path / name), kind=KIND, format="frame-stacks")


RECOGNISERS: tuple[Recogniser, ...] = (_recognise,)
