"""How a reward is opened, fitted, audited and paid to an agent."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from rollscope.errors import UsageError
from rollscope.options import REQUIRED, Options, option

Transform = Literal["raw", "sigmoid"]
Estimator = Literal["mean", "map"]
Normalisation = Literal["scale", "standardise", "none"]
Method = Literal["trex", "drex", "ensemble", "dropout", "brex"]
Ranking = Literal["return", "step"]
Truth = Literal["score", "clipped"]
"""The env's own reward, or its sign, which is what Atari agents are trained on."""
Colouring = Literal["group", "policy", "step", "noise"]
CountKind = Literal["learned", "bias", "onehot", "onehot-terminal", "onehot-padded"]
_BY_METHOD = "the method's own"


@dataclass(frozen=True, kw_only=True)
class RewardOptions(Options):
    """How a reward's files are opened."""

    transform: Transform = option(
        "raw", "sigmoid squashes each step's reward, which makes returns grow with length"
    )
    dropout: bool = option(
        False,
        "a published net is a dropout net; its file cannot say",
        label="It is a dropout net",
        switch=True,
    )
    chain: str | None = option(
        None, "an MCMC chain over the net's features, which makes the reward a posterior", metavar="FILE"
    )
    burn_in: int | None = option(
        None, "rows of the chain to discard", usual="5000", label="Burn-in", step=500
    )
    estimator: Estimator = option("mean", "the single reward that stands for a posterior")
    env: str | None = option(None, "the Atari game whose score is masked, where the file's name does not say")
    built_with: str | None = option(
        None,
        "what the state dict of an imitation net does not record, as in relu,state,action=2",
        metavar="WORDS",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropout and self.chain:
            raise UsageError("A reward is either a dropout net or has a chain. Give one of the two.")

    @property
    def needs_single_network(self) -> bool:
        return bool(self.dropout or self.chain or self.estimator == "map")


@dataclass(frozen=True, kw_only=True)
class RewardSpec(RewardOptions):
    """Which reward to open, and how, in a form that can be sent to a worker."""

    source: str = option(REQUIRED, "a file, an ensemble folder, or module:function")


@dataclass(frozen=True, kw_only=True)
class ChainOptions(Options):
    burn_in: int | None = option(None, "rows of a chain file to discard", usual="5000")
    thin: int | None = option(None, "keep one in so many of the other rows", low=1, usual="20")


@dataclass(frozen=True, kw_only=True)
class BoundOptions(Options):
    alpha: float = option(
        0.05, "the share of the bad tail: 0.05 for a 95% bound", high=1, exclusive=(0, 1), metavar="A"
    )
    pooled: bool = option(
        False,
        "pool every episode's return under every reward, as the published ensemble and dropout scripts do",
        label="Mix in episode noise",
        switch=True,
    )
    relative: bool = option(
        False,
        "measure returns from the weakest policy, as an ensemble's always are; rankings leave an offset free",
        label="Measure from the weakest policy",
        switch=True,
    )


@dataclass(frozen=True, kw_only=True)
class Shaping(Options):
    """What is done to a learned reward, in this order, before an agent is paid it."""

    normalise: Normalisation = option(
        "scale",
        "scale divides by the running standard deviation; standardise subtracts the running mean first, "
        "which changes whether it pays to stay alive where episodes can end early",
    )
    clip: float | None = option(10.0, "clip the reward to ± this", exclusive=(0,))
    control_cost: float = option(0.0, "subtract this times the squared size of a continuous action")


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """`completed` fills in the defaults that depend on the method, and on vectors or frames."""

    method: Method = option("trex", "how the reward is learned")
    seed: int = option(0, "of the weights, the pairs and the chains", step=1)
    rank_by: Ranking = option("return", "step prefers later checkpoints, and needs no true reward")
    labels: str | None = option(
        None, "preferences with columns A, B and label, in place of a ranking", metavar="CSV"
    )
    worst_share: float = option(
        1.0,
        "learn only from this share of the episodes, the worst, so that the rest test extrapolation",
        high=1,
        exclusive=(0,),
    )
    pieces: Literal["snippets", "whole"] | None = option(
        None, "whether a pair compares snippets or whole episodes", label="Compare", usual=_BY_METHOD
    )
    snippet_length: int | None = option(
        None, "the longest snippet; the shortest is half as long", low=2, usual=_BY_METHOD
    )
    updates: int | None = option(None, "gradient steps for each network", low=1, step=100, usual=_BY_METHOD)
    pairs_per_update: int | None = option(None, "the size of a batch", low=1, usual=_BY_METHOD)
    learning_rate: float | None = option(None, "AdamW's step size", exclusive=(0,), usual=_BY_METHOD)
    weight_decay: float | None = option(None, "AdamW's weight decay", usual=_BY_METHOD)
    label_noise: float = option(0.0, "the share of training labels to flip", high=0.5, exclusive=(0.5,))
    width: int = option(64, "hidden units of a net on vectors", low=1)
    with_actions: bool = option(
        False, "a net on vectors reads the action too", label="Read the action too", switch=True
    )
    members: int | None = option(
        None, "networks to average", low=1, usual="5 for an ensemble, 3 for D-REX on vectors, otherwise 1"
    )
    noise_levels: tuple[float, ...] | None = option(
        None, "D-REX: the chances of a random action", high=1, metavar="E", usual=_BY_METHOD
    )
    episodes_per_level: int | None = option(None, "D-REX: episodes at each of those", low=1, usual=_BY_METHOD)
    max_steps: int | None = option(None, "D-REX: the cap on the clone's episodes", low=1)
    clone_updates: int | None = option(None, "D-REX: gradient steps for the clone", low=1, usual=_BY_METHOD)
    pretraining: Literal["trex", "ss", "trex+ss"] = option(
        "trex+ss", "Bayesian REX: the ranking loss, the self-supervised losses, or both"
    )
    chains: int = option(32, "Bayesian REX: Metropolis chains to run", low=2)
    chain_steps: int = option(20_000, "Bayesian REX: steps of each chain; the first half is burn-in", low=100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "drex" and self.labels is not None:
            raise UsageError("D-REX ranks episodes by their noise, and reads no labels. Use trex for those.")
        if self.noise_levels is not None and len(set(self.noise_levels)) < 2:
            raise UsageError(f"noise_levels is {self.noise_levels}. Give two or more different numbers.")
        if self.method == "ensemble" and self.members == 1:
            raise UsageError("members is 1. Give 2 or more for an ensemble.")
        if self.method in ("dropout", "brex") and self.members not in (None, 1):
            raise UsageError(f"members is {self.members}. Give 1 for {self.method}, which is a single net.")

    def completed(self, *, on_frames: bool) -> Self:
        defaults = {**(_FRAMES if on_frames else _VECTORS), "members": 5 if self.method == "ensemble" else 1}
        defaults |= _EXCEPTIONS.get((self.method, on_frames), {})
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, **missing)


_VECTORS: dict[str, Any] = {
    "pieces": "whole",
    "snippet_length": 50,
    "updates": 600,
    "pairs_per_update": 32,
    "learning_rate": 1e-3,
    "weight_decay": 0.01,
    "noise_levels": tuple(level / 20 for level in range(20)),
    "episodes_per_level": 5,
    "clone_updates": 2000,
}
_FRAMES: dict[str, Any] = {
    "pieces": "snippets",
    "snippet_length": 100,
    "updates": 30_000,
    "pairs_per_update": 1,
    "learning_rate": 5e-5,
    "weight_decay": 0.0,
    "noise_levels": (0.01, 0.25, 0.5, 0.75, 1.0),
    "episodes_per_level": 20,
    "clone_updates": 20_000,
}
_EXCEPTIONS: dict[tuple[str, bool], dict[str, Any]] = {
    # Noise levels are easy to tell apart by signs that say nothing of the task, so a brief fit on short
    # snippets extrapolates better than a thorough one.
    ("drex", False): {
        "pieces": "snippets",
        "snippet_length": 20,
        "pairs_per_update": 64,
        "updates": 150,
        "members": 3,
        "weight_decay": 3.0,
    },
    ("drex", True): {"snippet_length": 200, "learning_rate": 1e-5},
    ("brex", False): {"pieces": "snippets"},
    ("brex", True): {"learning_rate": 1e-4, "weight_decay": 1e-3},
}
