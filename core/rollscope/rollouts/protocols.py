"""How stored rollouts were run: in the words of a protocol, and as the shortest request that repeats them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError, RollscopeError
from rollscope.files import DEMO_FOLDER, existing_path, file_sha256, short_path
from rollscope.formats.items import checkpoint_order
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.results import Rollout
from rollscope.specs import RolloutSpec
from rollscope.views.source import Code, call, flags
from rollscope.views.view import HashedFile, Provenance
from rollscope.workspace.folders import library_folders, scan
from rollscope.workspace.planning import ATARI_CAP, DEFAULT_CAP
from rollscope.workspace.rollout_records import RolloutRecord

OVER_EPISODES = "Student's t over episodes, stretched for skew, 95%"
UNDER_LOOKS = (
    "Student's t over episodes, stretched for one unseen extreme episode, 95% over all looks together"
)
_MOST_IN_A_FOLDER = 16
_MODULE_HASH = re.compile("[0-9a-f]{16}")
_PATHS = ("simulator", "network", "device")
"""What a spec says of the fast paths that computed it."""
_ACTIONS = {"greedy": "greedy", "sample": "sampled", "noop": "no-op", "random": "uniform random"}
Arguments = dict[str, Any]
"""The keyword arguments of `roll_out`, as a snippet writes them."""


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
        "Varied": either(", ".join(map(str, spec.env.variations)) for spec in specs),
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


@dataclass(frozen=True)
class Request:
    """One call of `roll_out`. Without options, it is a rollout that only its id can bring back."""

    sources: Sequence[str]
    options: Arguments | None

    @property
    def code(self) -> Code:
        if self.options is None:
            return call("rollscope.find_rollout", *self.sources)
        return call("rollscope.roll_out", *self.sources, **self.options)

    @property
    def flags(self) -> list[str]:
        options = dict(self.options or {})
        mode, arguments = options.pop("mode", None), options.pop("env_kwargs", None)
        imports = options.pop("imports", None)
        return [
            *flags(**options, env_kwargs=arguments and json.dumps(arguments), import_=imports),
            *([f"--{mode}"] if mode else []),
        ]


def requests_for(rollouts: Iterable[Rollout], *, as_they_are: bool = True) -> list[Request]:
    """In the order of the rollouts.

    Args:
        as_they_are: name an unfinished or outdated rollout by its id: asking again gives other episodes.
    """
    requests = []
    for _, neighbours in groupby(rollouts, key=_shared):
        alike = [(one, _options(one, as_they_are)) for one in neighbours]
        for options, members in groupby(_beside_checkpoints(alike), key=lambda pair: pair[1]):
            together = [one for one, _ in members]
            if options is None:
                requests += [Request([one.id], None) for one in together]
                continue
            if all(one.policy in BASELINES for one in together):
                options = _options(together[0], as_they_are)
            requests.append(Request(_fewest_paths(together), options))
    return requests


def assignments(name: str, requests: Sequence[Request]) -> list[str]:
    """Statements that leave these rollouts in a variable."""
    return [f"{name} {'+=' if place else '='} {request.code}" for place, request in enumerate(requests)]


def rollout_command(rollouts: Iterable[Rollout]) -> list[str]:
    """Empty where no single command gives them all, as for a policy that is a Python function."""
    requests = requests_for(rollouts, as_they_are=False)
    if len(requests) != 1 or requests[0].options is None:
        return []
    return ["rollscope", "rollout", *requests[0].sources, *requests[0].flags]


def _shared(rollout: Rollout) -> object:
    record, spec = rollout.record, rollout.record.spec
    return record.seeds, spec and (spec.env.id, spec.epsilon, spec.max_steps)


def _beside_checkpoints(
    alike: Sequence[tuple[Rollout, Arguments | None]],
) -> Iterator[tuple[Rollout, Arguments | None]]:
    """A baseline plays in the env of the checkpoints that it is named with, so it can join their call."""
    trained = next(((one, own) for one, own in alike if own and one.policy not in BASELINES), None)
    for one, own in alike:
        if trained and own and one.policy in BASELINES:
            first, its = trained
            if its.get("env") or _spec(one).env == _spec(first).env:
                own = its
        yield one, own


def _options(rollout: Rollout, as_it_is: bool) -> Arguments | None:
    record, spec = rollout.record, rollout.record.spec
    if (
        spec is None
        or spec.branch
        or record.stopping
        or spec.env.variations
        or (as_it_is and (spec.is_outdated or len(rollout.summaries) < record.episodes))
    ):
        return None
    if spec.policy.kind in BASELINES:
        own: Arguments = {"env": spec.env.id, "env_kwargs": dict(spec.env.kwargs)}
    elif record.proof and is_unchanged(rollout):
        own = {**asdict(record.overrides), "mode": spec.mode}
    else:
        return None
    if own.get("statistics"):
        own["statistics"] = short_path(own["statistics"])
    optional = {**own, "epsilon": spec.epsilon, "max_steps": _cap(spec), "imports": user_modules(spec)}
    given = {name: value for name, value in optional.items() if value or (name == "obs_clip" and value == 0)}
    return {"episodes": record.episodes, "seed": record.first_seed, **given}


def _spec(rollout: Rollout) -> RolloutSpec:
    assert rollout.record.spec is not None
    return rollout.record.spec


def is_unchanged(rollout: Rollout) -> bool:
    try:
        existing_path(rollout.policy)
        for file in _spec(rollout).policy.files.values():
            file.verified_path()
    except RollscopeError:
        return False
    return True


def _cap(spec: RolloutSpec) -> int | None:
    """None where it is the one that a rollout gets by itself."""
    from rollscope.envs.atari import is_atari
    from rollscope.envs.catalog import time_limit

    try:
        usual = time_limit(spec.env) or (ATARI_CAP if is_atari(spec.env.id) else DEFAULT_CAP)
    except RollscopeError:
        return spec.max_steps
    return None if spec.max_steps == usual else spec.max_steps


def _fewest_paths(rollouts: Sequence[Rollout]) -> list[str]:
    """A folder stands for its checkpoints, where those are just these, in this order."""
    policies, roots = [one.policy for one in rollouts], [DEMO_FOLDER, *library_folders()]
    listing = cache(_checkpoints_in)
    paths, place = [], 0
    while place < len(policies):
        path, count = policies[place], 1
        for folder in _folders_around(rollouts[place], roots):
            held = listing(folder)
            if not held or held != policies[place : place + len(held)]:
                break
            if len(held) > count:
                path, count = short_path(folder), len(held)
        paths.append(path)
        place += count
    return paths


def _folders_around(rollout: Rollout, roots: Sequence[Path]) -> list[Path]:
    """Its run's folder, and those above that are in the Library. Any other may be too large to scan."""
    try:
        run = existing_path(rollout.record.run or "")
    except RollscopeError:
        return []
    return [run, *(folder for folder in run.parents if any(map(folder.is_relative_to, roots)))]


def _checkpoints_in(folder: Path) -> list[str]:
    items = [item for item in scan(folder) if item.kind in ("checkpoint", "unreadable")]
    return [short_path(item.path) for item in sorted(items, key=checkpoint_order(items))]
