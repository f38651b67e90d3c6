"""Draws a moment from above, with Pillow alone."""

import numpy as np
from PIL import Image, ImageDraw

from rollscope.envs.hierarchy.body import Body, rotate
from rollscope.envs.hierarchy.moment import (
    BODY,
    FLOOR,
    FRAME_SIZE,
    SUBGOAL,
    TARGET,
    TRAIL,
    WALL,
    Colour,
    Moment,
)
from rollscope.envs.hierarchy.task import Task
from rollscope.episode import Array

# Pillow does not anti-alias shapes, so they are drawn larger and scaled down.
_OVERSAMPLE = 2
_SIDE = FRAME_SIZE * _OVERSAMPLE
_GRID, _TARGET_FILL, _FALLEN = (228, 231, 237), (196, 233, 221), (130, 130, 130)
_GRID_SPACING = 4.0


class TopCamera:
    def __init__(self, body: Body, task: Task) -> None:
        self._body, self._task = body, task
        left, bottom, right, top = task.bounds
        self._centre = np.array([left + right, bottom + top]) / 2
        self._scale = _SIDE / max(right - left, top - bottom)
        self._background = self._draw_background()

    def draw(self, moment: Moment) -> Array:
        image = self._background.copy()
        draw, pose = ImageDraw.Draw(image), moment.pose
        shape = draw.rectangle if self._task.square_target else draw.ellipse
        shape(self._box(pose.targets, self._task.target_radius * self._scale), _TARGET_FILL, TARGET, 6)
        self._stroke(draw, moment.trail[::-2], 7, TRAIL)
        for position in moment.decided_at:
            draw.ellipse(self._box(position, 6), SUBGOAL)
        if moment.subgoal is not None:
            self._stroke(draw, np.array([pose.positions, moment.subgoal]), 3, SUBGOAL)
        cos, sin = np.cos(pose.headings), np.sin(pose.headings)
        for points, width in self._body.outline(pose.postures):
            placed = pose.positions + rotate(points, cos, sin)
            self._stroke(draw, placed, width * self._scale, _FALLEN if pose.fallen else BODY)
        if moment.subgoal is not None:
            draw.ellipse(self._box(moment.subgoal, 16), SUBGOAL, FLOOR, 3)
        return np.asarray(image.reduce(_OVERSAMPLE))

    def close(self) -> None:
        """There is nothing to release."""

    def _draw_background(self) -> Image.Image:
        image = Image.new("RGB", (_SIDE, _SIDE), FLOOR)
        draw = ImageDraw.Draw(image)
        reach = np.ceil((np.abs(self._centre).max() + _SIDE / self._scale) / _GRID_SPACING)
        for line in _GRID_SPACING * np.arange(-reach, reach + 1):
            x, y = self._pixels(np.array([line, line]))
            draw.line((x, 0, x, _SIDE), _GRID, 2)
            draw.line((0, y, _SIDE, y), _GRID, 2)
        for left, bottom, right, top in self._task.walls:
            draw.rectangle(self._pixels(np.array([[left, top], [right, bottom]])).ravel().tolist(), WALL)
        return image

    def _pixels(self, points: Array) -> Array:
        pixels: Array = (points - self._centre) * (self._scale, -self._scale) + _SIDE / 2
        return pixels

    def _box(self, centre: Array, radius: float) -> tuple[float, float, float, float]:
        x, y = self._pixels(centre).tolist()
        return x - radius, y - radius, x + radius, y + radius

    def _stroke(self, draw: ImageDraw.ImageDraw, points: Array, width: float, colour: Colour) -> None:
        if len(points) > 1:
            draw.line(self._pixels(points).ravel().tolist(), colour, max(1, round(width)), "curve")
        for end in (points[0], points[-1]):
            draw.ellipse(self._box(end, width / 2), colour)
