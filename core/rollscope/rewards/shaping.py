"""What is done to a learned reward before an agent is paid it."""

import math
from dataclasses import dataclass
from typing import Literal

from rollscope.errors import UsageError
from rollscope.options import check_fields

Normalisation = Literal["scale", "standardise", "none"]


@dataclass(frozen=True, kw_only=True)
class Shaping:
    """Applied in this order, after the reward's own transform."""

    normalise: Normalisation = "scale"
    """`scale` divides by the running standard deviation; `standardise` subtracts the running mean
    first. Where episodes can end early, that shift changes whether it pays to stay alive."""
    clip: float | None = 10.0
    control_cost: float = 0.0
    """Times the squared size of a continuous action."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.clip is not None and not self.clip > 0:
            raise UsageError(f"Rewards must be clipped at a size above 0, not {self.clip}.")
        if not 0 <= self.control_cost < math.inf:
            raise UsageError(f"The control cost must be 0 or more, not {self.control_cost}.")
