"""Lists reward files by name and header. Weights and long chains are not read."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.items import Folder, Item
from rollscope.formats.reward_files import fitted, imitation_nets, params
from rollscope.formats.reward_files.games import env_in_name
from rollscope.formats.reward_files.preferences import is_preference_table
from rollscope.formats.reward_files.rex_text import NOISE_TABLE_SUFFIX, PREDICTED, numbered_lines, parse_row
from rollscope.formats.torch_files import tensor_shapes

# `fit --out` takes any name, so these are worth a look at their first bytes.
_SUFFIXES_OF_FITTED = ("", fitted.SUFFIX, params.SUFFIX, ".safetensors", ".pt", ".pth")
_WORDS_OF_PREFERENCES = ("rank", "pref", "label")


def recognise_rewards(folder: Folder) -> Iterator[Item]:
    if members := _ensemble_size(folder):
        ensemble = partial(Item, kind="reward", format="ensemble", algorithm="Ensemble")
        yield ensemble(path=str(folder.path), env=env_in_name(folder.path), details={"members": members})
    for name in folder.files:
        if (item := _recognise_file(folder, name)) is not None:
            yield item


def _recognise_file(folder: Folder, name: str) -> Item | None:
    dot, lower = name.rfind("."), name.lower()
    suffix = lower[dot:] if dot > 0 else ""
    if suffix in _SUFFIXES_OF_FITTED and fitted.is_fitted_reward(folder.path / name):
        return _fitted(folder.path / name)
    if suffix == params.SUFFIX:
        return _published(folder.path / name)
    if suffix in (".pt", ".pth") and (form := imitation_nets.net_format(folder.path / name)):
        return Item(path=str(folder.path / name), kind="reward", format=form, algorithm="imitation")
    found = None
    if name.endswith(PREDICTED):
        found = "predictions"
    elif name.endswith(NOISE_TABLE_SUFFIX):
        found = "noise-table"
    elif suffix == ".txt" and "fcount" in lower:
        found = "counts"
    elif suffix == ".csv" and any(word in lower for word in _WORDS_OF_PREFERENCES):
        found = "preferences" if is_preference_table(folder.path / name) else None
    elif suffix == ".txt" or (suffix == ".zip" and _may_be_zipped_chain(folder.path / name)):
        found = "chain" if _starts_like_chain(folder.path / name) else None
    if found is None:
        return None
    path = folder.path / name
    return Item(path=str(path), kind=found, format="rex-text", env=env_in_name(path))


def _fitted(path: Path) -> Item:
    item = partial(Item, path=str(path), kind="reward", format="rollscope-reward")
    try:
        record = fitted.read_fitted(path, with_tensors=False).record
    except FormatError as error:
        return item(problem=str(error))
    method = fitted.METHOD_NAMES.get(record.method, record.method)
    return item(env=record.env, algorithm=method, seed=record.options.get("seed"))


def _published(path: Path) -> Item:
    item = partial(Item, path=str(path), kind="reward", format="rex-params")
    try:
        shapes = tensor_shapes(path)
        params.check_layout(shapes, path)
    except FormatError as error:
        return item(problem=str(error))
    return item(env=env_in_name(path), algorithm=params.layout_name(shapes))


def _ensemble_size(folder: Folder) -> int:
    numbered = [name for name in folder.subfolders if name.isdecimal()]
    members = sum((folder.path / name / params.MEMBER_FILE).is_file() for name in numbered)
    return members if members > 1 else 0


def _may_be_zipped_chain(path: Path) -> bool:
    """Only the first entry's name is read, since most zips are checkpoints."""
    try:
        with path.open("rb") as file:
            header = file.read(300)
    except OSError:
        return False
    name = header[30 : 30 + int.from_bytes(header[26:28], "little")]
    return name.endswith((b".txt", b".csv")) and zipfile.is_zipfile(path)


def _starts_like_chain(path: Path) -> bool:
    """Rows of unit-norm weights, in the L2 or the early L1 sense, each with a log-likelihood."""
    try:
        with closing(numbered_lines(path)) as lines:
            rows = [parse_row(line, number, path) for number, line in islice(lines, 3)]
    except FormatError:
        return False
    return len(rows) == 3 and all(
        len(row) > 2
        and row[-1] <= 0
        and min(abs(abs(row[:-1]).sum() - 1), abs(row[:-1] @ row[:-1] - 1)) < 0.01
        for row in rows
    )
