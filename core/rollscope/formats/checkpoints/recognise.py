"""Lists the checkpoints in a folder by their contents, whatever they are called."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3_zip
from rollscope.formats.checkpoints.env_names import env_in_path, env_problem
from rollscope.formats.checkpoints.interface import FoundFile, Listing
from rollscope.formats.checkpoints.runs import CHECKPOINT_FOLDER, Run, find_run
from rollscope.formats.checkpoints.table import TABLE, is_named_like_checkpoint
from rollscope.formats.checkpoints.unsupported import unsupported_problem
from rollscope.formats.items import Folder, Item
from rollscope.formats.walk import Names, list_names

_NEVER_CHECKPOINTS = re.compile(
    r".*(\.(csv|tsv|json|jsonl|ya?ml|toml|txt|md|log|out|py|ipynb|sh|npz|parquet|png|jpe?g|gif|mp4|svg|pdf|"
    r"html|xlsx|whl|meta|data-\d+-of-\d+)|tfevents.*|(normali[sz]e|replay_buffer|env_stat).*\.pkl)",
    re.IGNORECASE,
)
_STEP = re.compile(r"(?:^|[_-])(?:steps?[_-]?)?(\d{1,18})(?:_steps)?(?:\.[a-z_.]+\d?)?$")
_ZOO_ALGORITHMS = {"qrdqn": "QR-DQN", "ppo_lstm": "RecurrentPPO", "crossq": "CrossQ"}


def recognise_checkpoints(folder: Folder) -> Iterator[Item]:
    # The Hub keeps an unpacked copy beside each zip.
    if "data" in folder.files and sb3_zip.WEIGHTS_ENTRY in folder.files:
        return
    files = (FoundFile(folder, name) for name in folder.files if _may_be_checkpoint(name))
    listed = [(file.path, found) for file in files if (found := _list_file(file))]
    if not (listed or folder.subfolders):
        return
    run = find_run(folder.path, Names(list(folder.files), folder.subfolders))
    for path, listing in listed:
        yield listing if isinstance(listing, Item) else _checkpoint(path, listing, listing.run or run)
    if not listed and run.root == folder.path and run.arguments and not _has_checkpoints_below(folder):
        yield _run_without_checkpoint(run)


def _may_be_checkpoint(name: str) -> bool:
    return is_named_like_checkpoint(name) or not _NEVER_CHECKPOINTS.fullmatch(name)


def _role(name: str) -> str:
    if "best" in name.lower():
        return "best"
    numbered = _STEP.search(name)
    # In `ppo_1.zip` it is a seed; Baselines pads its small numbers, as in `00001`.
    return "step" if numbered and (len(numbered[1]) > 1 or "step" in name) else "final"


def _list_file(file: FoundFile) -> Listing | Item | None:
    try:
        answers = (row.format.recognise(file) for row in TABLE if row.matches(file))
        found = next(filter(None, answers), None)
    except FormatError as error:
        # A file that is not even named like a checkpoint is not worth a complaint.
        found = Listing(format="unknown", problem=str(error)) if is_named_like_checkpoint(file.name) else None
    if found is None or (isinstance(found, Listing) and found.problem):
        with suppress(FormatError):
            problem = unsupported_problem(file)
            found = Listing(format="unknown", problem=problem) if problem else found
    if isinstance(found, Listing):
        try:
            limits.check_size(file.stamp.size, limits.MAX_FILE_BYTES, file.path)
        except FormatError as error:
            return found._replace(problem=str(error))
    return found


def _checkpoint(path: Path, listing: Listing, run: Run) -> Item:
    env = run.env or env_in_path(path) or listing.env
    problem = listing.problem or run.problem or (env_problem(env) if env else None)
    if problem is None and env is None and listing.takes:
        problem = (
            f"{path.name} does not name its env. Unless just one fits, give it with --env. {listing.takes}"
        )
    role = _role(path.name)
    numbered = _STEP.search(path.name) if role == "step" else None
    return Item(
        path=str(path),
        kind=listing.kind,
        format=listing.format,
        run=str(run.root),
        env=env,
        algorithm=listing.algorithm,
        # RL Zoo's own record outlives a checkpoint that was loaded and saved again.
        seed=listing.seed if run.seed is None else run.seed,
        step=int(numbered[1]) if listing.step is None and numbered else listing.step,
        problem=problem if listing.kind == "checkpoint" else None,
        details={"role": role},
    )


def _has_checkpoints_below(folder: Folder) -> bool:
    places = (folder.path / name for name in folder.subfolders if CHECKPOINT_FOLDER.fullmatch(name))
    return any(_may_be_checkpoint(name) for place in places for name in list_names(place).files)


def _run_without_checkpoint(run: Run) -> Item:
    algorithm = str(run.arguments.get("algo") or "")[:40]
    expected = f"{(run.env or 'model').replace('/', '-')}.zip"
    return Item(
        path=str(run.root),
        kind="run",
        format="rl-zoo",
        run=str(run.root),
        env=run.env,
        algorithm=_ZOO_ALGORITHMS.get(algorithm, algorithm.upper()) or None,
        seed=run.seed,
        problem=f"{run.root} has a run's configs but no checkpoint, so there is nothing to roll out. "
        f"Put {expected} or best_model.zip in it.",
    )
