"""Gymnasium's Ant among walls. MuJoCo is loaded only to simulate it or to draw it in 3-D."""

from functools import cached_property
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree

import numpy as np

from rollscope.envs.hierarchy.protocol import Body, Stroke, rotate
from rollscope.episode import Array
from rollscope.errors import missing_extra

_WALL_HEIGHT = 2.0
_SUBSTEPS = 5
_STANDING_HEIGHT = 0.55
_HOP_HEIGHT = 0.65
_STANDING_JOINTS = np.array([0.0, 1.0, 0.0, -1.0, 0.0, -1.0, 0.0, 1.0])
_LEG_DIRECTIONS = np.radians([45, 135, 225, 315])
_SEGMENT = 0.2 * np.sqrt(2)


class Ant(Body):
    """Senses nothing that depends on where it is or which way it faces, so one gait serves every direction.

    It has fallen when its torso is upside down or outside the heights 0.2 to 1.0.
    """

    state_size = 26
    action_size = 8
    upright_bonus = 0.7
    simulator = "mujoco"

    def __init__(self, count: int, walls: Array) -> None:
        super().__init__(count, walls)
        self._qpos: Array = np.zeros((count, 15))
        self._qpos[:, 3] = 1
        self._qvel: Array = np.zeros((count, 14))

    @cached_property
    def _simulation(self) -> tuple[Any, Any, list[Any]]:
        mujoco = import_mujoco()
        model = mujoco.MjModel.from_xml_string(self.mjcf())
        return mujoco, model, [mujoco.MjData(model) for _ in self.positions]

    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        mujoco, model, copies = self._simulation
        data = copies[row]
        mujoco.mj_resetData(model, data)
        half_turn = rng.uniform(-np.pi, np.pi) / 2
        data.qpos[:7] = (*position, _STANDING_HEIGHT, np.cos(half_turn), 0, 0, np.sin(half_turn))
        data.qpos[7:] = _STANDING_JOINTS + rng.uniform(-0.1, 0.1, 8)
        data.qvel[:] = 0.1 * rng.standard_normal(14)
        self._qpos[row], self._qvel[row] = data.qpos, data.qvel
        self._locate()

    def step(self, actions: Array, active: Array) -> None:
        mujoco, model, copies = self._simulation
        for row in np.flatnonzero(active).tolist():
            data = copies[row]
            data.ctrl = actions[row]
            mujoco.mj_step(model, data, _SUBSTEPS)
            self._qpos[row], self._qvel[row] = data.qpos, data.qvel
        self._locate()

    def _locate(self) -> None:
        height, w, x, y, z = self._qpos[:, 2:7].T
        self.positions = self._qpos[:, :2].copy()
        self.headings = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        tilt = 2 * (x * x + y * y)  # One minus the cosine of the lean.
        self.wobble = tilt + 2 * np.maximum(height - _HOP_HEIGHT, 0)
        self.fallen = (height < 0.2) | (height > 1.0) | (tilt > 1)

    def observe(self) -> Array:
        height, w, x, y, z = self._qpos[:, 2:7].T
        up = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y))
        velocity = rotate(self._qvel[:, :3], np.cos(self.headings), -np.sin(self.headings))
        # Fixed scales bring each input near unit size, so no running statistics need saving.
        torso = [5 * (height - _STANDING_HEIGHT), 3 * up[0], 3 * up[1], up[2] - 1]
        joints = 2 * (self._qpos[:, 7:] - 0.87 * _STANDING_JOINTS)
        speeds = [0.7 * velocity, 0.5 * self._qvel[:, 3:6], 0.3 * self._qvel[:, 6:]]
        return np.column_stack([*torso, joints, *speeds])

    def postures(self) -> Array:
        """MuJoCo's `qpos` without x and y."""
        return self._qpos[:, 2:].copy()

    def outline(self, posture: Array) -> list[Stroke]:
        strokes: list[Stroke] = [(np.zeros((1, 2)), 0.62)]
        for direction, (hip, ankle) in zip(_LEG_DIRECTIONS, posture[5:].reshape(4, 2), strict=True):
            root = _SEGMENT * np.array([np.cos(direction), np.sin(direction)])
            along = _SEGMENT * np.array([np.cos(direction + hip), np.sin(direction + hip)])
            strokes.append((np.array([[0, 0], root, root + along * (1 + 2 * np.cos(ankle))]), 0.2))
        return strokes

    def mjcf(self) -> str:
        return ElementTree.tostring(_ant_model(self.walls), "unicode")


def _ant_model(walls: Array) -> ElementTree.Element:
    """Gymnasium's MJCF, with walls, a cheaper integrator and the colours of our films."""
    root = ElementTree.fromstring((files("gymnasium") / "envs/mujoco/assets/ant.xml").read_text("utf-8"))
    # RK4 evaluates the dynamics four times a substep, and this model is stable without it.
    next(root.iter("option")).set("integrator", "implicitfast")
    next(root.iter("geom")).set("rgba", "0 0.36 0.62 1")
    root.findall(".//texture[@name='texplane']")[0].attrib.update(rgb1="0.9 0.91 0.93", rgb2="0.83 0.85 0.88")
    root.findall(".//material[@name='MatPlane']")[0].attrib.update(
        texrepeat="0.5 0.5", texuniform="true", specular="0"
    )
    root.findall(".//geom[@name='floor']")[0].attrib.update(rgba="1 1 1 1", size="0 0 1")
    headlight = ElementTree.SubElement(ElementTree.SubElement(root, "visual"), "headlight")
    headlight.attrib.update(ambient="0.45 0.45 0.45", diffuse="0.3 0.3 0.3", specular="0 0 0")
    next(root.iter("light")).set("diffuse", "0.35 0.35 0.35")
    world = next(root.iter("worldbody"))
    for left, bottom, right, top in walls:
        wall = ElementTree.SubElement(world, "geom", type="box", conaffinity="1", rgba="0.36 0.42 0.52 1")
        wall.set("pos", f"{(left + right) / 2} {(bottom + top) / 2} {_WALL_HEIGHT / 2}")
        wall.set("size", f"{(right - left) / 2} {(top - bottom) / 2} {_WALL_HEIGHT / 2}")
    return root


def import_mujoco() -> Any:
    try:
        import mujoco
    except ModuleNotFoundError as error:
        raise missing_extra("The Ant", "mujoco") from error
    return mujoco
