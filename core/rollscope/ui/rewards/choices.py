"""The sidebar's choices: which reward, opened how, on which episodes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import streamlit as st

from rollscope.errors import FormatError, UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.rewards.api.models import load_reward
from rollscope.rewards.api.offers import (
    EpisodeGroup,
    by_name,
    episode_groups,
    groups_for,
    known_rewards,
    reward_functions,
    suggested_groups,
)
from rollscope.rewards.options import RewardOptions, Transform, Truth
from rollscope.rewards.results import OpenedReward
from rollscope.ui.library import library
from rollscope.ui.options import control, option_named
from rollscope.ui.pickers import multi_select, option_box, select_box, switch, tied, toggle
from rollscope.ui.selection import choose

REWARD = "reward"
EPISODES = (REWARD, "scored_on", "trained_on")
"""The choices that say which episodes are scored."""
_SUGGESTED = "Suggested for this view"


@dataclass(frozen=True, kw_only=True)
class Choices:
    reward: OpenedReward
    rewards: Mapping[str, Item]
    groups: Sequence[EpisodeGroup]
    """All that may fit the reward."""
    picked: Sequence[EpisodeGroup]
    """Empty where the user has left it to the view."""
    truth: Truth = "score"
    demonstrations: Sequence[EpisodeGroup] = ()

    @property
    def episodes(self) -> Sequence[EpisodeGroup]:
        return self.picked or suggested_groups(self.reward.model, self.groups)

    @property
    def source(self) -> str:
        return self.reward.model.source

    def siblings(self) -> list[OpenedReward]:
        """The other rewards for the same env that open."""
        others = [item for item in self.rewards.values() if item.path != self.source and not item.problem]
        env = self.reward.env or next((group.env for group in self.episodes), None)
        shape = self.reward.model.inputs and self.reward.model.inputs.observation_shape
        fitting = []
        for path in (item.path for item in others if item.env == env):
            with suppress(FormatError, UsageError):
                inputs = (other := _opened(path, RewardOptions())).model.inputs
                if shape is None or (inputs and inputs.observation_shape == shape):
                    fitting.append(other)
        return fitting


def choose_reward(demo_example: str) -> Choices | None:
    """Draws the controls. With no reward chosen, the demo shows the one that suits the view."""
    rewards = known_rewards(library())
    first = next(iter(rewards), None)
    if first and Path(rewards[first].path).is_relative_to(DEMO_FOLDER) and demo_example in rewards:
        first = demo_example
    options = [*rewards, *reward_functions()]
    if (name := select_box("Reward", options, REWARD, first, what="reward", placeholder="None yet")) is None:
        return None
    item = rewards.get(name)
    source = item.path if item else name
    transform: Transform = switch(
        "Transform",
        get_args(Transform),
        "transform",
        of=REWARD,
        format_func=str.capitalize,
        label_visibility="visible",
        width="stretch",
    )
    reward = _opened(source, replace(_opening_options(item), transform=transform))
    groups = {group.label: group for group in groups_for(reward.model, episode_groups(library()))}
    picked = _groups_input("Episodes", groups, "scored_on", _SUGGESTED)
    truth: Truth = "score"
    shown: list[str] = []
    if reward.model.inputs is not None and reward.model.inputs.on_frames:
        truth = "clipped" if toggle("Sign-clip the true reward", "clipped", of=REWARD) else "score"
    if reward.model.record is None:
        shown = _groups_input("It was trained on", groups, "trained_on", "Unknown")
    return Choices(
        reward=reward,
        rewards=rewards,
        groups=list(groups.values()),
        picked=[groups[label] for label in picked],
        truth=truth,
        demonstrations=[groups[label] for label in shown],
    )


def show_next(path: str) -> None:
    """Have the page turn to this reward."""
    choose(reward=next((name for name, one in known_rewards(library()).items() if one.path == path), None))


def _groups_input(label: str, groups: Mapping[str, EpisodeGroup], name: str, placeholder: str) -> list[str]:
    return multi_select(label, groups, name, of=REWARD, what="set of episodes", placeholder=placeholder)


def _opening_options(item: Item | None) -> RewardOptions:
    options = RewardOptions()
    if item is None:
        return options
    if item.format == "imitation-weights":
        return RewardOptions(built_with=option_box(option_named(RewardOptions, "built_with"), of=REWARD))
    if item.format == "rex-params":
        chain = None
        if chains := by_name(library("chain")):
            chain = select_box(
                "MCMC chain", chains, "chain", None, of=REWARD, what="chain", placeholder="None"
            )
        if chain:
            options = RewardOptions(chain=chains[chain].path, burn_in=burn_in_input("burn_in", chains[chain]))
        else:
            options = RewardOptions(dropout=option_box(option_named(RewardOptions, "dropout"), of=REWARD))
    has_posterior = options.chain or (item.format, item.algorithm) == ("rollscope-reward", "Bayesian REX")
    if has_posterior and toggle(
        "Use the MAP reward", "map", of=REWARD, help="In place of the posterior mean."
    ):
        return replace(options, estimator="map")
    return options


def burn_in_input(key: str, chain: Item) -> int | None:
    key = tied(key, chain.path, None)
    burn_in: int | None = control(option_named(RewardOptions, "burn_in"), key, min_value=0)
    return burn_in


def modified_times(*files: str | Path | None) -> list[int]:
    """For a cache's key."""
    return [Path(file).stat().st_mtime_ns for file in files if file and Path(file).exists()]


def _opened(source: str, options: RewardOptions) -> OpenedReward:
    return _opened_at(source, options, modified_times(source, options.chain))


@st.cache_resource(max_entries=32, show_spinner="Opening the reward…")
def _opened_at(source: str, options: RewardOptions, modified: list[int]) -> OpenedReward:
    return load_reward(source, options=options)
