"""The frames of a team's film: a particle arena or a football pitch, and a bar of the returns so far."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from rollscope.envs.teams.canvas import ALARM, FLOOR, GRID, INK, LANDMARK, Canvas, agent_colour, font
from rollscope.envs.teams.particles import Particles
from rollscope.envs.teams.physics import ARENA, Box
from rollscope.envs.teams.protocol import AGENT_REWARDS
from rollscope.episode import Array, Episode

FRAMES_PER_SECOND = 10
_VIEW = Box(-1.07, -1.07, 1.07, 1.07)
_RECENT_STEPS = 15
_GRASS, _STRIPE, _CHALK = "#DCEFD9", "#D2E9CF", "#FFFFFF"
# The game's unit across the pitch is 83.6 m, and along it 54.4 m. Drawing uses the latter for both.
_ACROSS = 83.6 / 54.4
_TOUCHLINE, _GOALPOST = 0.42 * _ACROSS, 0.044 * _ACROSS
_REACH, _HALF_VIEW = 1.12, 0.66
_PLAYER, _BALL = 0.03, 0.011
_OUR_PLAYERS, _AGENTS = 4, 3
_BAR, _BAR_INK = "#181B24", "#F0F2F6"
_BAR_HEIGHT = 56
_MOST_LISTED = 6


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
        _draw_trail(canvas, trail, LANDMARK if colour == INK else colour)
    gaps = np.abs(pose.positions[:, None] - pose.positions) - worlds.radii[:, None] - worlds.radii
    touching = worlds.collide & ((gaps < 0).sum(axis=1) > 1)
    for index, (position, radius) in enumerate(zip(pose.positions, worlds.radii, strict=True)):
        if touching[index]:
            canvas.disc(position, radius + 0.04, ALARM, 0.45)
        _draw_agent(canvas, position, radius, colours[index], str(index) if index < worlds.size else "")
    return canvas.picture()


def _draw_trail(canvas: Canvas, points: Array, colour: str) -> None:
    canvas.line(points[: 1 - _RECENT_STEPS], colour, 2, 0.35)
    canvas.line(points[-_RECENT_STEPS:], colour, 3, 0.75)
    canvas.ring(points[0], 0.012, colour, 1.5)


def _draw_agent(canvas: Canvas, position: complex, radius: float, colour: str, label: str) -> None:
    canvas.disc(position, radius + 0.006, "#FFFFFF")
    canvas.disc(position, radius, colour)
    if radius >= 0.03:
        canvas.text(position, label, "#FFFFFF", 14)


def pitch_pose(facts: Sequence[Mapping[str, Any]]) -> Array:
    """From each attacker's raw observation: x and y of every player and the ball, and then the player
    that each agent controls. The game hands an agent whichever player it thinks best."""
    first, controlled = facts[0], [own["active"] for own in facts]
    return np.concatenate([*first["left_team"], *first["right_team"], first["ball"][:2], controlled])


def draw_pitch(poses: Array) -> Array:
    """As `draw_particles`, from above and following the ball. The game's own renderer needs GL."""
    places = poses[:, :-_AGENTS].astype(float)
    *players, ball = (places[:, 0::2] - 1j * _ACROSS * places[:, 1::2]).T
    looks = [(_CHALK if player < _OUR_PLAYERS else LANDMARK, "") for player in range(len(players))]
    for agent, player in enumerate(poses[-1, -_AGENTS:].astype(int)):
        looks[player] = (agent_colour(agent), str(agent))
    middle = float(np.clip(ball[-1].real + 0.2, _HALF_VIEW - _REACH, _REACH - _HALF_VIEW))
    canvas = Canvas(Box(middle - _HALF_VIEW, -_HALF_VIEW, middle + _HALF_VIEW, _HALF_VIEW), _GRASS)
    _draw_markings(canvas)
    for trail, (colour, _) in zip(players, looks, strict=True):
        _draw_trail(canvas, trail, colour)
    canvas.line(ball, INK, 1, 0.6)
    for trail, (colour, label) in zip(players, looks, strict=True):
        _draw_agent(canvas, trail[-1], _PLAYER, colour, label)
    _draw_agent(canvas, ball[-1], _BALL, INK, "")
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


def with_score_bar(picture: Array, agents: Sequence[str], episode: Episode, step: int) -> Array:
    returns = episode.signals[AGENT_REWARDS][:step].sum(axis=0)
    status = f"step {step}    return {returns.mean():z.1f}"
    if step == episode.length and episode.success is not None:
        status += "    success" if episode.success else "    failure"
    width = picture.shape[1]
    bar = Image.new("RGB", (width, _BAR_HEIGHT), _BAR)
    draw = ImageDraw.Draw(bar)
    draw.text((width / 2, 17), status, _BAR_INK, font(19), anchor="mm")
    listed = min(len(agents), _MOST_LISTED)
    for index in range(listed):
        label = f"{agents[index].replace('_', ' ')}: " if listed <= 3 else ""
        left = width * (index + 0.5) / listed - 4 * len(label) - 14
        draw.ellipse((left - 6, 36, left + 6, 48), agent_colour(index))
        draw.text((left + 12, 42), f"{label}{returns[index]:z.1f}", _BAR_INK, font(15), anchor="lm")
    return np.concatenate([picture, np.asarray(bar)])
