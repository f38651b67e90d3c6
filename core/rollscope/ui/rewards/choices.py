"""The sidebar's choices: which reward, opened how, on which episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.api.reward_library import (
    EpisodeGroup,
    by_name,
    episode_groups,
    groups_for,
    known_rewards,
    reward_functions,
    suggested_groups,
)
from rollscope.api.reward_sources import load_reward
from rollscope.errors import FormatError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.rewards.audit import Truth
from rollscope.rewards.model import Reward
from rollscope.ui.library import library

REWARD = "reward"


@dataclass(frozen=True, kw_only=True)
class Choices:
    reward: Reward
    rewards: Mapping[str, Item]
    groups: Sequence[EpisodeGroup]
    """All that may fit the reward."""
    picked: Sequence[EpisodeGroup]
    """Empty where the user has left it to the view."""
    truth: Truth = "score"
    demonstrations: Sequence[EpisodeGroup] = ()

    @property
    def episodes(self) -> Sequence[EpisodeGroup]:
        return self.picked or suggested_groups(self.reward, self.groups)

    def siblings(self) -> list[Reward]:
        """The other rewards for the same env that open."""
        own = self.reward.spec and self.reward.spec.source
        others = [item for item in self.rewards.values() if item.path != own and not item.problem]
        env = self.reward.env or next((group.env for group in self.episodes), None)
        opened = []
        for item in others:
            try:
                opened += [_opened(item.path)] if item.env == env else []
            except FormatError:
                continue
        shape = self.reward.inputs and self.reward.inputs.observation_shape
        return [
            other
            for other in opened
            if shape is None or (other.inputs and other.inputs.observation_shape == shape)
        ]


def choose(demo_example: str) -> Choices | None:
    """Draws the controls. With no reward chosen, the demo shows the one that suits the view."""
    rewards = known_rewards(library())
    first = next(iter(rewards), None)
    if first and Path(rewards[first].path).is_relative_to(DEMO_FOLDER) and demo_example in rewards:
        first = demo_example
    options = [*rewards, *reward_functions()]
    name = st.selectbox(
        "Reward", options, index=None, placeholder=first or "None yet", key=REWARD, bind="query-params"
    )
    if (name := name or first) is None:
        return None
    item = rewards.get(name)
    transform = st.segmented_control(
        "Transform",
        ["raw", "sigmoid"],
        format_func=str.capitalize,
        default="raw",
        required=True,
        key="transform",
        bind="query-params",
        width="stretch",
    )
    reward = _opened(
        item.path if item else name, transform=transform, **(_opening_options(item) if item else {})
    )
    groups = {group.label: group for group in groups_for(reward, episode_groups(library()))}
    picked = st.multiselect(
        "Episodes", list(groups), placeholder="Suggested for this view", key="episodes", bind="query-params"
    )
    truth: Truth = "score"
    shown: list[str] = []
    if reward.inputs is not None and reward.inputs.on_frames:
        truth = (
            "clipped"
            if st.toggle("Sign-clip the true reward", key="clipped", bind="query-params")
            else "score"
        )
    if reward.record is None:
        shown = st.multiselect(
            "It was trained on", list(groups), placeholder="Unknown", key="trained_on", bind="query-params"
        )
    return Choices(
        reward=reward,
        rewards=rewards,
        groups=list(groups.values()),
        picked=[groups[label] for label in picked],
        truth=truth,
        demonstrations=[groups[label] for label in shown],
    )


def _opening_options(item: Item) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if item.format == "rex-params":
        chains = by_name(library("chain"))
        if chains and (
            chain := st.selectbox(
                "MCMC chain", list(chains), index=None, placeholder="None", key="chain", bind="query-params"
            )
        ):
            options = {"chain": chains[chain].path, "burn_in": burn_in_input("burn_in")}
        else:
            options["dropout"] = st.toggle(
                "It is a dropout net", key="dropout", bind="query-params", help="Its file cannot say."
            )
    if "chain" in options or (item.format, item.algorithm) == ("rollscope-reward", "Bayesian REX"):
        best = st.toggle(
            "Use the MAP reward", key="map", bind="query-params", help="In place of the posterior mean."
        )
        options["estimator"] = "map" if best else "mean"
    return options


def burn_in_input(key: str) -> int | None:
    return st.number_input("Burn-in", min_value=0, value=None, step=500, placeholder="5000", key=key)


def _opened(source: str, **options: Any) -> Reward:
    files = [Path(name) for name in (source, options.get("chain")) if name and Path(name).exists()]
    return _opened_at(source, options, [file.stat().st_mtime_ns for file in files])


@st.cache_resource(max_entries=32, show_spinner="Opening the reward…")
def _opened_at(source: str, options: dict[str, Any], modified: list[int]) -> Reward:
    return load_reward(source, **options)._reward
