"""Draws a football pitch from above, following the ball. The game's own renderer needs GL."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollscope.envs.teams.camera import draw_agent, draw_trail
from rollscope.envs.teams.canvas import Canvas
from rollscope.envs.teams.colours import INK, LANDMARK, agent_colour
from rollscope.envs.teams.physics import Box
from rollscope.episode import Array

_GRASS, _STRIPE, _CHALK = "#DCEFD9", "#D2E9CF", "#FFFFFF"
# The game's unit across the pitch is 83.6 m, and along it 54.4 m. Drawing uses the latter for both.
_ACROSS = 83.6 / 54.4
_TOUCHLINE, _GOALPOST = 0.42 * _ACROSS, 0.044 * _ACROSS
_REACH, _HALF_VIEW = 1.12, 0.66
_PLAYER, _BALL = 0.03, 0.011
_OUR_PLAYERS, _AGENTS = 4, 3


def pitch_pose(facts: Sequence[Mapping[str, Any]]) -> Array:
    """From each attacker's raw observation: x and y of every player and the ball, and then the player
    that each agent controls. The game hands an agent whichever player it thinks best."""
    first, controlled = facts[0], [own["active"] for own in facts]
    return np.concatenate([*first["left_team"], *first["right_team"], first["ball"][:2], controlled])


def draw_pitch(poses: Array) -> Array:
    """uint8 [height, width, 3] of the last of `poses` [t, p]. The earlier ones leave trails."""
    places = poses[:, :-_AGENTS].astype(float)
    *players, ball = (places[:, 0::2] - 1j * _ACROSS * places[:, 1::2]).T
    looks = [(_CHALK if player < _OUR_PLAYERS else LANDMARK, "") for player in range(len(players))]
    for agent, player in enumerate(poses[-1, -_AGENTS:].astype(int)):
        looks[player] = (agent_colour(agent), str(agent))
    middle = float(np.clip(ball[-1].real + 0.2, _HALF_VIEW - _REACH, _REACH - _HALF_VIEW))
    canvas = Canvas(Box(middle - _HALF_VIEW, -_HALF_VIEW, middle + _HALF_VIEW, _HALF_VIEW), _GRASS)
    _draw_markings(canvas)
    for trail, (colour, _) in zip(players, looks, strict=True):
        draw_trail(canvas, trail, colour)
    canvas.line(ball, INK, 1, 0.6)
    for trail, (colour, label) in zip(players, looks, strict=True):
        draw_agent(canvas, trail[-1], _PLAYER, colour, label)
    draw_agent(canvas, ball[-1], _BALL, INK, "")
    return canvas.picture()


def _draw_markings(canvas: Canvas) -> None:
    for left in np.arange(-1, 1, 0.2):
        canvas.block(Box(left, -_TOUCHLINE, left + 0.1, _TOUCHLINE), _STRIPE)
    for front, half_width in ((0, _TOUCHLINE), (0.7, 0.37), (0.9, 0.17)):
        corners = np.array([front, 1, 1, front, front]) + 1j * half_width * np.array([1, 1, -1, -1, 1])
        canvas.line(corners, _CHALK, 2)
        canvas.line(-corners, _CHALK, 2)
    canvas.ring(0j, 0.168, _CHALK)
    for left in (-1.045, 1):
        canvas.block(Box(left, -_GOALPOST, left + 0.045, _GOALPOST), INK, 0.35)
