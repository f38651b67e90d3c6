"""Which value of `k` and of the subgoal range applies to a pair, and where each came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollscope.envs.hierarchy.low_view import DELTA_MAX, EPSILON_LOW
from rollscope.envs.hierarchy.partner_views import Handover
from rollscope.envs.hierarchy.parts import body_class
from rollscope.formats.hierarchy_runs.level import Level


@dataclass(frozen=True, kw_only=True)
class Setting:
    name: str
    value: Any
    source: str


def choose_handover(
    body: str, low: Level | None, high: Level | None, *, k: int | None = None, delta_max: float | None = None
) -> tuple[Handover, list[Setting]]:
    """`k` is the caller's, else the low level's, else the high's. The range is the high's, else the low's."""
    settings = [
        _first(
            "k",
            {
                "your choice": k,
                **_from(low, "k"),
                **_from(high, "k"),
                "the body's default": body_class(body).k,
            },
        ),
        _first(
            "delta_max",
            {
                "your choice": delta_max,
                **_from(high, "delta_max"),
                **_from(low, "delta_max"),
                "the default": DELTA_MAX,
            },
        ),
        _first(
            "epsilon_low",
            {**_from(high, "epsilon_low"), **_from(low, "epsilon_low"), "the default": EPSILON_LOW},
        ),
    ]
    values = {setting.name: setting.value for setting in settings}
    return Handover(**values, absolute_skill=high is not None and high.absolute_skill), settings


def _from(level: Level | None, field: str) -> dict[str, Any]:
    return {} if level is None else {f"the {level.role} level": getattr(level, field)}


def _first(name: str, candidates: Mapping[str, Any]) -> Setting:
    return next(
        Setting(name=name, value=value, source=source)
        for source, value in candidates.items()
        if value is not None
    )
