"""The plan of a stress test, which its job keeps: what was asked, and which rollout is which cell."""

from dataclasses import dataclass

from rollscope.robustness.options import Asked, StressOptions, Value, value_text
from rollscope.specs import EnvSpec


@dataclass(frozen=True, kw_only=True)
class Axis:
    """One name that was varied."""

    name: str
    values: tuple[Value, ...]
    nominal: Value | None
    """What the env has when nothing is varied. None where no value stands for that."""
    meaning: str
    """With its unit."""

    @property
    def description(self) -> str:
        usual = "" if self.nominal in (None, 0) else f", usually {value_text(self.nominal)}"
        return f"{self.name} is {self.meaning}{usual}."

    @property
    def is_ordered(self) -> bool:
        """Whether its values lie nearer to the nominal one or further. A sensor's number does not."""
        return all(type(one) in (int, float) for one in (self.nominal, *self.values))


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One cell, for any policy in this env."""

    vary: dict[str, Value]
    env: EnvSpec
    simulator: str | None
    """The fast one that gives this env's episodes."""


@dataclass(frozen=True, kw_only=True)
class EnvPlan:
    axes: tuple[Axis, ...]
    alone: tuple[Setting, ...]
    """Each value of each axis, with nothing else varied."""
    grid: tuple[Setting, ...]
    unproven: tuple[str, ...]
    """The names that changed nothing under random actions. A policy may yet get to where they matter."""
    names: tuple[str, ...]
    """All that can be varied."""
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PlannedCell:
    vary: dict[str, Value]
    rollout: str


@dataclass(frozen=True, kw_only=True)
class PolicyPlan:
    nominal: str
    """The id of the plain rollout."""
    random: str | None = None
    """And that of random actions, in the same env and from the same seeds."""
    axes: tuple[Axis, ...] = ()
    alone: tuple[PlannedCell, ...] = ()
    grid: tuple[PlannedCell, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class StressRequest:
    asked: Asked
    options: StressOptions
    plans: tuple[PolicyPlan, ...]
