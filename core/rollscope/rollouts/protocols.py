"""How episodes were run, in the words of a protocol."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.files import file_sha256
from rollscope.rollouts.results import Rollout
from rollscope.specs import RolloutSpec
from rollscope.views.view import HashedFile, Provenance
from rollscope.workspace.rollout_records import RolloutRecord

OVER_EPISODES = "Student's t over episodes, stretched for skew, 95%"
_MOST_IN_A_FOLDER = 16
_MODULE_HASH = re.compile("[0-9a-f]{16}")
_PATHS = ("simulator", "network", "device")
"""What a spec says of the fast paths that computed it."""
_ACTIONS = {"greedy": "greedy", "sample": "sampled", "noop": "no-op", "random": "uniform random"}


def rollout_protocol(rollouts: Iterable[Rollout], each: str = "policy") -> Provenance:
    return episode_protocol(((one.record, one.seeds) for one in rollouts), each)


def episode_protocol(
    played: Iterable[tuple[RolloutRecord, Sequence[int]]], each: str = "policy"
) -> Provenance:
    """The rows that follow from the rollouts' specs and finished seeds. Every variant is listed."""
    played = list(played)
    finished = [seeds for _, seeds in played if seeds]
    run = [(record, record.spec) for record, _ in played if record.spec is not None]
    specs = [spec for _, spec in run]
    counts = either(f"{len(seeds):,}" for seeds in finished)
    more = {
        "Env arguments": either(json.dumps(spec.env.kwargs) for spec in specs if spec.env.kwargs),
        "Wrappers": either(", ".join(wrapper.name for wrapper in spec.env.wrappers) for spec in specs),
        "Step limit": either(f"{spec.max_steps:,}" for spec in specs),
        "Computed with": either(
            f"{name} {spec.code[name]}" for name in _PATHS for spec in specs if name in spec.code
        ),
        "Your modules": either(f"{name} {spec.code[name]}" for spec in specs for name in user_modules(spec)),
    }
    return Provenance(
        files=distinct_files(
            HashedFile(
                name=record.name if role == "weights" else f"{record.name}: {role}", sha256=file.sha256
            )
            for record, spec in run
            for role, file in spec.policy.files.items()
        ),
        env=either(map(_env_text, specs)),
        seeds=either(map(seed_range, finished)),
        episodes=f"{counts} for each {each}" if len(run) > 1 else counts,
        actions=either(map(_actions_text, specs)),
        more={label: text for label, text in more.items() if text},
    )


def user_modules(spec: RolloutSpec) -> list[str]:
    """The modules that were given with `--import`. A spec has a hash for each, and versions for the rest."""
    return [name for name, mark in spec.code.items() if _MODULE_HASH.fullmatch(mark)]


def hashed(name: str, path: Path) -> list[HashedFile]:
    """A file, or the files of a small folder such as an LMDB store. Nothing for what has gone."""
    if path.is_dir():
        inside = sorted(islice((file for file in path.rglob("*") if file.is_file()), _MOST_IN_A_FOLDER + 1))
        small = inside if len(inside) <= _MOST_IN_A_FOLDER else []
        return [
            one for file in small if file.name != "lock.mdb" for one in hashed(f"{name}: {file.name}", file)
        ]
    try:
        return [HashedFile(name=name, sha256=file_sha256(path))]
    except FormatError:
        return []


def distinct_files(files: Iterable[HashedFile]) -> list[HashedFile]:
    found: dict[str, HashedFile] = {}
    for file in files:
        found.setdefault(file.sha256, file)
    return list(found.values())


def either(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def seed_range(seeds: Sequence[int]) -> str:
    """
    >>> seed_range([7]), seed_range(range(20)), seed_range([0, 1, 9])
    ('7', '0 to 19', '0 to 9 (3 of them)')
    """
    if len(seeds) == 1:
        return str(seeds[0])
    span = f"{seeds[0]} to {seeds[-1]}"
    return span if len(seeds) == seeds[-1] - seeds[0] + 1 else f"{span} ({len(seeds):,} of them)"


def _env_text(spec: RolloutSpec) -> str:
    hidden = ("engine", *_PATHS, *user_modules(spec))
    versions = ", ".join(f"{name} {version}" for name, version in spec.code.items() if name not in hidden)
    return f"{spec.env.id} ({versions})" if versions else spec.env.id


def _actions_text(spec: RolloutSpec) -> str:
    words = _ACTIONS.get(spec.policy.kind) or _ACTIONS[spec.mode]
    if temperature := spec.policy.options.get("temperature"):
        words += f" at temperature {temperature:g}"
    return f"{words}, ε = {spec.epsilon:g}" if spec.epsilon else words
