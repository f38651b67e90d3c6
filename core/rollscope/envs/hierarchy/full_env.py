"""The Full view as a Gymnasium env that can be posed and filmed."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from rollscope.envs.batch import SingleEnv
from rollscope.envs.hierarchy.cameras import Moment, MujocoCamera, StatusBar, TopCamera
from rollscope.envs.hierarchy.full_view import FullBatch, make_full_batch
from rollscope.envs.hierarchy.parts import make_task
from rollscope.envs.hierarchy.planar import Glider
from rollscope.episode import Array, Episode
from rollscope.errors import UsageError

_CAMERAS = {"top": TopCamera, "3d": MujocoCamera}


class FullEnv(SingleEnv[FullBatch]):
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
        self._shown: Array | None = None
        super().__init__()
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": round(1 / self.batch.body.dt)}

    def make_batch(self, count: int) -> FullBatch:
        if self._ideal:
            task = make_task(self._task, count, self._task_options)
            return FullBatch(count, Glider(count, task.walls), task)
        return make_full_batch(count, self._body, self._task, self._body_options, self._task_options)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._shown = None
        return super().reset(seed=seed, options=options)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._shown = None
        return super().step(action)

    def get_pose(self) -> Array:
        pose: Array = self.batch.get_poses()[0] if self._shown is None else self._shown
        return pose

    def set_pose(self, pose: Array) -> None:
        """Changes what is drawn until the next step, and not the simulation."""
        self._shown = pose

    def render(self) -> Any:
        return self._draw(Moment.of_pose(self.get_pose())) if self.render_mode else None

    def draw_episode(self, episode: Episode, step: int) -> Array:
        return self._draw(Moment.of_episode(episode, step))

    def _draw(self, moment: Moment) -> Array:
        return self._status_bar.under(self._camera.draw(moment), moment.status)

    @cached_property
    def _camera(self) -> Any:
        return _CAMERAS[self._camera_kind](self.batch.body, self.batch.task)

    @cached_property
    def _status_bar(self) -> StatusBar:
        return StatusBar()

    def close(self) -> None:
        if (camera := self.__dict__.pop("_camera", None)) is not None:
            camera.close()
