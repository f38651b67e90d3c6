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
from rollscope.ui.selection import say_if_gone, tied

_REWARD, _WANTED = "reward", "rewards.wanted"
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
        """What the views' own choices are made for."""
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


def choose(demo_example: str) -> Choices | None:
    """Draws the controls. With no reward chosen, the demo shows the one that suits the view."""
    rewards = known_rewards(library())
    first = next(iter(rewards), None)
    if first and Path(rewards[first].path).is_relative_to(DEMO_FOLDER) and demo_example in rewards:
        first = demo_example
    if (wanted := st.session_state.pop(_WANTED, None)) is not None:
        st.session_state[_REWARD] = next((name for name, one in rewards.items() if one.path == wanted), None)
    options = [*rewards, *reward_functions()]
    say_if_gone(_REWARD, options, "reward")
    name = st.selectbox(
        "Reward", options, index=None, placeholder=first or "None yet", key=_REWARD, bind="query-params"
    )
    if (name := name or first) is None:
        return None
    item = rewards.get(name)
    source = item.path if item else name
    transform: Transform = st.segmented_control(
        "Transform",
        get_args(Transform),
        format_func=str.capitalize,
        default=RewardOptions.transform,
        required=True,
        key=tied("transform", source, "raw"),
        bind="query-params",
        width="stretch",
    )
    reward = _opened(source, replace(_opening_options(item), transform=transform))
    groups = {group.label: group for group in groups_for(reward.model, episode_groups(library()))}
    # Rewards of one env are often tried in turn on the same episodes.
    picked = _groups_input("Episodes", groups, tied("scored_on", reward.env or source, []), _SUGGESTED)
    truth: Truth = "score"
    shown: list[str] = []
    if reward.model.inputs is not None and reward.model.inputs.on_frames:
        key = tied("clipped", reward.env or source, False)
        truth = "clipped" if st.toggle("Sign-clip the true reward", key=key, bind="query-params") else "score"
    if reward.model.record is None:
        shown = _groups_input("It was trained on", groups, tied("trained_on", source, []), "Unknown")
    return Choices(
        reward=reward,
        rewards=rewards,
        groups=list(groups.values()),
        picked=[groups[label] for label in picked],
        truth=truth,
        demonstrations=[groups[label] for label in shown],
    )


def show_next(path: str) -> None:
    """Have the page open on this reward. Call it before the reward is chosen."""
    st.session_state[_WANTED] = path


def _groups_input(label: str, groups: Mapping[str, EpisodeGroup], key: str, placeholder: str) -> list[str]:
    say_if_gone(key, groups, "set of episodes")
    return st.multiselect(label, list(groups), placeholder=placeholder, key=key, bind="query-params")


def _opening_options(item: Item | None) -> RewardOptions:
    options = RewardOptions()
    if item is None:
        return options
    if item.format == "imitation-weights":
        key, words = tied("built_with", item.path, ""), option_named(RewardOptions, "built_with")
        return RewardOptions(built_with=control(words, key, bind="query-params"))
    if item.format == "rex-params":
        chain = None
        if chains := by_name(library("chain")):
            say_if_gone(key := tied("chain", item.path, None), chains, "chain")
            chain = st.selectbox(
                "MCMC chain", list(chains), index=None, placeholder="None", key=key, bind="query-params"
            )
        if chain:
            options = RewardOptions(chain=chains[chain].path, burn_in=burn_in_input("burn_in", chains[chain]))
        else:
            key, dropout = tied("dropout", item.path, False), option_named(RewardOptions, "dropout")
            options = RewardOptions(dropout=control(dropout, key, bind="query-params"))
    if options.chain or (item.format, item.algorithm) == ("rollscope-reward", "Bayesian REX"):
        key, meaning = tied("map", item.path, False), "In place of the posterior mean."
        if st.toggle("Use the MAP reward", key=key, bind="query-params", help=meaning):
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
