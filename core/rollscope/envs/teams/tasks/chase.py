"""Slow predators corner a quicker, scripted prey."""

import numpy as np

from rollscope.envs.teams.canvas import Canvas
from rollscope.envs.teams.options import ChaseOptions
from rollscope.envs.teams.particles import Particles, Pose
from rollscope.envs.teams.physics import AGENT_RADIUS, ARENA, TINY, Box, capped
from rollscope.episode import Array

_PREY_RADIUS, _PREY_ACCEL, _PREY_SPEED = 0.04, 1.5, 1.5
_TOUCHING = AGENT_RADIUS + _PREY_RADIUS
_PREDATORS_START = Box(-0.8, -0.8, 0.8, 0.8)
_PRIZE = 10.0
_NEAREST_WALL = 1e-5


class Chase(Particles[ChaseOptions]):
    goal = "Corner and touch a prey that is quicker than any predator."
    succeeds = "a predator has touched a prey"

    def __init__(self, count: int, options: ChaseOptions) -> None:
        predators = [f"predator_{index}" for index in range(options.n_preds)]
        super().__init__(count, options, predators, scripted=options.n_preys)

    def _prepare(self) -> None:
        self._prey = slice(self.size, None)
        self.radii[self._prey], self.top_speeds[self._prey] = _PREY_RADIUS, _PREY_SPEED

    def _place(self, row: int, rng: np.random.Generator) -> None:
        predators = self.positions[row, : self.size] = _PREDATORS_START.draw_points(rng, self.size)
        prey = self.positions[row, self._prey]
        too_close = np.ones(len(prey), dtype=bool)
        while too_close.any():  # The arena's rim is always far enough.
            prey[too_close] = ARENA.draw_points(rng, too_close.sum())
            too_close = np.abs(prey[:, None] - predators).min(axis=1) < 1.5 * _TOUCHING

    def _forces(self, active: Array) -> Array:
        prey = self.positions[:, self._prey]
        away = self._to(prey)
        from_predators = (away / np.maximum(np.abs(away) ** 3, TINY)).sum(axis=1)
        flight = capped(from_predators + _from_walls(prey.real) + 1j * _from_walls(prey.imag), 1.0)
        if self.options.prey_variance:
            for row in np.flatnonzero(active).tolist():
                noise = self.rngs[row].standard_normal(2 * prey.shape[1]).view(complex)
                flight[row] += np.sqrt(self.options.prey_variance) * noise
        forces = super()._forces(active)
        forces[:, self._prey] += _PREY_ACCEL * flight
        return forces

    def _pay(self, active: Array) -> Array:
        distances = np.abs(self._to(self.positions[:, self._prey]))
        touches = (distances < _TOUCHING).sum(axis=2)
        self.success |= touches.any(axis=1)
        paid = touches if self.options.individual_reward else touches.sum(axis=1, keepdims=True)
        gaps = distances.min(axis=2).sum(axis=1, keepdims=True)
        rewards: Array = _PRIZE * paid - self.dense_weight * gaps
        return rewards

    def observe(self) -> list[Array]:
        fleeing = np.repeat(self.velocities[:, None, self._prey], self.size, axis=1)
        return self._views(self._to_others(), fleeing)

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        """The arena is empty."""


def _from_walls(along: Array) -> Array:
    push: Array = (1 + along).clip(_NEAREST_WALL) ** -2 - (1 - along).clip(_NEAREST_WALL) ** -2
    return push
