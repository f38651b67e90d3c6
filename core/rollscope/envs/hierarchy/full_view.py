"""A body in a task, stepped one body step at a time. Composed and flat policies act on this view."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rollscope.envs.batch import Outcome, symmetric_box, unbounded_box
from rollscope.envs.hierarchy.parts import make_body, make_task
from rollscope.envs.hierarchy.protocol import Body, Task, TaskOutcome
from rollscope.episode import Array
from rollscope.errors import MismatchError


class Poses(NamedTuple):
    """The columns of `FullBatch.get_poses`, for any number of rows."""

    positions: Array
    targets: Array
    headings: Array
    fallen: Array
    postures: Array

    @classmethod
    def split(cls, poses: Array) -> "Poses":
        return cls(poses[..., :2], poses[..., 2:4], poses[..., 4], poses[..., 5] > 0, poses[..., 6:])


class FullBatch:
    """An observation is the body's state, the cosine and sine of its heading, then the task's observation.

    A fall terminates the episode.
    """

    def __init__(self, count: int, body: Body, task: Task) -> None:
        if body.goal_size != task.goal_size:
            raise MismatchError(
                f"The body's position has {body.goal_size} coordinates and the task's has {task.goal_size}. "
                "Choose a body and a task with the same goal space."
            )
        self.count = count
        self.body = body
        self.task = task
        self.task_size = self.observe_task().shape[1]
        self.observation_space = unbounded_box(body.state_size + 2 + self.task_size)
        self.action_space = symmetric_box(body.action_size)
        self._rngs: dict[int, np.random.Generator] = {}

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._rngs[row] = rng
        # The task has a stream of its own, so that every body meets the same start and the same targets.
        start = self.task.reset(row, np.random.default_rng(rng.integers(2**63)))
        self.body.place(row, start, rng)

    def restart(self, row: int) -> None:
        self.reset(row, self._rngs[row])

    def observe_task(self) -> Array:
        return self.task.observe(self.body.positions, self.task.targets).astype(np.float32)

    def observe(self) -> Array:
        headings = self.body.headings[:, None]
        parts = [self.body.observe(), np.cos(headings), np.sin(headings), self.observe_task()]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def advance(self, actions: Array, active: Array) -> TaskOutcome:
        self.body.step(np.minimum(np.maximum(actions, -1), 1), active)
        outcome = self.task.step(self.body.positions, active)
        return outcome._replace(terminated=outcome.terminated | self.body.fallen)

    def step(self, actions: Array, active: Array) -> Outcome:
        rewards, _, terminated, success = self.advance(actions, active)
        return Outcome(rewards, terminated, success)

    def get_info(self) -> dict[str, Array]:
        return dict(self.task.info)

    def get_poses(self) -> Array:
        body = self.body
        planar = [body.positions[:, :2], self.task.targets[:, :2]]
        columns = [*planar, body.headings[:, None], body.fallen[:, None], body.postures()]
        return np.concatenate(columns, axis=1, dtype=np.float32)


def make_full_batch(
    count: int, body: str, task: str, body_options: Mapping[str, Any], task_options: Mapping[str, Any]
) -> FullBatch:
    tasks = make_task(task, count, task_options)
    return FullBatch(count, make_body(body, count, tasks.walls, body_options), tasks)
