"""What bare weights leave unsaid about how they are run."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.options import declared
from rollscope.policies import distributions
from rollscope.rollout_options import AUTOMATIC, Overrides, ReadingOptions

_PARTS = declared(ReadingOptions)
CHOICES = {one.name: one.choices for one in _PARTS} | {"scaler": ("scaled", "raw")}
_NUMBERS = [one.name for one in _PARTS if one.takes_numbers]
DISTRIBUTIONS = {
    "atoms": "outputs as C51 atoms, [actions, atoms]",
    "atoms_first": "outputs as C51 atoms, [atoms, actions]",
    "quantiles": "outputs as quantiles, [actions, quantiles]",
    "quantiles_first": "outputs as quantiles, [quantiles, actions]",
}
"""The `outputs` that are several numbers for each action."""
_WORDS = {
    **DISTRIBUTIONS,
    "logits": "outputs as logits",
    "values": "outputs as action values",
    "before": "norm before the activation",
    "after": "norm after the activation",
    "unit": "pixels / 255",
    "bytes": "pixels from 0 to 255",
    "raw": "without the saved scaler",
}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A part is None where the network has no such thing, or where it is still open.

    Raises:
        UsageError: for a value that the part does not take.
    """

    activation: str | None = None
    """Between the layers."""
    squash: str | None = None
    """What the last layer's output `y` passes through, for continuous actions."""
    action_scale: str | float | None = None
    """From there to the env, which clips: [-1, 1] stretched to its `bounds`; that after multiplying by the
    bound once already (`twice`); `unscaled`; the range `saved` with the weights; or a factor."""
    outputs: str | None = None
    """What the scores of discrete actions are. Logits and values give the same greedy actions."""
    norm_order: str | None = None
    """Whether a layer or batch normalisation comes before the activation or after it."""
    pixels: str | None = None
    scaler: str | None = None
    """Whether observations pass through the scaler that was saved with the weights."""
    obs_clip: float | None = None
    """Of scaled observations. 0 is no clipping."""
    obs_epsilon: float | None = None

    def __post_init__(self) -> None:
        for part, value in self.parts().items():
            is_number = isinstance(value, int | float) and part in _NUMBERS and 0 <= value < math.inf
            if not is_number and value not in CHOICES.get(part, ()):
                allowed = [*CHOICES.get(part, ()), *(["a number from 0 up"] if part in _NUMBERS else [])]
                raise UsageError(
                    f"There is no {part.replace('_', ' ')} '{value}'. Choose from: {', '.join(allowed)}."
                )

    @classmethod
    def asked(cls, overrides: Overrides) -> Self:
        """What the user has fixed: by a whole reading's name, and part by part."""
        named = cls() if overrides.reading in (None, AUTOMATIC) else cls.parse(str(overrides.reading))
        return named.updated(cls(**{one.name: getattr(overrides, one.name) for one in _PARTS}))

    @classmethod
    def parse(cls, name: str) -> Self:
        """The inverse of `name`.

        >>> Reading.parse("tanh,tanh,0.4,obs_clip=5").parts()
        {'activation': 'tanh', 'squash': 'tanh', 'action_scale': 0.4, 'obs_clip': 5.0}
        """
        known = [field.name for field in fields(cls)]
        parts: dict[str, Any] = {}
        for word in name.lower().replace(" ", "").split(","):
            part, _, text = word.rpartition("=")
            value = word_or_number(text)
            fitting = [one for one, words in CHOICES.items() if value in words and one not in parts]
            part = part.replace("-", "_") or next(iter(fitting), "action_scale" if value != text else "")
            if part not in known:
                raise UsageError(
                    f"'{word}' is no part of a reading. Write one like relu,tanh,bounds: the activation, "
                    "the squashing and the action scale."
                )
            parts[part] = value
        return cls(**parts)

    @property
    def name(self) -> str:
        """Such as `relu,tanh,bounds`."""
        words = []
        for part, value in self.parts().items():
            is_plain = isinstance(value, str) and (part != "squash" or self.activation is not None)
            words.append(value if is_plain else f"{part}={value}")
        return ",".join(words)

    def parts(self) -> dict[str, Any]:
        return {part: value for part, value in vars(self).items() if value is not None}

    def updated(self, other: "Reading") -> Self:
        return replace(self, **other.parts())

    def describe(self) -> str:
        """Such as `relu layers, action = bound × tanh(y)`, where `y` is the last layer's output."""
        formula = self._formula()
        words = [self.activation and f"{self.activation} layers", formula and f"action = {formula}"]
        words += [
            _WORDS.get(str(one)) for one in (self.outputs, self.norm_order, self.pixels, self.scaler) if one
        ]
        if self.scaler == "scaled":
            words.append(f"the saved scaler{f' clipped at {self.obs_clip:g}' if self.obs_clip else ''}")
        return ", ".join(filter(None, words)) or "they stand"

    def _formula(self) -> str | None:
        if self.action_scale is None:
            return None
        if self.squash in ("beta_mean", "beta_mode"):
            return f"the {self.squash[5:]} of Beta(softplus(y) + 1), scale {self.action_scale}"
        inner = "tanh(y)" if self.squash == "tanh" else "y"
        if not isinstance(self.action_scale, str):
            return f"{self.action_scale:g} × {inner}"
        return {
            "bounds": "bound × tanh(y)" if self.squash == "tanh" else "bound × clip(y)",
            "unscaled": "tanh(y)" if self.squash == "tanh" else "clip(y)",
            "twice": f"bound × clip(bound × {inner})",
            "saved": f"saved scale × {inner}",
        }[self.action_scale]


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """Turns an observation into (observation - centre) / width."""

    centre: Sequence[float]
    variance: Sequence[float]
    epsilon_in_root: bool = True
    """The width is sqrt(variance + epsilon), or else sqrt(variance) + epsilon."""

    def apply(self, observations: Array, reading: Reading) -> Array:
        variance, epsilon = np.asarray(self.variance), reading.obs_epsilon or 0.0
        width = np.sqrt(variance + epsilon) if self.epsilon_in_root else np.sqrt(variance) + epsilon
        scaled: Array = (observations - np.asarray(self.centre)) / width
        return scaled.clip(-reading.obs_clip, reading.obs_clip) if reading.obs_clip else scaled


@dataclass(frozen=True, kw_only=True)
class ActionRange:
    """Turns an output into output * scale + bias."""

    scale: Sequence[float]
    bias: Sequence[float]


def scaled_actions(actions: Array, reading: Reading, box: spaces.Box, saved: ActionRange | None) -> Array:
    """From squashed outputs [B, actions] to the env's units, before the env's own clipping."""
    scale = reading.action_scale
    if scale == "saved" and saved is not None:
        shifted: Array = actions * np.asarray(saved.scale) + np.asarray(saved.bias)
        return shifted
    if scale == "twice":
        actions = actions * box.high.reshape(-1)
    if scale in ("bounds", "twice"):
        return distributions.from_unit_box(actions.clip(-1, 1), box)
    return actions * scale if isinstance(scale, int | float) else actions


def word_or_number(text: str) -> str | float:
    with suppress(ValueError):
        return float(text)
    return text
