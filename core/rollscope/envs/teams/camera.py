"""One frame of a particle task: the arena, each agent with its trail, and a bar of the returns so far."""

from typing import Any

import numpy as np

from rollscope.envs.teams.canvas import Canvas
from rollscope.envs.teams.colours import ALARM, FLOOR, GRID, INK, LANDMARK, agent_colour
from rollscope.envs.teams.particles import Particles
from rollscope.envs.teams.physics import ARENA, Box
from rollscope.episode import Array

FRAMES_PER_SECOND = 10
_VIEW = Box(-1.07, -1.07, 1.07, 1.07)
_RECENT_STEPS = 15


def draw_particles(worlds: Particles[Any], poses: Array) -> Array:
    """uint8 [height, width, 3] of the last of `poses` [t, p]. The earlier ones leave trails."""
    pose = worlds.read_pose(poses[-1])
    trails = poses[:, : 2 * len(pose.positions)].astype(float).view(complex).T
    colours = [agent_colour(index) if index < worlds.size else INK for index in range(len(trails))]
    canvas = Canvas(_VIEW, GRID)
    canvas.block(ARENA, FLOOR)
    for line in (-0.5, 0, 0.5):
        canvas.line([line - 1j, line + 1j], GRID, 1)
        canvas.line([line * 1j - 1, line * 1j + 1], GRID, 1)
    worlds.draw(canvas, pose)
    for trail, colour in zip(trails, colours, strict=True):
        draw_trail(canvas, trail, LANDMARK if colour == INK else colour)
    gaps = np.abs(pose.positions[:, None] - pose.positions) - worlds.radii[:, None] - worlds.radii
    touching = worlds.collide & ((gaps < 0).sum(axis=1) > 1)
    for index, (position, radius) in enumerate(zip(pose.positions, worlds.radii, strict=True)):
        if touching[index]:
            canvas.disc(position, radius + 0.04, ALARM, 0.45)
        draw_agent(canvas, position, radius, colours[index], str(index) if index < worlds.size else "")
    return canvas.picture()


def draw_trail(canvas: Canvas, points: Array, colour: str) -> None:
    canvas.line(points[: 1 - _RECENT_STEPS], colour, 2, 0.35)
    canvas.line(points[-_RECENT_STEPS:], colour, 3, 0.75)
    canvas.ring(points[0], 0.012, colour, 1.5)


def draw_agent(canvas: Canvas, position: complex, radius: float, colour: str, label: str) -> None:
    canvas.disc(position, radius + 0.006, "#FFFFFF")
    canvas.disc(position, radius, colour)
    if radius >= 0.03:
        canvas.text(position, label, "#FFFFFF", 14)
