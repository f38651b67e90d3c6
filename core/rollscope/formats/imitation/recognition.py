"""Lists imitation's policies by their first bytes. No weights are read."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.env_names import env_in_path, env_problem, game_in_path
from rollscope.formats.items import Folder, Item

OWN, IRL_EXPERT, IRL_SNAPSHOT, IRL_CLONER = (
    "rollscope-policy",
    "atari-irl-ppo",
    "atari-irl-airl",
    "atari-irl-clone",
)
_SNAPSHOT = re.compile(r"(?:itr_(\d{1,18})|params)\.pkl")
_OPENING_BYTES = 1024


def recognise_imitators(folder: Folder) -> Iterator[Item]:
    if "model" in folder.files and "model_args.pkl" in folder.files:
        yield _expert(folder.path / "model")
    for name in folder.files:
        path = folder.path / name
        if name.endswith(".policy"):
            yield from _own(path)
        elif (snapshot := _SNAPSHOT.fullmatch(name)) and b"reward_params" in _opening(path):
            step = int(snapshot[1]) if snapshot[1] else None
            yield replace(
                _foreign(path, IRL_SNAPSHOT, "AIRL"),
                step=step,
                details={"role": "step" if snapshot[1] else "final"},
            )
        elif name.endswith(".pkl") and "clon" in name.lower() and _is_cloner(_opening(path)):
            yield _foreign(path, IRL_CLONER, "BC")


def _own(path: Path) -> Iterator[Item]:
    # Imported here to keep safetensors out of scans that meet no such file.
    from rollscope.formats.imitation import policy_files

    if not (policy_files.is_policy_file(path) or path.name in policy_files.FILE_NAMES.values()):
        return
    item = Item(path=str(path), kind="checkpoint", format=OWN, run=str(path.parent))
    try:
        record = policy_files.read_policy_record(path)
    except FormatError as error:
        yield replace(item, problem=str(error))
        return
    yield replace(
        item,
        env=record.env.id,
        algorithm=policy_files.METHOD_NAMES[record.method],
        seed=record.seed,
        step=record.step,
        problem=env_problem(record.env.id),
        details={"role": "final"},
    )


def _expert(path: Path) -> Item:
    from rollscope.formats.imitation.atari_irl import read_annotations

    seed, update = read_annotations(path.parent)
    return replace(_foreign(path, IRL_EXPERT, "PPO2"), seed=seed, step=update, details={"role": "final"})


def _foreign(path: Path, form: str, algorithm: str) -> Item:
    env = env_in_path(path) or game_in_path(path)
    problem = env_problem(env) if env else f"{path} does not name its env, so give one with --env."
    return Item(
        path=str(path),
        kind="checkpoint",
        format=form,
        run=str(path.parent),
        env=env,
        algorithm=algorithm,
        problem=problem,
    )


def _is_cloner(opening: bytes) -> bool:
    return b"params" in opening[:40] and b"joblib.numpy_pickle" in opening


def _opening(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(4 * _OPENING_BYTES)
        return (
            zlib.decompressobj().decompress(data, _OPENING_BYTES)
            if data[:1] == b"x"
            else data[:_OPENING_BYTES]
        )
    except (OSError, zlib.error):
        return b""
