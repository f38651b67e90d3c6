"""Run folders that hold one level of a hierarchy: Rollscope's own, and bot_transfer's."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.hierarchy_runs.bot_transfer import NotBotTransferError, params_name, read_bot_transfer
from rollscope.formats.hierarchy_runs.level import BEST_MODEL, FINAL_MODEL, LEVEL_FILE, Level, read_level_json
from rollscope.formats.items import Folder, Item, Recogniser


def is_level_folder(names: Iterable[str]) -> bool:
    names = set(names)
    has_model = bool(names & {BEST_MODEL, FINAL_MODEL})
    return LEVEL_FILE in names or (has_model and params_name(names) is not None)


def read_level(path: Path) -> Level:
    """From a run folder, which stands for its best model, or from one zip inside it."""
    folder, model = (path, None) if path.is_dir() else (path.parent, path)
    try:
        names = [child.name for child in folder.iterdir()]
    except OSError as error:
        raise FormatError(f"{folder} cannot be listed ({error.strerror}). Check that it is there.") from error
    if LEVEL_FILE in names:
        return read_level_json(folder, model)
    if params := params_name(names):
        return read_bot_transfer(folder / params, model)
    raise FormatError(
        f"{path} is not a level of a hierarchy: {folder} has no {LEVEL_FILE} or params.json. "
        "For a checkpoint that was not trained here, give its env with --env."
    )


def recognise_levels(folder: Folder) -> Iterator[Item]:
    if not is_level_folder(folder.files):
        return
    ours = LEVEL_FILE in folder.files
    models = [folder.path / name for name in sorted(folder.files) if name.endswith(".zip") and name[0] != "."]
    try:
        level = read_level(folder.path)
    except NotBotTransferError:
        return
    except FormatError as error:
        if ours:
            for path in models or [folder.path / LEVEL_FILE]:
                yield Item(path=str(path), kind="unreadable", format="rollscope", problem=str(error))
        else:
            params = folder.path / str(params_name(folder.files))
            yield Item(path=str(params), kind="unreadable", format="bot_transfer", problem=str(error))
        return
    for model in models:
        yield _item(level, model)


def _item(level: Level, model: Path) -> Item:
    numbered = model.stem.removeprefix("checkpoint_")
    step = int(numbered) if numbered.isdecimal() and len(numbered) < 19 else None
    return Item(
        path=str(model),
        kind=level.role,
        format=level.format,
        run=str(level.folder),
        env=level.env,
        algorithm=level.algorithm and level.algorithm.upper(),
        seed=level.seed,
        step=level.steps if model.name == FINAL_MODEL else step,
        details={
            "body": level.body,
            "task": level.task,
            "method": level.method,
            "k": level.k,
            "delta_max": level.delta_max,
            **{f"{role} level": str(path) for role, path in level.partners.items()},
        },
    )


RECOGNISERS: tuple[Recogniser, ...] = (recognise_levels,)
