"""The Full view as a Gymnasium env that can be posed and filmed, with its two cameras."""

import importlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from rollscope.envs.batch import PosableEnv
from rollscope.envs.hierarchy.ant import import_mujoco
from rollscope.envs.hierarchy.full_view import FullBatch, Poses, make_full_batch
from rollscope.envs.hierarchy.parts import make_task
from rollscope.envs.hierarchy.planar import Glider
from rollscope.envs.hierarchy.protocol import Body, Task, rotate
from rollscope.envs.packages import select_gl_backend
from rollscope.envs.teams.canvas import font
from rollscope.episode import Array, Episode
from rollscope.errors import UsageError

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
# Pillow does not anti-alias shapes, so they are drawn larger and scaled down.
_OVERSAMPLE = 2
_SIDE = FRAME_SIZE * _OVERSAMPLE
_GRID, _TARGET_FILL, _FALLEN = (228, 231, 237), (196, 233, 221), (130, 130, 130)
_GRID_SPACING = 4.0
_MAX_GEOMS = 2000
_TRAIL_SEGMENTS = 150
_MAX_DECISIONS = 500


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


def with_status_bar(picture: Array, status: str) -> Array:
    """The step and the return so far, over a key to the colours."""
    bar = _colour_key().copy()
    ImageDraw.Draw(bar).text((FRAME_SIZE / 2, 17), status, _INK, font(19), anchor="mm")
    return np.concatenate([picture, np.asarray(bar)])


@cache
def _colour_key() -> Image.Image:
    draw = ImageDraw.Draw(bar := Image.new("RGB", (FRAME_SIZE, _BAR_HEIGHT), _BAR))
    key = (("trail", TRAIL, 6), ("subgoal", SUBGOAL, 6), ("decision", SUBGOAL, 3), ("target", TARGET, 6))
    for left, (label, colour, radius) in zip((70, 148, 250, 352), key, strict=True):
        draw.ellipse((left - radius, 42 - radius, left + radius, 42 + radius), colour)
        draw.text((left + 12, 42), label, _INK, font(15), anchor="lm")
    return bar


class TopCamera:
    """Draws from above, with Pillow alone."""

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


class MujocoCamera:
    """Draws in 3-D, following the body. Make, use and close it on one thread."""

    def __init__(self, body: Body, task: Task) -> None:
        if (mjcf := body.mjcf()) is None:
            raise UsageError(
                f"{type(body).__name__} has no MuJoCo model to draw in 3-D. Film it from the top."
            )
        self._mujoco = mujoco = import_mujoco()
        self._task = task
        self._model = mujoco.MjModel.from_xml_string(mjcf)
        # Shadows and reflections make a software renderer several times slower.
        self._model.vis.quality.shadowsize = 0
        self._model.mat_reflectance[:] = 0
        self._model.vis.global_.offwidth = self._model.vis.global_.offheight = FRAME_SIZE
        self._data = mujoco.MjData(self._model)
        self._gl = _gl_context()
        self._gl.make_current()
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(self._model, _MAX_GEOMS)
        self._camera = mujoco.MjvCamera()
        self._camera.distance, self._camera.elevation, self._camera.azimuth = 16, -62, 90

    def draw(self, moment: Moment) -> Array:
        mujoco, pose = self._mujoco, moment.pose
        self._data.qpos[:] = np.concatenate([pose.positions, pose.postures])
        mujoco.mj_forward(self._model, self._data)
        # Looking at the recent average keeps the gait from shaking the picture.
        self._camera.lookat[:] = (*moment.trail[-10:].mean(axis=0), 0)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, self._data, mujoco.MjvOption(), None, self._camera, everything, self._scene
        )
        self._add_marks(moment)
        self._gl.make_current()
        viewport = mujoco.MjrRect(0, 0, FRAME_SIZE, FRAME_SIZE)
        pixels = np.empty((FRAME_SIZE, FRAME_SIZE, 3), "u1")
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return pixels[::-1]

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def _add_marks(self, moment: Moment) -> None:
        shapes, radius = self._mujoco.mjtGeom, self._task.target_radius
        if self._task.square_target:
            self._add(shapes.mjGEOM_BOX, (radius, radius, 0.01), moment.pose.targets, 0, TARGET)
        else:
            self._add(shapes.mjGEOM_SPHERE, (radius,) * 3, moment.pose.targets, 0, TARGET)
        stride = len(moment.trail) // _TRAIL_SEGMENTS + 3
        for start, end in pairwise(np.vstack([moment.trail[::stride], moment.trail[-1]])):
            segment = self._add(shapes.mjGEOM_BOX, (0, 0, 0), start, 0, TRAIL)
            self._mujoco.mjv_connector(segment, shapes.mjGEOM_LINE, 4, (*start, 0.03), (*end, 0.03))
        for position in moment.decided_at[-_MAX_DECISIONS:]:
            self._add(shapes.mjGEOM_BOX, (0.08, 0.08, 0.05), position, 0, SUBGOAL)
        if moment.subgoal is not None:
            self._add(shapes.mjGEOM_SPHERE, (0.25,) * 3, moment.subgoal, 0.25, SUBGOAL)

    def _add(
        self, shape: Any, size: tuple[float, ...], position: Array, height: float, colour: Colour
    ) -> Any:
        geom = self._scene.geoms[self._scene.ngeom]
        self._scene.ngeom += 1
        rgba = np.array([*colour, 255], dtype=np.float32) / 255
        self._mujoco.mjv_initGeom(
            geom, shape, np.array(size, float), np.append(position, height), np.eye(3).ravel(), rgba
        )
        geom.emission = 0.3
        return geom


def _gl_context() -> Any:
    """MuJoCo picks its own back end on import, which may have been before one was found to work."""
    select_gl_backend()
    backend = os.environ["MUJOCO_GL"] if sys.platform == "linux" else "gl_context"
    return importlib.import_module(f"mujoco.{backend}").GLContext(FRAME_SIZE, FRAME_SIZE)


_CAMERAS = {"top": TopCamera, "3d": MujocoCamera}


class FullEnv(PosableEnv[FullBatch]):
    """With `ideal`, a `Glider` stands in for the body. Other keyword arguments go to the task."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012  Gymnasium's declaration.

    def __init__(
        self,
        body: str,
        task: str,
        *,
        body_options: Mapping[str, Any] | None = None,
        ideal: bool = False,
        render_mode: str | None = None,
        camera: str = "top",
        **task_options: Any,
    ) -> None:
        if camera not in _CAMERAS:
            raise UsageError(f"There is no camera '{camera}'. Choose top or 3d.")
        self._body, self._body_options, self._ideal = body, body_options or {}, ideal
        self._task, self._task_options = task, task_options
        self._camera_kind = camera
        super().__init__()
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": round(1 / self.batch.body.dt)}

    def make_batch(self, count: int) -> FullBatch:
        if self._ideal:
            task = make_task(self._task, count, self._task_options)
            return FullBatch(count, Glider(count, task.walls), task)
        return make_full_batch(count, self._body, self._task, self._body_options, self._task_options)

    def render(self) -> Any:
        return self._draw(Moment.of_pose(self.get_pose())) if self.render_mode else None

    def draw_episode(self, episode: Episode, step: int) -> Array:
        return self._draw(Moment.of_episode(episode, step))

    def _draw(self, moment: Moment) -> Array:
        return with_status_bar(self._camera.draw(moment), moment.status)

    @cached_property
    def _camera(self) -> Any:
        return _CAMERAS[self._camera_kind](self.batch.body, self.batch.task)

    def close(self) -> None:
        if (camera := self.__dict__.pop("_camera", None)) is not None:
            camera.close()
