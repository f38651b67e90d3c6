"""Turns what the user named as policies into rollout records. One bad source is refused alone."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.formats.items import Item, checkpoint_order
from rollscope.formats.names import item_name, printable, run_prefixes
from rollscope.formats.plan import Alternative, QuestionError
from rollscope.policies.protocol import Policy
from rollscope.policies.reading import Reading
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.options import BASELINES
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import plan_checkpoint, plan_weightless, resolve_named_env
from rollscope.workspace.rollout_records import Answer, RolloutRecord

PolicySource = PathLike | Item | Policy | Callable[[Any], Any]
_Env = tuple[EnvSpec, tuple[str, ...]]


class RolloutPlanner:
    """Plans in the workers, since it loads checkpoints and makes envs."""

    def __init__(self, overrides: Overrides, options: RolloutOptions) -> None:
        self.objects: dict[str, Policy] = {}
        """The Python policies among the sources, by spec key."""
        Reading.asked(overrides)  # A reading that cannot be parsed is refused now.
        if overrides.statistics not in (None, "none"):
            overrides = replace(overrides, statistics=str(existing_path(str(overrides.statistics))))
        self._overrides = overrides
        self._options = options
        self._workers, self._root = open_workspace().runner.quick, open_workspace().root

    def plan(self, sources: Sequence[PolicySource]) -> list[RolloutRecord]:
        """Records in the order of the sources; a folder gives one for each checkpoint in it."""
        if not sources:
            raise UsageError("No policy was given. Name a checkpoint, a folder of them, noop or random.")
        # An env that was registered in this process, for a Python policy, is unknown to the workers.
        here = any(_is_object(source) for source in sources)
        named = None if self._overrides.env is None else self._call(here, resolve_named_env, self._overrides)

        # Every checkpoint is handed to the workers before any answer is awaited.
        begun = {index: self._from_files(source) for index, source in enumerate(sources) if _is_file(source)}
        planned = {index: list(records) for index, records in begun.items()}
        specs = [record.spec for records in planned.values() for record in records if record.spec]
        # Beside checkpoints, a baseline plays in the very env that they do.
        envs = list({spec.env.id: (spec.env, ()) for spec in reversed(specs)}.values())[::-1]
        for index, source in enumerate(sources):
            if index not in planned:
                planned[index] = self._weightless(source, [named] if named else envs, here)
        records = {record.id: record for index in sorted(planned) for record in planned[index]}
        return _named_apart(list(records.values()))

    def _from_files(self, source: Any) -> Iterable[RolloutRecord]:
        try:
            items = [source] if isinstance(source, Item) else checkpoints_in(source_path(source))
        except RollscopeError as error:
            return [self._refused(os.fspath(source), os.fspath(source), error)]
        # A run's bare weights share one trial, so the others wait for the first of them.
        firsts = {item.run: item for item in reversed(items) if item.format == "state-dict"}
        begun = {
            item.path: self._submit(item)
            for item in items
            if item.format != "state-dict" or item is firsts[item.run]
        }
        return self._collect_all(items, begun)

    def _submit(self, item: Item) -> Future[RolloutRecord]:
        return self._workers.submit(plan_checkpoint, item, self._overrides, self._options, self._root)

    def _collect_all(
        self, items: Sequence[Item], begun: dict[str, Future[RolloutRecord]]
    ) -> Iterator[RolloutRecord]:
        records = {item.path: self._collect(item, begun[item.path]) for item in items if item.path in begun}
        rest = {item.path: self._submit(item) for item in items if item.path not in begun}
        for item in items:
            yield records.get(item.path) or self._collect(item, rest[item.path])

    def _collect(self, item: Item, future: Future[RolloutRecord]) -> RolloutRecord:
        try:
            return future.result()
        except CancelledError:
            raise
        except RollscopeError as error:
            return self._refused(item_name(item), short_path(item.path), error)

    def _weightless(self, source: Any, envs: Sequence[_Env], here: bool) -> list[RolloutRecord]:
        name = source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
        if not envs:
            reason = f"{name} needs an env to play in. Choose one (--env), such as CartPole-v1."
            return [self._refused(name, name, UsageError(reason))]
        if isinstance(source, str):
            spec = PolicySpec(kind=source)
            return [self._call(here, plan_weightless, name, spec, *env, self._options) for env in envs]
        # Nothing identifies what a Python object will do, so its episodes are never reused.
        spec = PolicySpec(kind="python", options={"call": uuid.uuid4().hex})
        records = [plan_weightless(name, spec, *env, self._options) for env in envs]
        self.objects |= dict.fromkeys((record.key for record in records), _as_policy(source))
        return records

    def _call(self, here: bool, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments) if here else self._workers.submit(function, *arguments).result()

    def _refused(self, name: str, policy: str, error: RollscopeError) -> RolloutRecord:
        seed, episodes = self._options.seed, self._options.episodes
        return RolloutRecord(
            name=name,
            policy=policy,
            spec=None,
            first_seed=seed,
            episodes=episodes,
            answers=tuple(map(self._answer, error.answers)) if isinstance(error, QuestionError) else None,
            error=str(error),
        )

    def _answer(self, one: Alternative) -> Answer:
        given = {name: value for name, value in asdict(one.overrides).items() if value not in (None, {})}
        return Answer(label=one.label, trial_score=one.trial_score, arguments=asdict(self._options) | given)


def _is_object(source: PolicySource) -> bool:
    return not isinstance(source, str | os.PathLike | Item)


def _is_file(source: PolicySource) -> bool:
    return not _is_object(source) and source not in BASELINES


def checkpoints_of(source: PolicySource) -> list[Item]:
    """Those in a file or a folder. None for any other source, or for one that planning will refuse."""
    with suppress(RollscopeError):
        if isinstance(source, str | os.PathLike) and _is_file(source):
            return checkpoints_in(source_path(source))
    return []


def checkpoints_in(path: Path) -> list[Item]:
    found = scan(path)
    usable = [item for item in found if item.kind in ("checkpoint", "unreadable")]
    # A critic or a target copy is taken only where there is nothing else, as when it was named itself.
    usable = usable or [item for item in found if item.kind in ("critic", "target")]
    if not usable:
        explained = [item.problem for item in found if item.kind == "run" and item.problem]
        raise UsageError(explained[0]) if explained else nothing_found(path, "checkpoints")
    return sorted(usable, key=checkpoint_order(usable))


def _as_policy(source: Any) -> Policy:
    from rollscope.policies.baselines import FunctionPolicy

    if callable(source):
        return FunctionPolicy(source)
    if hasattr(source, "act"):
        return cast(Policy, source)
    raise UsageError(
        f"A {type(source).__name__} is not a policy. Give a path, a function from an observation to an "
        "action, or an object with an `act` method."
    )


def _named_apart(records: list[RolloutRecord]) -> list[RolloutRecord]:
    """Namesakes go by their folders; or, as a last checkpoint and the final model, by file or by number."""
    runs = {one.id: one.run or str(Path(one.policy).parent) for one in records if one.proof}
    prefixes = run_prefixes(runs.values())
    records = [replace(one, name=prefixes.get(runs.get(one.id, ""), "") + one.name) for one in records]
    namesakes: dict[tuple[str, str | None], list[RolloutRecord]] = {}
    for record in records:
        namesakes.setdefault((record.name, record.spec.env.id if record.spec else None), []).append(record)
    names = {}
    for first, *others in namesakes.values():
        stems = [printable(Path(record.policy).stem) for record in (first, *others)]
        by_file = len(set(stems)) == len(stems)
        for place, record in enumerate(others, 1):
            names[record.id] = f"{record.name} ({stems[place] if by_file else place + 1})"
    return [replace(record, name=names.get(record.id, record.name)) for record in records]
