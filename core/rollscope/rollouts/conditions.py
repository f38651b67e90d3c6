"""What a return depends on besides the policy: the env, its arguments and the step cap."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rollscope.specs import RolloutSpec
from rollscope.stats.intervals import UNBOUNDED, Range, return_range

# The time limit shows in the step cap, and how an env is drawn changes no return.
_IGNORED_ARGUMENTS = ("max_episode_steps", "render_mode")


@dataclass(frozen=True)
class Conditions:
    """Returns can be compared only where these are equal."""

    env: str
    arguments: frozenset[str]
    """Each as `name=value`."""
    max_steps: int

    @classmethod
    def of(cls, spec: RolloutSpec) -> Self:
        arguments = (
            f"{name}={json.dumps(int(value) if _is_whole(value) else value, sort_keys=True)}"
            for name, value in spec.env.kwargs.items()
            if name not in _IGNORED_ARGUMENTS
        )
        return cls(spec.env.id, frozenset([*arguments, *map(str, spec.env.variations)]), spec.max_steps)

    def name_among(self, others: Sequence["Conditions"]) -> str:
        """The env's id, with whatever tells these conditions from others in the same env."""
        namesakes = [self, *(other for other in others if other.env == self.env)]
        details = sorted(self.arguments - frozenset.intersection(*(one.arguments for one in namesakes)))
        if len({one.max_steps for one in namesakes}) > 1:
            details.append(f"up to {self.max_steps:,} steps")
        return f"{self.env} ({', '.join(details)})" if details else self.env

    def mismatch(self, reference: "Conditions") -> str | None:
        """Why a policy that played under these cannot be checked against the reference, if it cannot."""
        if self.env != reference.env:
            flag = "--env"
        elif self.arguments != reference.arguments:
            flag = "--env-kwargs"
        elif self.max_steps != reference.max_steps:
            flag = "--max-steps"
        else:
            return None
        return (
            f"It plays {self.name_among([reference])}, but the reference plays "
            f"{reference.name_among([self])}. Give both the same ({flag})."
        )


def possible_returns(spec: RolloutSpec | None) -> Range:
    if spec is None:
        return UNBOUNDED
    # Pendulum's worst step follows from its `max_speed` and `max_torque`.
    limits = [name for name in spec.env.varied("attribute") if name.startswith("max_")]
    return return_range(
        spec.env.id, [*spec.env.kwargs, *spec.env.varied("argument"), *limits], spec.max_steps
    )


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()
