"""Two agents hold a line, and angle it so that a falling ball bounces to a target."""

import numpy as np

from rollscope.envs.teams.canvas import INK, LANDMARK, TARGET, Canvas
from rollscope.envs.teams.options import BounceOptions
from rollscope.envs.teams.particles import Particles, Pose, appended
from rollscope.envs.teams.physics import DT, TINY, Box, draw_tethered_pair, spring_forces
from rollscope.episode import Array

_AGENTS_AREA = Box(-1.0, -1.0, 1.0, 0.5)
_SHELF = Box(-1.0, 0.85, 1.0, 0.85)
_STIFFNESS = 2.0
_BALL_RADIUS, _BALL_SPEED, _TARGET_RADIUS = 0.0375, 0.5, 0.2
_BOUNCE, _TO_TOP, _TO_SIDE, _ON_TARGET = 0.1, 0.2, 0.1, 10.0
# Ball and line close by up to twice the ball's width in a step, so contact is looked for within it.
_MOMENTS = np.array([1 / 3, 2 / 3, 1])


class Bounce(Particles[BounceOptions]):
    """`landmarks` are the ball and the target. `marks` has whether the ball has bounced."""

    goal = "Angle the line between two agents so that the falling ball bounces to the target."
    succeeds = "the ball bounces towards the target"
    has_dense_term = False
    collide = False

    def __init__(self, count: int, options: BounceOptions) -> None:
        super().__init__(count, options, 2, landmarks=2, marks=1)

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row] = draw_tethered_pair(rng, _AGENTS_AREA, self.options.line_length)
        self.landmarks[row] = _SHELF.draw_points(rng, 2)

    def _forces(self, active: Array) -> Array:
        return spring_forces(self.positions, self.options.line_length, _STIFFNESS)

    def _move_to(self, wanted: Array) -> None:
        ends, ball = _AGENTS_AREA.clip(wanted), self.landmarks[:, :1]
        falling = self.elapsed[:, None] >= self.options.episode_length // 2
        fall = falling * (-1j * _BALL_SPEED * DT)
        if falling.any():
            passing = self.positions[:, :, None] + (ends - self.positions)[:, :, None] * _MOMENTS
            self.ended[:] = _touches(ball + fall * _MOMENTS, passing[:, 0], passing[:, 1]).any(axis=1)
        self.positions[:] = ends
        ball += fall

    def _pay(self, active: Array) -> Array:
        self.marks[:, 0] = self.ended
        if not self.ended.any():
            return np.zeros((self.count, 1))
        ball, target = self.landmarks.T
        heading = _rebound(self.positions)
        self.success[:] = self.ended & _ray_meets(ball, heading, target)
        # The ray leaves by the top or bottom edge if it gets there before it gets to a side.
        to_edge = (1 - ball.imag * np.sign(heading.imag)) * np.abs(heading.real)
        to_side = (1 - ball.real * np.sign(heading.real)) * np.abs(heading.imag)
        aim = np.where(to_edge < to_side, _TO_TOP * (heading.imag > 0), _TO_SIDE)
        reward: Array = self.ended * (_BOUNCE + aim) + _ON_TARGET * self.success
        return reward[:, None]

    def observe(self) -> list[Array]:
        views = self._views(self._to(self.landmarks), self._to_others())
        steps, length = self.elapsed[:, None], self.options.episode_length
        if self.options.time_as_offset:
            # Their clock moves on after the observation is taken.
            return [(view + np.maximum(steps - 1, 0) / length).astype(view.dtype) for view in views]
        return [appended(view, steps / length) for view in views]

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        (ball, target), heading = pose.landmarks, _rebound(pose.positions[None])[0]
        bounced = bool(pose.marks[0])
        hit = bounced and bool(_ray_meets(ball, heading, target))
        canvas.zone(target, _TARGET_RADIUS, TARGET, lit=hit)
        canvas.line([complex(ball.real, _SHELF.top), complex(ball.real, -1)], LANDMARK, 1, 0.5)
        if bounced:
            reach = abs(target - ball) if hit else 3
            canvas.line([ball, ball + reach * heading], TARGET if hit else LANDMARK, 3)
        canvas.line(pose.positions, INK, 4)
        canvas.disc(ball, _BALL_RADIUS, INK)


def _touches(ball: Array, start: Array, end: Array) -> Array:
    length = np.maximum(np.abs(end - start), TINY)
    # In the line's own frame: along it, and across it.
    seen = (ball - start) * np.conj(end - start) / length
    touching: Array = (seen.real > 0) & (seen.real <= length) & (np.abs(seen.imag) <= _BALL_RADIUS)
    return touching


def _rebound(ends: Array) -> Array:
    """The direction of a falling ball, mirrored in the line between `ends` [B, 2]."""
    heading: Array = 1j * np.exp(2j * np.angle(ends[:, 1] - ends[:, 0]))
    return heading


def _ray_meets(start: Array, heading: Array, target: Array) -> Array:
    seen = (target - start) * np.conj(heading)
    meets: Array = (seen.real > 0) & (np.abs(seen.imag) <= _TARGET_RADIUS)
    return meets
