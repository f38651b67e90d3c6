"""The subgoal that a high level would set at each point of the map."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from rollscope.envs.factory import make_base_env
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.formats.hierarchy_runs.composed import load_high
from rollscope.specs import RolloutSpec

_POINTS_A_SIDE = 13
_WALL_MARGIN = 0.5


@dataclass(frozen=True, kw_only=True)
class SubgoalField:
    """Plain lists, so that it can be kept with a job."""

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
