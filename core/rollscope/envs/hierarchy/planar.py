"""The bodies that need no simulator: a point mass, a car, and the glider that is the ideal low level."""

import numpy as np

from rollscope.envs.hierarchy.protocol import Body, Stroke, lengths
from rollscope.episode import Array


class PointMass(Body):
    """A disc pushed by a force against drag. It is wider than the Ant, and a wall stops it dead.

    So a high level trained on it learns to leave room at corners, which other bodies need.
    """

    state_size = 2
    action_size = 2
    k = 15
    radius = 1.5
    top_speed = 4.0
    response_time = 0.2

    def __init__(self, count: int, walls: Array) -> None:
        super().__init__(count, walls)
        self._velocities: Array = np.zeros((count, 2))

    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        self.positions[row] = position
        self._velocities[row] = 0

    def step(self, actions: Array, active: Array) -> None:
        elapsed = active[:, None] * self.dt
        self._velocities += (actions * self.top_speed - self._velocities) * elapsed / self.response_time
        self.positions += self._velocities * elapsed
        self._velocities[push_out_of_walls(self.positions, self.radius, self.walls)] = 0

    def observe(self) -> Array:
        return self._velocities / self.top_speed

    def outline(self, posture: Array) -> list[Stroke]:
        return [(np.zeros((1, 2)), 2 * self.radius)]


class Car(Body):
    """A bicycle model with throttle and steering. It cannot move sideways, and reverses slowly."""

    state_size = 2
    action_size = 2
    radius = 1.0
    top_speed = 4.0
    reverse_speed = 1.5
    turning_radius = 1.25
    response_time = 0.4
    steering_time = 0.15

    def __init__(self, count: int, walls: Array) -> None:
        super().__init__(count, walls)
        self._speeds: Array = np.zeros(count)
        self._steering: Array = np.zeros(count)

    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        self.positions[row] = position
        self.headings[row] = rng.uniform(-np.pi, np.pi)
        self._speeds[row] = self._steering[row] = 0

    def step(self, actions: Array, active: Array) -> None:
        elapsed = active * self.dt
        throttle, wheel = actions.T
        wanted = throttle * np.where(throttle > 0, self.top_speed, self.reverse_speed)
        self._speeds += (wanted - self._speeds) * elapsed / self.response_time
        self._steering += (wheel - self._steering) * elapsed / self.steering_time
        travelled = self._speeds * elapsed
        self.headings += travelled * self._steering / self.turning_radius
        self.positions[:, 0] += travelled * np.cos(self.headings)
        self.positions[:, 1] += travelled * np.sin(self.headings)
        self._speeds[push_out_of_walls(self.positions, self.radius, self.walls)] = 0

    def observe(self) -> Array:
        return np.column_stack([self._speeds / self.top_speed, self._steering])

    def postures(self) -> Array:
        return self._steering[:, None].copy()

    def outline(self, posture: Array) -> list[Stroke]:
        strokes: list[Stroke] = [(np.array([[-0.55, 0.0], [0.55, 0.0]]), 0.9)]
        for axle, angle in ((-0.55, 0.0), (0.55, 0.6 * posture[0])):
            half_tyre = 0.17 * np.array([np.cos(angle), np.sin(angle)])
            hubs = np.array([[axle, -0.62], [axle, 0.62]])
            strokes += [(np.array([hub - half_tyre, hub + half_tyre]), 0.26) for hub in hubs]
        return strokes


def push_out_of_walls(positions: Array, radius: float, walls: Array) -> Array:
    """Move overlapping discs, in place, until they only touch. Returns which ones were moved."""
    if not len(walls):
        return np.zeros(len(positions), dtype=bool)
    centres = positions[:, None]
    away = centres - np.minimum(np.maximum(centres, walls[:, :2]), walls[:, 2:])
    gaps = np.hypot(away[..., 0], away[..., 1])
    # The tolerance lets a disc that was pushed out rest there, whatever the rounding.
    overlapping = gaps < radius - 1e-9
    hit: Array = overlapping.any(axis=1)
    if hit.any():
        pushes = away * (overlapping * (radius - gaps) / np.maximum(gaps, 1e-9))[..., None]
        # Two walls that continue one another push the same way, which must not count twice.
        positions += np.maximum(pushes.max(axis=1), 0) + np.minimum(pushes.min(axis=1), 0)
    return hit


class Glider(Body):
    """A disc with no inertia that slides along walls. Its action is the offset to its subgoal, in strides."""

    state_size = 0
    action_size = 2
    radius = 0.75
    stride = 0.4
    """Enough for the farthest default subgoal in 15 steps, and too little to jump a wall or a target."""

    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        self.positions[row] = position

    def step(self, actions: Array, active: Array) -> None:
        self.positions += self.stride * actions * active[:, None]
        push_out_of_walls(self.positions, self.radius, self.walls)

    def observe(self) -> Array:
        return np.zeros((len(self.positions), 0))


def glide(offsets: Array) -> Array:
    """The actions that take gliders to their subgoals by the shortest way."""
    actions: Array = offsets / np.maximum(lengths(offsets), Glider.stride)[:, None]
    return actions
