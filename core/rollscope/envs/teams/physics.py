"""Forces and walls of the particle worlds. A point or a vector is one complex number, x + iy."""

from typing import NamedTuple

import numpy as np

from rollscope.episode import Array

DT = 0.1
DAMPING = 0.9
AGENT_RADIUS = 0.05
_CONTACT_FORCE, _CONTACT_MARGIN = 100.0, 0.001
# Beyond this gap the contact force is below 1e-18, and most worlds have no pair any closer.
_OUT_OF_REACH = 40 * _CONTACT_MARGIN
TINY = 1e-12


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def clip(self, points: Array) -> Array:
        x, y = points.real.clip(self.left, self.right), points.imag.clip(self.bottom, self.top)
        clipped: Array = x + 1j * y
        return clipped

    def draw_points(self, rng: np.random.Generator, count: int) -> Array:
        """`count` uniform points."""
        pairs = rng.uniform((self.left, self.bottom), (self.right, self.top), (count, 2))
        return pairs.view(np.complex128)[:, 0]


ARENA = Box(-1.0, -1.0, 1.0, 1.0)


def contact_forces(positions: Array, radii: Array) -> Array:
    """[B, M]. Each pair pushes apart with 100·m·softplus((r₁ + r₂ - distance) / m), m = 0.001."""
    apart = positions[:, :, None] - positions[:, None, :]
    distances = np.abs(apart)
    overlaps = radii[:, None] + radii - distances
    world, first, second = near = np.nonzero((overlaps > -_OUT_OF_REACH) & (distances > 0))
    strength = _CONTACT_FORCE * _CONTACT_MARGIN * np.logaddexp(0, overlaps[near] / _CONTACT_MARGIN)
    forces = np.zeros_like(positions)
    np.add.at(forces, (world, first), strength * apart[world, first, second] / distances[near])
    return forces


def spring_forces(ends: Array, length: float, stiffness: float) -> Array:
    """[B, 2]. Slack up to `length`; beyond it, each end is pulled by stiffness × the whole separation."""
    to_other = ends[:, ::-1] - ends
    return np.where(np.abs(to_other) > length, stiffness * to_other, 0)


def capped(vectors: Array, limit: Array | float) -> Array:
    shortened: Array = vectors * (limit / np.maximum(np.abs(vectors), limit))
    return shortened


def stop_at(wall: Box, before: Array, after: Array) -> Array:
    """Puts each agent that entered the wall back on the face that it came through. It slides along it."""
    # Rounded, because a channel may be exactly one agent wide.
    left, bottom = (round(edge - AGENT_RADIUS, 9) for edge in wall[:2])
    right, top = (round(edge + AGENT_RADIUS, 9) for edge in wall[2:])
    x, y = after.real, after.imag
    inside = (left < x) & (x < right) & (bottom < y) & (y < top)
    if not inside.any():
        return after
    was_level = (bottom < before.imag) & (before.imag < top)
    x = np.where(inside & was_level, np.where(before.real < (left + right) / 2, left, right), x)
    y = np.where(inside & ~was_level, np.where(before.imag < top, bottom, top), y)
    stopped: Array = x + 1j * y
    return stopped


def draw_tethered_pair(rng: np.random.Generator, area: Box, length: float) -> Array:
    """Two points of the area, at most `length` apart."""
    first = area.draw_points(rng, 1)[0]
    low, high = area.clip(first + np.array([-1 - 1j, 1 + 1j]) * length)
    around = Box(low.real, low.imag, high.real, high.imag)
    while True:  # At least π/4 of the draws are near enough.
        second = around.draw_points(rng, 1)[0]
        if abs(second - first) <= length:
            return rng.permutation(np.array([first, second]))
