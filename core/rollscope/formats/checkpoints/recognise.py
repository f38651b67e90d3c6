"""Lists the checkpoints in a folder by their contents, whatever they are called."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3_zip
from rollscope.formats.checkpoints.env_names import env_in_path, env_problem
from rollscope.formats.checkpoints.listing import Listing
from rollscope.formats.checkpoints.runs import CHECKPOINT_FOLDER, Run, find_run, list_folder
from rollscope.formats.items import Folder, Item

_NEVER_CHECKPOINTS = re.compile(
    r".*(\.(csv|tsv|json|jsonl|ya?ml|toml|txt|md|log|out|py|ipynb|sh|np[yz]|parquet|png|jpe?g|gif|mp4|svg|pdf|"
    r"html|xlsx|whl|meta|data-\d+-of-\d+)|tfevents.*|(normali[sz]e|replay_buffer|env_stat).*\.pkl)",
    re.IGNORECASE,
)
_TENSOR_SUFFIXES = (".pt", ".pth", ".pth.tar", ".safetensors", ".cleanrl_model")
_STEP = re.compile(r"(?:^|[_-])(?:steps?[_-]?)?(\d{1,18})(?:_steps)?(?:\.[a-z_.]+)?$")
_ZOO_ALGORITHMS = {"qrdqn": "QR-DQN", "ppo_lstm": "RecurrentPPO", "crossq": "CrossQ"}
_ANY_SIZE = 2**63


def recognise_checkpoints(folder: Folder) -> Iterator[Item]:
    # The Hub keeps an unpacked copy beside each zip.
    if "data" in folder.files and sb3_zip.WEIGHTS_ENTRY in folder.files:
        return
    sizes = (
        (folder.path / name, stamp.size) for name, stamp in folder.files.items() if _may_be_checkpoint(name)
    )
    listed = [(path, found) for path, size in sizes if (found := _list_file(path, size))]
    if not (listed or folder.subfolders):
        return
    run = find_run(folder.path, (folder.files, folder.subfolders))
    for path, listing in listed:
        yield _checkpoint(path, listing, run)
    if not listed and run.root == folder.path and run.arguments and not _has_checkpoints_below(folder):
        yield _run_without_checkpoint(run)


def _may_be_checkpoint(name: str) -> bool:
    return name.endswith(".zip") or not _NEVER_CHECKPOINTS.fullmatch(name)


def _role(name: str) -> str:
    if "best" in name.lower():
        return "best"
    numbered = _STEP.search(name)
    # In `ppo_1.zip` it is a seed; Baselines pads its small numbers, as in `00001`.
    return "step" if numbered and (len(numbered[1]) > 1 or "step" in name) else "final"


def _list_file(path: Path, size: int) -> Listing | None:
    is_zip, is_tensors = path.name.endswith(".zip"), path.name.endswith(_TENSOR_SUFFIXES)
    try:
        if is_zip and size <= limits.MAX_FILE_BYTES and (data := sb3_zip.peek_at_data(path, size)):
            return sb3_zip.list_sb3(data, path)
        with limits.open_limited(path, _ANY_SIZE) as file:
            listing = _list_zip(file, path) if is_zip else _list_by_content(file, path, is_tensors)
    except FormatError as error:
        # A file that is not even named like a checkpoint is not worth a complaint.
        return Listing(format="unknown", problem=str(error)) if is_zip or is_tensors else None
    if listing is not None and size > limits.MAX_FILE_BYTES:
        try:
            limits.check_size(size, limits.MAX_FILE_BYTES, path)
        except FormatError as error:
            return listing._replace(problem=str(error))
    return listing


def _list_zip(file: BinaryIO, path: Path) -> Listing | None:
    try:
        archive = limits.whole_archive(file)
    except limits.ZIP_ERRORS as error:
        raise FormatError(
            f"{path} is not a complete zip. If it is still being written, scan again later; "
            "otherwise copy or download it again."
        ) from error
    names = archive.namelist()
    if "data" in names and "parameters" in names:
        from rollscope.formats.checkpoints.sb2 import list_sb2

        return list_sb2(archive, path)
    if sb3_zip.WEIGHTS_ENTRY in names or "_stable_baselines3_version" in names:
        if sb3_zip.WEIGHTS_ENTRY not in names:
            raise FormatError(f"{path} holds no weights ({sb3_zip.WEIGHTS_ENTRY}). Save the agent again.")
        return sb3_zip.list_sb3(sb3_zip.read_data(archive, path), path)
    if any(name.endswith("/data.pkl") for name in names[:3]):
        return _list_tensors(path)
    return None


def _list_by_content(file: BinaryIO, path: Path, is_tensors: bool) -> Listing | None:
    head = file.read(512)
    if head.startswith(b"PK\x03\x04"):
        return _list_zip(file, path)
    if path.suffix == ".index" or b"joblib.numpy_pickle" in head:
        from rollscope.formats.checkpoints.openai_baselines import list_baselines

        return list_baselines(path)
    return _list_tensors(path) if is_tensors or head[2:8] == bytes.fromhex("8a0a6cfc9c46") else None


def _list_tensors(path: Path) -> Listing | None:
    """Each edition once: a folder is listed anew for each of its files that is named, or tried."""
    status = path.stat()
    return _list_edition(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _list_edition(path: Path, _stamp: tuple[int, ...]) -> Listing | None:
    from rollscope.formats.checkpoints.state_dicts import list_state_dict

    return list_state_dict(path)


def _checkpoint(path: Path, listing: Listing, run: Run) -> Item:
    env = run.env or env_in_path(path) or listing.env
    problem = listing.problem or run.problem or (env_problem(env) if env else None)
    if problem is None and env is None and listing.takes:
        problem = f"{path.name} does not name its env, so give one with --env. {listing.takes}"
    role = _role(path.name)
    numbered = _STEP.search(path.name) if role == "step" else None
    return Item(
        path=str(path),
        kind="checkpoint",
        format=listing.format,
        run=str(run.root),
        env=env,
        algorithm=listing.algorithm,
        # RL Zoo's own record outlives a checkpoint that was loaded and saved again.
        seed=listing.seed if run.seed is None else run.seed,
        step=int(numbered[1]) if listing.step is None and numbered else listing.step,
        problem=problem,
        details={"role": role},
    )


def _has_checkpoints_below(folder: Folder) -> bool:
    places = (folder.path / name for name in folder.subfolders if CHECKPOINT_FOLDER.fullmatch(name))
    return any(_may_be_checkpoint(name) for place in places for name in list_folder(place)[0])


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
