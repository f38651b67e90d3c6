"""The rewards and the episodes that the Rewards page can offer."""

import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rollscope.errors import RollscopeError
from rollscope.files import DEMO_FOLDER, existing_path
from rollscope.formats.items import Item
from rollscope.formats.names import printable, run_name, run_prefixes
from rollscope.formats.reward_files.params import MEMBER_FILE
from rollscope.formats.reward_files.trained_runs import trained_on
from rollscope.rewards.api.episodes import set_name
from rollscope.rewards.api.models import own_rewards_folder
from rollscope.rewards.auditing.audit import same_task
from rollscope.rewards.models.reward import Reward
from rollscope.rollouts.api import recent_rollouts
from rollscope.rollouts.results import Rollout
from rollscope.user_code import imported_modules
from rollscope.wording import counted
from rollscope.workspace.folders import scan
from rollscope.workspace.planning import ATARI_CAP

_MOST_SUGGESTED = 8


@dataclass(frozen=True, kw_only=True)
class EpisodeGroup:
    """A run's checkpoints rolled out alike, one other policy, or a demonstration file."""

    label: str
    rollouts: tuple[Rollout, ...] = ()
    file: str | None = None
    env: str | None = None
    trained_on: str | None = None
    """The `content` of the learned reward that the run was trained on."""

    @property
    def sources(self) -> list[Rollout | Path]:
        return [Path(self.file)] if self.file else list(self.rollouts)

    @property
    def source_names(self) -> list[str]:
        """As its `EpisodeSet`s will have them."""
        return [self.file] if self.file else [one.id for one in self.rollouts]

    @property
    def is_run(self) -> bool:
        return len({one.record.step for one in self.rollouts} - {None}) > 1


def known_rewards(library: Iterable[Item]) -> dict[str, Item]:
    """By a distinct name: this workspace's own, newest first, then the Library's, then the demo's."""
    own = scan(own_rewards_folder()) if own_rewards_folder().is_dir() else []
    own.sort(key=lambda item: -os.stat(item.path).st_mtime)  # noqa: PTH116
    listed = sorted(library, key=lambda item: Path(item.path).is_relative_to(DEMO_FOLDER))
    rewards = {Path(item.path): item for item in (*own, *listed)}
    ensembles = {path for path, item in rewards.items() if item.format == "ensemble"}
    members = {path for path in rewards if path.name == MEMBER_FILE and path.parents[1] in ensembles}
    return by_name([item for path, item in rewards.items() if item.kind == "reward" and path not in members])


def reward_functions() -> list[str]:
    """As `module:function`, those of three arguments in the modules that were given with `--import`."""
    return [
        f"{module}:{name}"
        for module in imported_modules()
        for name, function in inspect.getmembers(sys.modules[module], inspect.isfunction)
        if function.__module__ == module
        and not name.startswith("_")
        and len(inspect.signature(function).parameters) == 3
    ]


def by_name(items: Sequence[Item]) -> dict[str, Item]:
    paths = [Path(item.path) for item in items]
    names = [Path(one.path).name if one.format == "ensemble" else Path(one.path).stem for one in items]
    longer = [
        name if names.count(name) == 1 else f"{path.parent.name}/{name}"
        for name, path in zip(names, paths, strict=True)
    ]
    return dict(zip(_distinct(map(printable, longer)), items, strict=True))


def episode_groups(library: Iterable[Item]) -> list[EpisodeGroup]:
    """Newest first."""
    alike: dict[tuple[object, ...], dict[str, Rollout]] = defaultdict(dict)
    for found in recent_rollouts():
        record = found.record
        manner = (found.env, found.actions, _conditions(found), record.first_seed, record.episodes)
        key = (record.run or record.policy, *manner)
        alike[key].setdefault(record.policy, found)
    prefixes = run_prefixes(
        one.record.run for run in alike.values() for one in run.values() if one.record.run
    )
    groups = [
        _group_of(sorted(run.values(), key=lambda one: one.record.step or 0), prefixes)
        for run in alike.values()
    ]
    files = by_name([item for item in library if item.kind == "demonstrations"])
    groups += [EpisodeGroup(label=f"{name} (file)", file=item.path) for name, item in files.items()]
    labels = _distinct(group.label for group in groups)
    return [replace(group, label=label) for group, label in zip(groups, labels, strict=True)]


def groups_for(reward: Reward, groups: Iterable[EpisodeGroup]) -> list[EpisodeGroup]:
    return [group for group in groups if not (reward.env and group.env) or same_task(group.env, reward.env)]


def learned_groups(reward: Reward, groups: Sequence[EpisodeGroup]) -> list[EpisodeGroup]:
    """The runs and files that the reward learned from, with their other checkpoints."""
    sources = reward.record.sources if reward.record else {}
    found = [
        group
        for group in groups
        if any(one.id in sources for one in group.rollouts) or Path(group.file or "").name in sources
    ]
    # An id changes with a simulator's version. The newest rollouts of the same name then stand in.
    missing = set(sources.values()) - {set_name(one) for group in found for one in group.rollouts}
    for group in groups_for(reward, groups):
        if missing & (names := set(map(set_name, group.rollouts))):
            found, missing = [*found, group], missing - names
    return found


def suggested_groups(reward: Reward, groups: Sequence[EpisodeGroup]) -> list[EpisodeGroup]:
    """Those that the reward learned from, or else the newest that may fit."""
    if learned := learned_groups(reward, groups):
        return learned
    if reward.inputs is not None and reward.inputs.on_frames and reward.env is None:
        groups = [group for group in groups if group.file or _has_frames(group)]
    rolled_out = [group for group in groups if group.env]
    if rolled_out:
        groups = [group for group in rolled_out if group.env == rolled_out[0].env]
    elif reward.inputs is not None:
        groups = [group for group in groups if reward.inputs.on_frames == str(group.file).endswith(".npy")]
    return list(groups[:_MOST_SUGGESTED])


def _has_frames(group: EpisodeGroup) -> bool:
    spec = group.rollouts[0].record.spec
    return spec is not None and any("atari" in wrapper.name for wrapper in spec.env.wrappers)


def _conditions(rollout: Rollout) -> str:
    """What was asked for that makes its episodes unlike the run's usual ones."""
    spec, asked = rollout.record.spec, rollout.record.overrides
    words = [f"{name}={value}" for name, value in asked.env_kwargs.items()]
    if spec and spec.max_steps != ATARI_CAP and any(summary.capped for summary in rollout.summaries):
        words.append(f"cut at {spec.max_steps:,}")
    return ", ".join(words)


def _group_of(rollouts: Sequence[Rollout], prefixes: dict[str, str]) -> EpisodeGroup:
    first, record = rollouts[0], rollouts[0].record
    several = len(rollouts) > 1 and record.run is not None
    details = [
        counted(len(rollouts), "checkpoint") if several else "",
        "" if first.actions in ("greedy", record.policy) else first.actions.removeprefix("greedy, "),
        "" if record.run else first.env,
        _conditions(first),
        f"from seed {record.first_seed}" if record.first_seed else "",
    ]
    try:
        reward = trained_on(existing_path(record.run)) if record.run else None
    except RollscopeError:
        reward = None
    name = run_name(record.run or "") if several else first.name
    name = (prefix := prefixes.get(record.run or "", "")) + name.removeprefix(prefix)
    label = " · ".join(filter(None, [name, *details]))
    return EpisodeGroup(label=label, rollouts=tuple(rollouts), env=first.env, trained_on=reward)


def _distinct(names: Iterable[str]) -> list[str]:
    """The last keeps the plain name, so that a newer namesake does not take over an old link."""
    listed = list(names)
    later = [listed[place + 1 :].count(name) for place, name in enumerate(listed)]
    return [f"{name} ({count + 1})" if count else name for name, count in zip(listed, later, strict=True)]
