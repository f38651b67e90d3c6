"""The ideal low level: a disc with no inertia that glides straight to its subgoal and never falls."""

import numpy as np

from rollscope.envs.hierarchy.body import Body, lengths
from rollscope.envs.hierarchy.planar import push_out_of_walls
from rollscope.episode import Array

_RADIUS = 0.75


class Glider(Body):
    """Its action is the offset to its subgoal, in strides. It slides along walls, but not through them."""

    state_size = 0
    action_size = 2
    stride = 0.4
    """Enough for the farthest default subgoal in 15 steps, and too little to jump a wall or a target."""

    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        self.positions[row] = position

    def step(self, actions: Array, active: Array) -> None:
        self.positions += self.stride * actions * active[:, None]
        push_out_of_walls(self.positions, _RADIUS, self.walls)

    def observe(self) -> Array:
        return np.zeros((len(self.positions), 0))


def glide(offsets: Array) -> Array:
    """The actions that take gliders to their subgoals by the shortest way."""
    actions: Array = offsets / np.maximum(lengths(offsets), Glider.stride)[:, None]
    return actions
