"""Draws a moment in 3-D, following a body that has a MuJoCo model."""

import importlib
import os
import sys
from itertools import pairwise
from typing import Any

import numpy as np

from rollscope.envs.headless import select_gl_backend
from rollscope.envs.hierarchy.ant import import_mujoco
from rollscope.envs.hierarchy.body import Body
from rollscope.envs.hierarchy.moment import FRAME_SIZE, SUBGOAL, TARGET, TRAIL, Colour, Moment
from rollscope.envs.hierarchy.task import Task
from rollscope.episode import Array
from rollscope.errors import UsageError

_MAX_GEOMS = 2000
_TRAIL_SEGMENTS = 150
_MAX_DECISIONS = 500


class MujocoCamera:
    """Make, use and close it on one thread."""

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
        viewport, pixels = (
            mujoco.MjrRect(0, 0, FRAME_SIZE, FRAME_SIZE),
            np.empty((FRAME_SIZE, FRAME_SIZE, 3), "u1"),
        )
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
