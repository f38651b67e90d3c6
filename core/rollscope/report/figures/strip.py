"""A film strip: chosen frames of one episode, or a row of them for each of several."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from rollscope.errors import UsageError
from rollscope.media.video import frames_at
from rollscope.report.document import track_caption
from rollscope.report.figures.lettering import Lettering
from rollscope.report.options import FigureOptions
from rollscope.specs import Json

_NARROWEST_FRAME, _GAP, _MOST_FRAMES = 0.8, 0.03, 48


def strip_figure(tracks: Sequence[Json], options: FigureOptions, lettering: Lettering) -> Figure:
    """An episode that has ended by a step shows its last frame there, under its own step, and then none."""
    width, last = options.inches, max(track["steps"] for track in tracks)
    most = max(2, int(width / _NARROWEST_FRAME))
    steps = sorted(set(options.steps or np.linspace(0, last, min(most, 6)).round().astype(int).tolist()))
    if steps[-1] > last:
        raise UsageError(f"There is no step {steps[-1]:,}. Give steps from 0 to {last:,}.")
    if len(steps) > _MOST_FRAMES:
        raise UsageError(f"A strip shows up to {_MOST_FRAMES} steps, and {len(steps)} were given.")
    lines = -(-len(steps) // (most + 2))
    columns = -(-len(steps) // lines)
    across, label = (width - _GAP * (columns - 1)) / columns, lettering.height(["0"]) + 0.05
    figure = Figure()
    top, frames, texts = 0.0, [], []
    for track in tracks:
        caption = lettering.wrapped(track_caption(track), width - 0.05)
        texts.append((0.0, top + 0.01, caption, "left"))
        top += lettering.height([caption]) + 0.02
        own = sorted({min(step, track["steps"]) for step in steps})
        pictures = frames_at(track["film"]["file"], own)
        down = across * pictures[0].shape[0] / pictures[0].shape[1]
        for place, (step, picture) in enumerate(zip(own, pictures, strict=True)):
            left, upper = place % columns * (across + _GAP), top + place // columns * (down + label)
            frames.append((left, upper, down, picture))
            end = " (end)" * (step == track["steps"] < last)
            texts.append((left + across / 2, upper + down + 0.03, f"t = {step:,}{end}", "center"))
        top += -(-len(own) // columns) * (down + label) + 0.03
    figure.set_size_inches(width, top)
    for left, upper, down, picture in frames:
        panel = figure.add_axes((left / width, 1 - (upper + down) / top, across / width, down / top))
        panel.imshow(picture)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(linewidth=0.4, color="0.7")
    for x, y, text, side in texts:
        figure.text(x / width, 1 - y / top, text, ha=side, va="top")
    return figure
