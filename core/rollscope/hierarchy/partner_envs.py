"""The Gymnasium envs that have a frozen level inside them. Each falls back on a level from the demo."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from rollscope.envs.batch import SingleEnv
from rollscope.envs.hierarchy.full_view import make_full_batch
from rollscope.envs.hierarchy.low_view import LowSettings, make_low_batch
from rollscope.envs.hierarchy.partner_views import (
    DiscriminatorBatch,
    ExpertSettings,
    HighBatch,
    LowFinetuneBatch,
)
from rollscope.envs.hierarchy.parts import make_body, task_class
from rollscope.envs.hierarchy.protocol import NO_WALLS
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.files import DEMO_FOLDER, PathLike, short_path
from rollscope.formats.hierarchy_runs.actors import frozen_actor, high_view, low_view
from rollscope.formats.hierarchy_runs.level import Level, Role
from rollscope.hierarchy.families import choose_handover, find_families


def partner_level(
    path: PathLike | None, role: Role, body: str, task: str | None = None, seed: int = 0
) -> Level:
    """The level at `path`, or else the demo's first one for that body and task.

    Among several runs in a folder, it is the one for this body and task that has this seed.
    """
    if path is None:
        path = DEMO_FOLDER / "hierarchy" / role / ("-".join(filter(None, (body, task, role))) + "_s0")
        if not path.is_dir():
            raise UsageError(f"The demo has no {role} level for {task or body}. Give the folder of your own.")
    runs = [run for family in find_families([path], role) for run in family.runs]
    if len(runs) > 1:
        key, wanted = ("body", body) if role == "low" else ("task", task)
        fitting = [run for run in runs if wanted is None or getattr(run.level, key, wanted) == wanted]
        runs = [run for run in fitting if run.seed == seed] if len(fitting) > 1 else fitting
    if len(runs) != 1:
        raise MismatchError(
            f"{short_path(path)} has {len(runs)} {role} levels that fit and have seed {seed}, "
            "and one is needed. Give the run's own folder."
        )
    if runs[0].level is None:
        raise FormatError(str(runs[0].problem))
    return runs[0].level


def partner_low(path: PathLike | None, body: str, seed: int = 0) -> Level:
    """As `partner_level`, but a low level of another body is refused."""
    low = partner_level(path, "low", body, seed=seed)
    if low.body != body:
        raise MismatchError(f"{low.name} drives the {low.body}, not the {body}. Give another.")
    return low


class HighEnv(SingleEnv[HighBatch]):
    """`low` is the run folder of the frozen low level. Other keyword arguments go to the task."""

    def __init__(
        self,
        body: str,
        task: str,
        *,
        low: PathLike | None = None,
        k: int | None = None,
        delta_max: float | None = None,
        skill_penalty: float | None = None,
        render_mode: str | None = None,
        **task_options: Any,
    ) -> None:
        self._low = partner_low(low, body)
        self._task, self._task_options = task, task_options
        self._skill_penalty = task_class(task).skill_penalty if skill_penalty is None else skill_penalty
        self.handover, _ = choose_handover(body, self._low, None, k=k, delta_max=delta_max)
        super().__init__()

    def make_batch(self, count: int) -> HighBatch:
        full = make_full_batch(count, self._low.body, self._task, self._low.body_options, self._task_options)
        actor = frozen_actor(self._low, low_view(full.body))
        return HighBatch(full, actor, self.handover, self._skill_penalty)


class LowFinetuneEnv(SingleEnv[LowFinetuneBatch]):
    """`high` is the run folder of the frozen high level. Other keyword arguments are fields of
    `LowSettings`, or else go to the task.
    """

    def __init__(
        self,
        body: str,
        task: str,
        *,
        high: PathLike | None = None,
        finetune_time_limit: int = 50,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._high = partner_level(high, "high", "point", task)
        self._body, self._task, self._goal_limit = body, task, finetune_time_limit
        own, self._task_options = _split(options, LowSettings)
        self._settings = LowSettings(**own)
        super().__init__()

    def make_batch(self, count: int) -> LowFinetuneBatch:
        full = make_full_batch(count, self._body, self._task, {}, self._task_options)
        handover, _ = choose_handover(self._body, None, self._high)
        actor = frozen_actor(self._high, high_view(full, handover))
        return LowFinetuneBatch(full, actor, handover, self._settings, self._goal_limit)


class DiscriminatorEnv(SingleEnv[DiscriminatorBatch]):
    """`expert` is the run folder of a low level on a simpler body. Other keyword arguments are fields of
    `ExpertSettings` or `LowSettings`. Each step's info has `learner_motion` and `expert_motion`.
    """

    def __init__(
        self, body: str, *, expert: PathLike | None = None, render_mode: str | None = None, **options: Any
    ) -> None:
        self._expert = partner_level(expert, "low", "point")
        self._body = body
        own, rest = _split(options, ExpertSettings)
        self._options, self._settings = ExpertSettings(**own), LowSettings(**rest)
        super().__init__()

    def make_batch(self, count: int) -> DiscriminatorBatch:
        body = make_body(self._body, count, NO_WALLS, {})
        expert = make_low_batch(count, self._expert.body, self._settings)
        if expert.body.goal_size != body.goal_size:
            raise MismatchError(
                f"The goal spaces differ: {self._expert.name} has {expert.body.goal_size} coordinates and "
                f"the {self._body} has {body.goal_size}. Choose an expert with the same goal space."
            )
        actor = frozen_actor(self._expert, low_view(expert.body))
        return DiscriminatorBatch(body, self._settings, expert, actor, self._options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        info["learner_motion"] = self.batch.learner_motions[0]
        info["expert_motion"] = self.batch.expert_motions[0]
        return observation, reward, terminated, truncated, info


def _split(options: Mapping[str, Any], settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    names = {field.name for field in fields(settings)}
    own = {key: value for key, value in options.items() if key in names}
    return own, {key: value for key, value in options.items() if key not in names}
