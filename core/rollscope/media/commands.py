"""A panel beside an env's own frames, which shows what a high level has asked of its low level."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rollscope.episode import Array, Episode
from rollscope.media.video import fit_frame

_SMALLEST = 320
_MARGIN = 0.14
_PAPER, _INK, _FAINT = "#181B24", "#F0F2F6", "#3A4152"
_BODY, _SUBGOAL, _TARGET = "#2E86DE", "#D9532B", "#0FA37F"
Painter = Callable[[ImageDraw.ImageDraw, int], str]
"""Draws one step, and gives its caption."""


def has_commands(episode: Episode) -> bool:
    """Rollscope's own bodies draw their subgoals themselves."""
    return "decision" in episode.signals and bool(episode.signals.keys() & {"achieved", "skill"})


def with_commands(episode: Episode, frames: Iterable[Array] | None) -> Iterator[Array]:
    """T + 1 frames. Without the env's, the panel alone."""
    paint = None
    for step, frame in enumerate(repeat(None, episode.length + 1) if frames is None else frames):
        if paint is None:
            height, width = (_SMALLEST, 0) if frame is None else frame.shape[:2]
            side = max(height, _SMALLEST)
            canvas, font = (side, width * side // height), ImageFont.load_default(side // 20)
            paint = _skills(episode, side) if "skill" in episode.signals else _subgoals(episode, side)
        draw = ImageDraw.Draw(panel := Image.new("RGB", (side, side), _PAPER))
        caption = paint(draw, min(step, episode.length - 1))
        draw.text((side / 2, side * _MARGIN / 2), caption, _INK, font, anchor="mm")
        yield np.asarray(panel) if frame is None else np.hstack([fit_frame(frame, canvas), np.asarray(panel)])


def _subgoals(episode: Episode, side: int) -> Painter:
    """A map of the first two coordinates. A goal of one coordinate is drawn against time."""
    goals = {name: episode.signals.get(name) for name in ("target", "subgoal", "achieved")}
    rows = {name: path.reshape(len(path), -1) for name, path in goals.items() if path is not None}
    size, times = rows["subgoal"].shape[1], np.arange(episode.length)[:, None]
    paths = {
        name: path[:, :2] if size > 1 else np.hstack([times, path])
        for name, path in rows.items()
        if path.shape[1] == size
    }
    points = np.concatenate(list(paths.values()))
    spans, middle = np.ptp(points, axis=0).clip(1e-9), (points.min(axis=0) + points.max(axis=0)) / 2
    zoom = side * (1 - 2.4 * _MARGIN) / (spans.max() if size > 1 else spans) * np.array([1, -1])
    pixels = {
        name: [tuple(xy) for xy in ((path - middle) * zoom + side / 2).tolist()]
        for name, path in paths.items()
    }
    colours, font = (
        {"achieved": _BODY, "subgoal": _SUBGOAL, "target": _TARGET},
        ImageFont.load_default(side // 24),
    )

    def paint(draw: ImageDraw.ImageDraw, step: int) -> str:
        draw.line(pixels["achieved"][: step + 1], _BODY, 2)
        draw.line([pixels["achieved"][step], pixels["subgoal"][step]], _FAINT, 2)
        for place, (name, path) in enumerate(pixels.items()):
            (x, y), radius = path[step], side / (24, 36, 60)[place - len(pixels)]
            box = (x - radius, y - radius, x + radius, y + radius)
            draw.ellipse(box, _BODY if name == "achieved" else None, colours[name], 3)
            where = (side * (place + 1) / (len(pixels) + 1), side * (1 - _MARGIN / 2))
            draw.text(where, name, colours[name], font, anchor="mm")
        shown = ", ".join(f"{value:.2f}" for value in rows["subgoal"][step, :3])
        return f"subgoal ({shown}{', ...' if size > 3 else ''})"

    return paint


def _skills(episode: Episode, side: int) -> Painter:
    """A lane for each skill that is used, filled in as time passes."""
    skills, edge = episode.signals["skill"], side * _MARGIN
    used, starts = np.unique(skills).tolist(), np.flatnonzero(episode.signals["decision"]).tolist()
    pace, lane = (side - 1.5 * edge) / episode.length, min(side / 6, (side - 1.5 * edge) / len(used))
    font = ImageFont.load_default(max(6, min(side // 24, int(lane))))

    def paint(draw: ImageDraw.ImageDraw, step: int) -> str:
        for place, skill in enumerate(used):
            level = edge + (place + 0.5) * lane
            draw.line([(edge, level), (side - edge / 2, level)], _FAINT)
            draw.text((edge / 2, level), str(skill), _INK, font, anchor="mm")
        for start, end in zip(starts, [*starts[1:], episode.length], strict=True):
            if start <= step:
                top = edge + (used.index(skills[start]) + 0.15) * lane
                box = (edge + start * pace, top, edge + min(end, step + 1) * pace, top + 0.7 * lane)
                draw.rectangle(box, _SUBGOAL if step < end else _BODY)
        return f"skill {skills[step]}"

    return paint
