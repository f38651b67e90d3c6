"""How a reward is fitted."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from rollscope.errors import UsageError
from rollscope.options import check_fields

Method = Literal["trex", "drex", "ensemble", "dropout", "brex"]
Ranking = Literal["return", "step"]
Pieces = Literal["snippets", "whole"]
Pretraining = Literal["trex", "ss", "trex+ss"]


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """A field left as None takes the default for the kind of observation, vectors or frames."""

    method: Method = "trex"
    seed: int = 0
    rank_by: Ranking = "return"
    """`step` prefers later checkpoints, and needs no true reward."""
    labels: str | None = None
    """A CSV of preferences, in place of `rank_by`."""
    worst_share: float = 1.0
    """Learn only from this share of the episodes, the worst, so that the rest test extrapolation."""
    pieces: Pieces | None = None
    """Whether the pairs are snippets or whole trajectories."""
    snippet_length: int | None = None
    """The longest snippet; the shortest is half as long."""
    updates: int | None = None
    pairs_per_update: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    label_noise: float = 0.0
    """The share of training pairs whose label is flipped."""
    width: int = 64
    """Hidden units of a net on vectors."""
    with_actions: bool = False
    """A net on vectors reads the action too."""
    members: int | None = None
    """Networks that are averaged: 5 for an ensemble, 3 for D-REX on vectors, otherwise 1."""
    noise_levels: tuple[float, ...] | None = None
    """D-REX: the chances of a random action."""
    episodes_per_level: int | None = None
    max_steps: int | None = None
    """D-REX: the cap on the clone's episodes."""
    clone_updates: int | None = None
    pretraining: Pretraining = "trex+ss"
    """Bayesian REX: the ranking loss, the self-supervised losses, or both."""
    chains: int = 32
    chain_steps: int = 20_000
    """Steps of each chain; the first half is burn-in."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.method == "drex" and self.labels is not None:
            raise UsageError("D-REX ranks episodes by their noise, and reads no labels. Use trex for those.")
        counts = (
            "updates",
            "pairs_per_update",
            "width",
            "members",
            "episodes_per_level",
            "max_steps",
            "clone_updates",
        )
        least = {**dict.fromkeys(counts, 1), "seed": 0, "snippet_length": 2, "chains": 2, "chain_steps": 100}
        for name, minimum in least.items():
            self._require(
                name, getattr(self, name) is None or getattr(self, name) >= minimum, f"at least {minimum}"
            )
        self._require("worst_share", 0 < self.worst_share <= 1, "above 0 and at most 1")
        self._require("label_noise", 0 <= self.label_noise < 0.5, "at least 0 and below 0.5")
        self._require(
            "learning_rate", self.learning_rate is None or 0 < self.learning_rate < math.inf, "above 0"
        )
        self._require(
            "weight_decay", self.weight_decay is None or 0 <= self.weight_decay < math.inf, "at least 0"
        )
        levels = self.noise_levels
        fine = levels is None or (len(set(levels)) > 1 and all(0 <= level <= 1 for level in levels))
        self._require("noise_levels", fine, "two or more different numbers from 0 to 1")
        if self.members is not None and self.method != "trex" and self.method != "drex":
            several = self.method == "ensemble"
            self._require(
                "members", (self.members > 1) == several, f"{'2 or more' if several else 1} for this method"
            )

    def completed(self, *, on_frames: bool) -> Self:
        defaults = {**(_FRAMES if on_frames else _VECTORS), "members": 5 if self.method == "ensemble" else 1}
        defaults |= _BY_METHOD.get((self.method, on_frames), {})
        return replace(
            self, **{name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UsageError(
                f"The option {name.replace('_', '-')} must be {rule}, not {getattr(self, name)!r}."
            )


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
_BY_METHOD: dict[tuple[str, bool], dict[str, Any]] = {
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
