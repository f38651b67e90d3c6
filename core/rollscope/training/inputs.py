"""Turns the files, rollouts and rewards that settings name into what a worker can be given."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError
from rollscope.files import existing_path, short_path
from rollscope.formats.demonstrations.reading import may_hold_demonstrations
from rollscope.imitation.options import ImitationOptions
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.learning.protocol import Demos, TrainingConfig
from rollscope.options import declared
from rollscope.rewards.api.episodes import gather_episodes
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.results import reward_of
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.training.options import find_method
from rollscope.workspace.folders import scan


def plain_settings(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Objects become their names, and paths absolute: a warm worker may have another working directory."""
    settings = dict(given)
    if callable(settings.get("reward")):
        reward = reward_of(settings.pop("reward"))
        settings = _reward_settings(reward) | settings
    for one in declared(find_method(method, given.get("env")).config):
        if one.opens and (value := settings.get(one.name)) is not None:
            settings[one.name] = list(_names(value)) if one.kind is tuple else _located(value, one.opens)
    return settings


def gather_demos(config: TrainingConfig) -> Demos:
    """Checkpoints among the demonstrations are rolled out now, or found in the store."""
    if not isinstance(config, ImitationOptions):
        return Demos()
    files = {source: _file_of(source) for source in config.demos}
    rollouts: Sequence[EpisodeSet] = ()
    if others := [source for source, file in files.items() if file is None]:
        options = {"env": config.env, "episodes": config.demo_episodes, "max_steps": config.max_steps}
        gathered = gather_episodes(others, rollout=options)
        # Learning from only some of what was named would be a silently different experiment.
        if gathered.errors:
            raise UsageError("\n".join(gathered.errors[:5]))
        rollouts = gathered.sets
    paths = list(dict.fromkeys(filter(None, files.values())))
    by_one = not paths and len(rollouts) == 1 and rollouts[0].run and not rollouts[0].noise
    demonstrator = find_rollout(rollouts[0].source).policy if by_one else None
    return Demos(rollouts=rollouts, files=paths, demonstrator=demonstrator)


def _reward_settings(reward: Reward) -> dict[str, Any]:
    if reward.spec is None:
        raise UsageError(
            f"Training runs in a worker, which cannot see {reward.name}. Name it as module:function."
        )
    settings = asdict(reward.spec)
    del settings["env"]
    if settings.pop("built_with"):
        raise UsageError(
            f"Training cannot open the state dict {reward.name}. Give the whole saved reward net."
        )
    return {"reward": settings.pop("source"), **settings}


def _names(sources: Any) -> Iterator[Any]:
    if isinstance(sources, Rollout):
        yield sources.id
    elif isinstance(sources, list | tuple | Rollouts):
        yield from (name for source in sources for name in _names(source))
    else:
        yield sources if isinstance(sources, str) and sources in BASELINES else _located(sources, "source")


def _located(value: Any, kind: str) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    try:
        return short_path(existing_path(value))
    except UsageError:
        # It may be `module:function`, `hf:owner/repo` or a rollout's id, which are looked up later.
        if kind in ("reward", "source") and isinstance(value, str):
            return value
        raise


def _file_of(source: str) -> Path | None:
    try:
        path = existing_path(source)
    except UsageError:
        return None
    # atari-irl's policies are pickles too.
    is_policy = path.is_file() and any(item.kind == "checkpoint" for item in scan(path))
    return path if may_hold_demonstrations(path) and not is_policy else None
