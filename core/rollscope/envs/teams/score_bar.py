"""The strip under a team's picture: the step, the outcome, and each agent's return so far."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from rollscope.envs.teams.canvas import font
from rollscope.envs.teams.colours import agent_colour
from rollscope.envs.teams.protocol import AGENT_REWARDS
from rollscope.episode import Array, Episode

_BAR, _INK = "#181B24", "#F0F2F6"
_HEIGHT = 56
_MOST_LISTED = 6


def with_score_bar(picture: Array, agents: Sequence[str], episode: Episode, step: int) -> Array:
    returns = episode.signals[AGENT_REWARDS][:step].sum(axis=0)
    status = f"step {step}    return {returns.mean():z.1f}"
    if step == episode.length and episode.success is not None:
        status += "    success" if episode.success else "    failure"
    width = picture.shape[1]
    bar = Image.new("RGB", (width, _HEIGHT), _BAR)
    draw = ImageDraw.Draw(bar)
    draw.text((width / 2, 17), status, _INK, font(19), anchor="mm")
    listed = min(len(agents), _MOST_LISTED)
    for index in range(listed):
        label = f"{agents[index].replace('_', ' ')}: " if listed <= 3 else ""
        left = width * (index + 0.5) / listed - 4 * len(label) - 14
        draw.ellipse((left - 6, 36, left + 6, 48), agent_colour(index))
        draw.text((left + 12, 42), f"{label}{returns[index]:z.1f}", _INK, font(15), anchor="lm")
    return np.concatenate([picture, np.asarray(bar)])
