"""The keys under which trainers' configs name an activation, and say that observations were normalised."""

import re
from collections.abc import Iterator

import numpy as np

from rollscope.formats.checkpoints.bare.conventions import (
    TrainerSettings,
)
from rollscope.formats.checkpoints.bare.saved_values import Values
from rollscope.policies.layers import ACTIVATIONS
from rollscope.policies.reading import Reading

_ACTIVATION_KEY = re.compile(
    r"(^|/)((actor|policy|hidden|mlp|fcnet)_)?(activations?(_f(n|unc|unction))?|nonlinearity|act_fn)(/\d+)?$"
)
_NOT_THE_POLICY = re.compile(r"critic|value|(^|[/_])(q|vf|qf)[/_]|discriminator|reward|rnd|output")
_NORMALISES = re.compile(
    r"(^|/)(use_)?((norm|normali[sz]e)_?(obs|observations?|states?|inputs?)|"
    r"(obs|observation|state|input)_?(norm|normali[sz]e|normali[sz]ation|preprocessor)|empirical_normalization)$"
)


def settings_with(reading: Reading, values: Values, source: str) -> TrainerSettings:
    said = {bool(value) and value != "False" for key, value in _plain(values) if _NORMALISES.search(key)}
    return TrainerSettings(source=source, reading=reading, normalised=any(said) if said else None)


def _plain(values: Values) -> Iterator[tuple[str, object]]:
    return ((key.lower(), value) for key, value in values.items() if not isinstance(value, np.ndarray))


def named_activation(values: Values) -> str | None:
    """The one that the config names for the policy, if it names just one that is known."""
    named = {
        activation_name(value)
        for key, value in _plain(values)
        if _ACTIVATION_KEY.search(key)
        and not _NOT_THE_POLICY.search(key.replace("actor_critic", ""))
        and value
    }
    return named.pop() if len(named) == 1 else None


def activation_name(value: object) -> str | None:
    """From any of `relu`, `ReLU`, `nn.ReLU()` and `<class 'torch.nn.modules.activation.ReLU'>`."""
    word = re.sub(r"[^a-z]", "", str(value).lower().rpartition(".")[2])
    return {"swish": "silu", **{name.replace("_", ""): name for name in ACTIVATIONS}}.get(word)
