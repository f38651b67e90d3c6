"""Lays several films out as one, each under its caption."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rollscope.episode import Array
from rollscope.media.video import fit_frame

_BACKGROUND, _INK = (24, 27, 36), (240, 242, 246)
_GAP = 4
# A GIF wider than about 1,400 pixels is unwieldy, and Streamlit would cut it to one frame.
_WIDEST = 1400
# Pillow's own font has none of these.
_SPELLED = str.maketrans({"−": "-", "–": "-", "×": "x", "→": "->", "ε": "eps", "γ": "gamma", "δ": "delta"})


def film_grid(
    films: Sequence[Iterable[Array]], captions: Sequence[str], *, columns: int | None = None
) -> Iterator[Array]:
    """Frames of all the films in step. One that ends early holds its last frame."""
    streams = [iter(film) for film in films]
    latest = [next(stream) for stream in streams]
    columns = columns or (len(films) if len(films) <= 3 else math.ceil(math.sqrt(len(films))))
    height, width = latest[0].shape[:2]
    scale = min(max(1.0, 320 / width), (_WIDEST / columns - _GAP) / width)
    cell = (round(height * scale), round(width * scale))
    banners = [_banner(caption.translate(_SPELLED), cell[1]) for caption in captions]
    tile_height, tile_width = len(banners[0]) + cell[0] + _GAP, cell[1] + _GAP
    shape = (math.ceil(len(films) / columns) * tile_height - _GAP, columns * tile_width - _GAP, 3)

    for following in itertools.chain([tuple(latest)], itertools.zip_longest(*streams)):
        canvas = np.full(shape, _BACKGROUND, dtype=np.uint8)
        for index, (frame, banner) in enumerate(zip(following, banners, strict=True)):
            if frame is not None:
                latest[index] = fit_frame(frame, cell)
            top, left = index // columns * tile_height, index % columns * tile_width
            tile = np.concatenate([banner, latest[index]])
            canvas[top : top + len(tile), left : left + cell[1]] = tile
        yield canvas


def _banner(caption: str, width: int) -> Array:
    size = max(13, width // 26)
    image = Image.new("RGB", (width, 2 * size), _BACKGROUND)
    font = ImageFont.load_default(size)
    while font.getlength(caption) > width - 12 and size > 8:
        size -= 1
        font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((width / 2, image.height / 2), caption, _INK, font, anchor="mm")
    return np.asarray(image)
