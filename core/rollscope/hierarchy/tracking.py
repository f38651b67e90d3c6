"""How well a low level followed its subgoals, and which level holds a pair back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.envs.hierarchy.body import lengths
from rollscope.envs.hierarchy.full_view import Poses
from rollscope.episode import Episode

Culprit = Literal["neither", "low", "high", "both"]
GOOD_ENOUGH = 0.9
_CLEAR_GAP = 0.1


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """Over the subgoals that ran their course. An episode's last one counts only if the body fell."""

    subgoals: int
    reached: float | None
    """The share that the body came within `epsilon_low` of."""
    error: float | None
    """The mean distance from the body to a subgoal when it was replaced."""
    asked: float | None
    """The mean distance to a subgoal when it was set."""
    falls: int
    episodes: int


def measure_tracking(episodes: Iterable[Episode], epsilon_low: float) -> Tracking:
    asked: list[float] = []
    errors: list[float] = []
    falls = count = 0
    for episode in episodes:
        assert episode.poses is not None
        poses = Poses.split(episode.poses)
        decisions = np.flatnonzero(episode.signals["decision"])
        fell = bool(poses.fallen[-1])
        ends = np.append(decisions[1:], episode.length) if fell else decisions[1:]
        starts = decisions[: len(ends)]
        subgoals = episode.signals["subgoal"][starts, :2]
        asked += lengths(subgoals - poses.positions[starts]).tolist()
        errors += lengths(subgoals - poses.positions[ends]).tolist()
        falls, count = falls + fell, count + 1
    return Tracking(
        subgoals=len(errors),
        reached=float(np.mean(np.array(errors) < epsilon_low)) if errors else None,
        error=float(np.mean(errors)) if errors else None,
        asked=float(np.mean(asked)) if errors else None,
        falls=falls,
        episodes=count,
    )


def find_culprit(success: float, ideal_success: float) -> Culprit:
    """From the success rates with the real low level and with an ideal one, on the same episodes."""
    if success >= GOOD_ENOUGH:
        return "neither"
    if ideal_success >= GOOD_ENOUGH:
        return "low"
    return "both" if ideal_success - success >= _CLEAR_GAP else "high"


def verdict(culprit: Culprit | None, success: float, ideal_success: float, tracking: Tracking) -> str:
    rates = (
        f"the pair succeeds in {success:.0%} of episodes, and in {ideal_success:.0%} with an ideal low level"
    )
    sentence = {
        "neither": f"Neither level is holding it back: {rates}.",
        "low": f"The low level is holding it back: {rates}.",
        "high": f"The high level is holding it back: {rates}.",
        "both": f"Both levels are holding it back: {rates}.",
        None: f"Too few episodes to tell whether the low level is holding it back: {rates}.",
    }[culprit]
    if tracking.falls:
        sentence += f" The body fell in {tracking.falls} of {tracking.episodes} episodes."
    return sentence
