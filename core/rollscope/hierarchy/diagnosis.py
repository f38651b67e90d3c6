"""Which level holds a pair back: how well subgoals were followed, and which ones the high level sets."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.envs.factory import make_base_env
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.full_view import Poses
from rollscope.envs.hierarchy.protocol import lengths
from rollscope.episode import Episode
from rollscope.formats.hierarchy_runs.actors import load_high
from rollscope.specs import RolloutSpec

Culprit = Literal["neither", "low", "high", "both"]
GOOD_ENOUGH = 0.9
_CLEAR_GAP = 0.1
_POINTS_A_SIDE = 13
_WALL_MARGIN = 0.5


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


@dataclass(frozen=True, kw_only=True)
class SubgoalField:
    """The subgoal that a high level would set at each point of the map, in plain lists for storing."""

    arrows: list[list[float]]
    """x, y, and the offset from there to the subgoal."""
    delta_max: float
    walls: list[list[float]]
    bounds: list[float]
    target: list[float]
    target_radius: float
    square_target: bool


def subgoal_field(spec: RolloutSpec, seed: int) -> SubgoalField:
    """For a composed policy's spec, with the target that the episode of this seed starts with."""
    with closing(make_base_env(spec.env)) as wrapped:
        env = wrapped.unwrapped
        assert isinstance(env, FullEnv)
        env.reset(seed=seed)
        task, (high, handover) = env.batch.task, load_high(spec.policy, env)
    left, bottom, right, top = task.bounds
    middles = (np.arange(_POINTS_A_SIDE) + 0.5) / _POINTS_A_SIDE
    points = np.array(
        [(left + x * (right - left), bottom + y * (top - bottom)) for x in middles for y in middles]
    )
    near = (points[:, None] > task.walls[:, :2] - _WALL_MARGIN) & (
        points[:, None] < task.walls[:, 2:] + _WALL_MARGIN
    )
    points = points[~np.any(near.all(axis=2), axis=1)]
    observations = task.observe(points, np.repeat(task.targets, len(points), axis=0)).astype(np.float32)
    offsets = handover.subgoals(points, high(observations)) - points
    return SubgoalField(
        arrows=np.hstack([points, offsets]).round(2).tolist(),
        delta_max=handover.delta_max,
        walls=task.walls.tolist(),
        bounds=[float(edge) for edge in task.bounds],
        target=task.targets[0].tolist(),
        target_radius=task.target_radius,
        square_target=task.square_target,
    )
