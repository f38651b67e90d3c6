"""What one frame of a hierarchy's film shows, whichever camera draws it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rollscope.envs.hierarchy.full_view import Poses
from rollscope.episode import Array, Episode

Colour = tuple[int, int, int]
FRAME_SIZE = 480
# From Okabe and Ito's palette, which survives the common kinds of colour blindness.
BODY: Colour = (0, 82, 140)
TRAIL: Colour = (86, 180, 233)
SUBGOAL: Colour = (213, 94, 0)
TARGET: Colour = (0, 158, 115)
FLOOR: Colour = (247, 248, 250)
WALL: Colour = (92, 107, 133)

_BAR, _INK = (24, 27, 36), (240, 242, 246)
_BAR_HEIGHT = 56


@dataclass(frozen=True, kw_only=True)
class Moment:
    pose: Poses
    trail: Array
    """[n, 2], up to and including the present position."""
    subgoal: Array | None = None
    decided_at: Array
    """[m, 2]: where the body stood at each of the high level's decisions so far."""
    status: str = ""

    @classmethod
    def of_pose(cls, pose: Array) -> "Moment":
        return cls(pose=Poses.split(pose), trail=pose[None, :2], decided_at=np.zeros((0, 2)))

    @classmethod
    def of_episode(cls, episode: Episode, step: int) -> "Moment":
        assert episode.poses is not None and episode.rewards is not None
        pose, trail = Poses.split(episode.poses[step]), episode.poses[: step + 1, :2]
        subgoals = episode.signals.get("subgoal")
        decisions = np.flatnonzero(episode.signals.get("decision", np.zeros(0))[: step + 1])
        status = f"step {step}    return {round(float(episode.rewards[:step].sum()))}"
        if step == episode.length:
            status += "    success" if episode.success else "    fell" if pose.fallen else "    failure"
        return cls(
            pose=pose,
            trail=trail,
            subgoal=None if subgoals is None else subgoals[min(step, episode.length - 1), :2],
            decided_at=trail[decisions],
            status=status,
        )


class StatusBar:
    """The step and the return so far, over a key to the colours."""

    def __init__(self) -> None:
        self._font = ImageFont.load_default(19)
        self._blank = Image.new("RGB", (FRAME_SIZE, _BAR_HEIGHT), _BAR)
        draw, small = ImageDraw.Draw(self._blank), ImageFont.load_default(15)
        key = (("trail", TRAIL, 6), ("subgoal", SUBGOAL, 6), ("decision", SUBGOAL, 3), ("target", TARGET, 6))
        for left, (label, colour, radius) in zip((70, 148, 250, 352), key, strict=True):
            draw.ellipse((left - radius, 42 - radius, left + radius, 42 + radius), colour)
            draw.text((left + 12, 42), label, _INK, small, anchor="lm")

    def under(self, picture: Array, status: str) -> Array:
        bar = self._blank.copy()
        ImageDraw.Draw(bar).text((FRAME_SIZE / 2, 17), status, _INK, self._font, anchor="mm")
        return np.concatenate([picture, np.asarray(bar)])
