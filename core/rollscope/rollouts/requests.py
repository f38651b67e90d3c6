"""Works back from stored rollouts to the shortest request that gives them again."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from rollscope.errors import RollscopeError
from rollscope.files import DEMO_FOLDER, existing_path, short_path
from rollscope.formats.items import checkpoint_order
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.protocols import user_modules
from rollscope.rollouts.results import Rollout
from rollscope.specs import RolloutSpec
from rollscope.views.snippets import Code, call, flags
from rollscope.workspace.folders import library_folders, scan
from rollscope.workspace.planning import ATARI_CAP, DEFAULT_CAP

Arguments = dict[str, Any]
"""The keyword arguments of `roll_out`, as a snippet writes them."""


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
    if spec is None or (as_it_is and (spec.is_outdated or len(rollout.summaries) < record.episodes)):
        return None
    if spec.policy.kind in BASELINES:
        own: Arguments = {"env": spec.env.id, "env_kwargs": dict(spec.env.kwargs)}
    elif record.proof and _is_unchanged(rollout):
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


def _is_unchanged(rollout: Rollout) -> bool:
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
