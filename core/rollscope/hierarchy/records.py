"""What is stored with a sweep's job: its plan as the request, and the scores as the result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from rollscope.envs.hierarchy.parts import BODIES
from rollscope.hierarchy.diagnosis import SubgoalField, Tracking
from rollscope.hierarchy.handover import Setting

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, repr=False)
class PlannedPair:
    """One low-level run under one high-level run. A flat policy is a `high` with no `low`."""

    low: str | None
    high: str
    low_seed: int | None
    high_seed: int | None
    body: str | None = None
    high_body: str | None = None
    """The body that the high level was trained on."""
    rollout: str | None = None
    """The id of its rollout, for `find_rollout`."""
    ideal: str | None = None
    """The id of the same high level's rollout over an ideal low level."""
    settings: Sequence[Setting] = ()
    notes: Sequence[str] = ()
    error: str | None = None

    @property
    def name(self) -> str:
        return self.high if self.low is None else f"{self.low} + {self.high}"

    @property
    def crosses_bodies(self) -> bool:
        return self.body != self.high_body

    @property
    def can_film(self) -> bool:
        """Whether its body's simulator is installed. The demo brings the Ant's scores, but not MuJoCo."""
        if self.body not in BODIES:
            return False
        package = BODIES[self.body].simulator
        return package is None or bool(find_spec(package))

    @property
    def has_3d_view(self) -> bool:
        return self.body in BODIES and BODIES[self.body].simulator == "mujoco"

    def film_name(self, seed: int, others: int = 0) -> str:
        """For a film of this pair and that many others, without a suffix."""
        names = [re.sub(r"[^\w.@]+", "-", name)[:80].strip("-.") for name in (self.low, self.high) if name]
        more = f"-and-{others}-more" if others else ""
        return f"{'__'.join(names)}{more}__seed{seed}"


@dataclass(frozen=True, kw_only=True)
class PlannedCell:
    low: str
    high: str
    task: str | None
    label: str | None
    error: str | None
    pairs: Sequence[PlannedPair]


@dataclass(frozen=True, kw_only=True)
class SweepRequest:
    format: int = FORMAT_VERSION
    arguments: Mapping[str, Any]
    """What was asked for, as keyword arguments of `compose` or `compare_transfer`."""
    cells: Sequence[PlannedCell]
    episodes: int
    seed: int
    rollouts: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One rollout's finished episodes, in seed order. Showing a sweep needs these, and reads no episode."""

    seeds: Sequence[int] = ()
    returns: Sequence[float] = ()
    successes: Sequence[bool] = ()
    error: str | None = None
    tracking: Tracking | None = None
    """Of a real low level."""
    field: SubgoalField | None = None
    """Of a high level over the ideal low level."""

    @property
    def success_rate(self) -> float | None:
        return fmean(self.successes) if self.successes else None

    @property
    def success_by_seed(self) -> dict[int, float]:
        return dict(zip(self.seeds, map(float, self.successes), strict=False))

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None
