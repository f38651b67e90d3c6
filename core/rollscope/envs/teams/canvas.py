"""Shapes in a world's own units, drawn with Pillow alone. A point is a complex number."""

from functools import cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from rollscope.envs.teams.physics import Box
from rollscope.episode import Array

# The charts' palette, which lives in a higher layer. A test holds the two equal.
_AGENTS = ("#2E86DE", "#E8890C", "#0FA37F", "#CC6FA8", "#D9532B", "#56B4E9", "#B5A21B", "#8E7CE0")
FLOOR, GRID, WALL = "#F7F8FA", "#E6E9EF", "#5C6B85"
INK, LANDMARK, TARGET, ALARM = "#2B303C", "#8A92A3", "#35A853", "#E5386D"
FRAME_WIDTH = 480
# Pillow does not anti-alias shapes, so they are drawn larger and scaled down.
_OVERSAMPLE = 2


def agent_colour(index: int) -> str:
    """The same in its film and in the curves under it."""
    return _AGENTS[index % len(_AGENTS)]


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class Canvas:
    """Sizes of shapes are in world units; widths of lines and text are in the frame's pixels."""

    def __init__(self, view: Box, floor: str) -> None:
        self._scale = FRAME_WIDTH * _OVERSAMPLE / (view.right - view.left)
        self._corner = complex(view.left, view.top)
        height = 2 * round(FRAME_WIDTH * (view.top - view.bottom) / (view.right - view.left) / 2)
        self._image = Image.new("RGB", (FRAME_WIDTH * _OVERSAMPLE, height * _OVERSAMPLE), floor)
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def disc(self, centre: complex, radius: float, colour: str, opacity: float = 1.0) -> None:
        self._draw.ellipse(self._around(centre, radius), _tint(colour, opacity))

    def ring(self, centre: complex, radius: float, colour: str, width: float = 2) -> None:
        self._draw.ellipse(self._around(centre, radius), None, colour, round(width * _OVERSAMPLE))

    def zone(self, centre: complex, radius: float, colour: str, *, lit: bool = False) -> None:
        """A place to be. It lights up while it pays."""
        self.disc(centre, radius, colour, 0.4 if lit else 0.14)
        self.ring(centre, radius, colour, 3 if lit else 1.5)

    def block(self, box: Box, colour: str, opacity: float = 1.0) -> None:
        corners = self._pixels(np.array([complex(box.left, box.top), complex(box.right, box.bottom)]))
        self._draw.rectangle(corners, _tint(colour, opacity))

    def line(self, points: Array | list[complex], colour: str, width: float, opacity: float = 1.0) -> None:
        if len(points) > 1:
            pixels = self._pixels(np.asarray(points))
            self._draw.line(pixels, _tint(colour, opacity), round(width * _OVERSAMPLE), "curve")

    def polygon(self, points: Array, colour: str) -> None:
        self._draw.polygon(self._pixels(points), colour)

    def text(self, centre: complex, words: str, colour: str, size: int) -> None:
        x, y = self._pixels(np.array([centre]))
        self._draw.text((x, y), words, colour, font(size * _OVERSAMPLE), anchor="mm")

    def picture(self) -> Array:
        return np.asarray(self._image.reduce(_OVERSAMPLE))

    def _pixels(self, points: Array) -> list[float]:
        flat: list[float] = (np.conj(points - self._corner) * self._scale).view(float).tolist()
        return flat

    def _around(self, centre: complex, radius: float) -> list[float]:
        return self._pixels(centre + radius * np.array([-1 + 1j, 1 - 1j]))


def _tint(colour: str, opacity: float) -> tuple[int, ...]:
    return (*ImageColor.getrgb(colour), round(255 * opacity))
