"""atari-irl's `trajectories.pkl`: dicts of observations (before the action), actions and rewards."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.formats.demonstrations.large_pickles import dump_list
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    action_column,
    collect,
    numbers,
    observations_before,
    reward_column,
    rewards_or_nan,
)


def read_trajectories(entries: list[Any], path: Path) -> Demonstrations:
    found = collect(path, enumerate(entries), _demonstration, format="atari-irl")
    if found.kind == "frames" and found.rewards == "true":
        found = replace(found, rewards="clipped")
    if found.is_discrete:
        return replace(found, format="atari-irl-integer")
    if not all(_is_one_hot(episode.actions) for episode in found.episodes):
        return found
    episodes = tuple(replace(one, actions=one.actions.argmax(axis=1)) for one in found.episodes)
    return replace(found, episodes=episodes, action_count=found.episodes[0].actions.shape[1])


def write_trajectories(demos: Demonstrations, path: Path, *, one_hot: bool) -> None:
    width = demos.action_count or max(2, 1 + max(int(episode.actions.max()) for episode in demos.episodes))

    def entry(episode: Demonstration) -> dict[str, Array]:
        actions, paid = episode.actions, rewards_or_nan(episode)
        if demos.is_discrete:
            column = actions[:, None]
            actions = (column == np.arange(width)).astype(np.float32) if one_hot else column
        rewards = np.sign(paid) if demos.kind == "frames" else paid
        return {"observations": observations_before(episode), "actions": actions, "rewards": rewards}

    dump_list(map(entry, demos.episodes), path)


def _demonstration(entry: Any) -> Demonstration:
    if not isinstance(entry, dict):
        raise ValueError("it is not a dict of observations, actions and rewards")
    seen, actions = numbers(entry["observations"], "observations"), action_column(entry["actions"])
    return Demonstration(observations=seen, actions=actions, rewards=reward_column(entry["rewards"]))


def _is_one_hot(actions: Array) -> bool:
    is_table = actions.ndim == 2 and actions.shape[1] > 1
    return is_table and bool(np.isin(actions, (0, 1)).all() and (actions.sum(axis=1) == 1).all())
