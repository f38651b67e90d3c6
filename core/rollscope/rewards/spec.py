"""Which reward to open, and how, in a form that can be sent to a worker."""

from dataclasses import dataclass
from typing import Literal

from rollscope.errors import UsageError
from rollscope.options import check_fields

Transform = Literal["raw", "sigmoid"]
Estimator = Literal["mean", "map"]


@dataclass(frozen=True, kw_only=True)
class RewardSpec:
    source: str
    """A file, an ensemble folder, or `module:function` in a module given with `--import`."""
    transform: Transform = "raw"
    dropout: bool = False
    """A published dropout net looks just like a T-REX one, so it has to be declared."""
    chain: str | None = None
    """An MCMC chain over this network's features, which makes the reward a posterior."""
    burn_in: int | None = None
    estimator: Estimator = "mean"
    """Which single reward stands for a posterior."""
    env: str | None = None
    """The game whose score is masked, where the file's name does not say."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.dropout and self.chain:
            raise UsageError("A reward is either a dropout net or has a chain. Give one of the two.")
