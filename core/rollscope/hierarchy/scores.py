"""What a sweep stores: its plan, its scores, and the measures that tell which level holds a pair back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import fmean
from typing import Any, Literal

import numpy as np

from rollscope.envs.factory import make_base_env
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.full_view import Poses
from rollscope.envs.hierarchy.parts import BODIES
from rollscope.envs.hierarchy.protocol import lengths
from rollscope.episode import Array, Episode
from rollscope.formats.hierarchy_runs.actors import load_high
from rollscope.hierarchy.families import Setting
from rollscope.specs import RolloutSpec

Culprit = Literal["neither", "low", "high", "both"]
GOOD_ENOUGH = 0.9
_CLEAR_GAP = 0.1
_POINTS_A_SIDE = 13
_WALL_MARGIN = 0.5
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """Over the subgoals that ran their course. An episode's last one counts only if the body fell."""

    subgoals: int
    reached: float | None
    """The share that the body came within `epsilon_low` of, if that is known."""
    error: float | None
    """The mean distance from the body to a subgoal when it was replaced."""
    asked: float | None
    """The mean distance to a subgoal when it was set."""
    falls: int
    """In an env of the user's: episodes that it ended as failures."""
    episodes: int


def measure_tracking(episodes: Iterable[Episode], epsilon_low: float | None) -> Tracking:
    asked: list[float] = []
    errors: list[float] = []
    falls = count = 0
    for episode in episodes:
        positions, fell = _course(episode)
        decisions = np.flatnonzero(episode.signals["decision"])
        ends = np.append(decisions[1:], episode.length) if fell else decisions[1:]
        starts = decisions[: len(ends)]
        subgoals = episode.signals["subgoal"][starts, : positions.shape[1]]
        asked += lengths(subgoals - positions[starts]).tolist()
        errors += lengths(subgoals - positions[ends]).tolist()
        falls, count = falls + fell, count + 1
    return Tracking(
        subgoals=len(errors),
        reached=float(np.mean(np.array(errors) < epsilon_low)) if errors and epsilon_low else None,
        error=float(np.mean(errors)) if errors else None,
        asked=float(np.mean(asked)) if errors else None,
        falls=falls,
        episodes=count,
    )


def _course(episode: Episode) -> tuple[Array, bool]:
    """The T + 1 positions, and whether the body fell. A policy never sees the last, so one is repeated."""
    if (achieved := episode.signals.get("achieved")) is not None:
        return np.vstack([achieved, achieved[-1]]), episode.terminated and episode.success is False
    assert episode.poses is not None
    poses = Poses.split(episode.poses)
    return poses.positions, bool(poses.fallen[-1])


def skill_shares(episodes: Iterable[Episode], skills: int) -> list[float]:
    counts = sum((np.bincount(one.signals["skill"], minlength=skills) for one in episodes), np.zeros(skills))
    return [float(count) for count in counts / max(1, counts.sum())]


def find_culprit(success: float, ideal_success: float) -> Culprit:
    """From the success rates with the real low level and with an ideal one, on the same episodes."""
    if success >= GOOD_ENOUGH:
        return "neither"
    if ideal_success >= GOOD_ENOUGH:
        return "low"
    return "both" if ideal_success - success >= _CLEAR_GAP else "high"


def verdict(culprit: Culprit | None, success: float, ideal_success: float, tracking: Tracking | None) -> str:
    opening = {
        "neither": "Neither level is",
        "low": "The low level is",
        "high": "The high level is",
        "both": "Both levels are",
        None: "Too few episodes to tell whether the low level is",
    }[culprit]
    rates = f"in {success:.0%} of episodes, and in {ideal_success:.0%} with an ideal low level"
    sentence = f"{opening} holding it back: the pair succeeds {rates}."
    if tracking and tracking.falls:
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
    xs, ys = left + middles * (right - left), bottom + middles * (top - bottom)
    points = np.array([(x, y) for x in xs for y in ys])
    lower, upper = task.walls[:, :2] - _WALL_MARGIN, task.walls[:, 2:] + _WALL_MARGIN
    near = (points[:, None] > lower) & (points[:, None] < upper)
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


@dataclass(frozen=True, kw_only=True, repr=False)
class PlannedPair:
    """One low-level run under one high-level run. A flat policy is a `high` with no `low`."""

    low: str | None
    high: str
    low_seed: int | None
    high_seed: int | None
    body: str | None = None
    high_body: str | None = None
    """The body that the high level was trained on."""
    rollout: str | None = None
    """The id of its rollout, for `find_rollout`."""
    ideal: str | None = None
    """The id of the same high level's rollout over an ideal low level."""
    env: str | None = None
    """Set for levels on an env of the user's, which have no body."""
    direct: str | None = None
    """The id of the same low level's rollout with that env's own goal as its subgoal."""
    settings: Sequence[Setting] = ()
    notes: Sequence[str] = ()
    error: str | None = None

    @property
    def name(self) -> str:
        return self.high if self.low is None else f"{self.low} + {self.high}"

    @property
    def k(self) -> int | None:
        return next((int(one.value) for one in self.settings if one.name == "k"), None)

    @property
    def crosses_bodies(self) -> bool:
        return self.body != self.high_body

    @property
    def can_film(self) -> bool:
        """Whether its body's simulator is installed. The demo brings the Ant's scores, but not MuJoCo."""
        if self.body not in BODIES:
            return self.env is not None
        package = BODIES[self.body].simulator
        return package is None or bool(find_spec(package))

    @property
    def has_3d_view(self) -> bool:
        return self.body in BODIES and BODIES[self.body].simulator == "mujoco"

    def film_name(self, seed: int, others: int = 0) -> str:
        """For a film of this pair and that many others, without a suffix."""
        names = [re.sub(r"[^\w.@]+", "-", name)[:80].strip("-.") for name in (self.low, self.high) if name]
        more = f"-and-{others}-more" if others else ""
        return f"{'__'.join(names)}{more}__seed{seed}"


@dataclass(frozen=True)
class PlannedCell:
    low: str
    high: str
    task: str | None
    label: str | None
    error: str | None
    pairs: Sequence[PlannedPair]


@dataclass(frozen=True, kw_only=True)
class SweepRequest:
    format: int = FORMAT_VERSION
    arguments: Mapping[str, Any]
    """What was asked for, as keyword arguments of `compose` or `compare_transfer`."""
    cells: Sequence[PlannedCell]
    episodes: int
    seed: int
    rollouts: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One rollout's finished episodes, in seed order. Showing a sweep needs these, and reads no episode."""

    seeds: Sequence[int] = ()
    returns: Sequence[float] = ()
    successes: Sequence[bool] = ()
    """Empty in an env that flags no success."""
    error: str | None = None
    tracking: Tracking | None = None
    """Of a real low level."""
    field: SubgoalField | None = None
    """Of a high level over the ideal low level."""
    skills: Sequence[float] = ()
    """The share of all steps that each skill took."""

    @property
    def outcomes(self) -> Sequence[bool | None]:
        """One for each seed."""
        return self.successes or [None] * len(self.seeds)

    @property
    def is_measured(self) -> bool:
        """Its job has ended, and looked into its episodes."""
        return self.tracking is not None or bool(self.skills)

    @property
    def success_rate(self) -> float | None:
        return fmean(self.successes) if self.successes else None

    @property
    def success_by_seed(self) -> dict[int, float]:
        return dict(zip(self.seeds, map(float, self.successes), strict=False))

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None
