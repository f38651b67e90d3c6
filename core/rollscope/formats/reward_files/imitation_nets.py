"""Reward nets of the imitation library, whole or as state dicts, read into one tree of plain data."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from rollscope.episode import Array
from rollscope.errors import FormatError, UsageError
from rollscope.formats.restricted_pickle import Inert
from rollscope.formats.torch_files import read_pickled_object, read_tensors, tensor_shapes

WHOLE, WEIGHTS = "imitation", "imitation-weights"
GAIL = "RewardNetFromDiscriminatorLogit"
INPUTS = ("state", "action", "next_state", "done")
"""In the order in which a net joins them."""
_ACTIVATIONS = {name.lower(): name for name in ("ReLU", "Tanh", "LeakyReLU", "ELU", "SiLU", "Identity")}
_PICKLED = re.compile(rb"imitation\.(rewards\.reward_nets|algorithms\.adversarial\.gail)\W")
_LAST_LAYER = re.compile(r"(_?base\.|members\.\d+\.)*mlp\.dense_final\.weight")
_MOST_MODULES = 2_000
_OWN_CLASS = re.compile(r"(imitation|torch\.nn\.modules)\.")


@dataclass(frozen=True)
class Module:
    kind: str
    """Its class. Any but imitation's and torch's has its module in front, so it passes for none of those."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Its attributes and tensors."""
    parts: Mapping[str, "Module"] = field(default_factory=dict)


def net_format(path: Path) -> str | None:
    """`WHOLE`, `WEIGHTS`, or None for any other file. Most are told by their first bytes alone."""
    with suppress(OSError, FormatError), path.open("rb") as file:
        opening = file.read(1024)
        if _PICKLED.search(opening):
            return WHOLE
        if re.search(rb"mlp\.(dense|normalize_input)", opening):
            last = (shape for name, shape in tensor_shapes(path).items() if _LAST_LAYER.fullmatch(name))
            return WEIGHTS if next(last, ())[:1] == (1,) else None
    return None


def read_whole(path: Path) -> Module:
    content, array_of = read_pickled_object(path)
    if not isinstance(content, Inert):
        raise ValueError("it holds more than the net")
    return _module(content, array_of, count())


def _module(pickled: Inert, array_of: Callable[[Any], Array | None], met: Iterator[int]) -> Module:
    if next(met) > _MOST_MODULES:
        raise ValueError("its modules are too many, or contain themselves")
    own = pickled.attributes
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or "forward" in own:
        raise ValueError(f"code was attached to its {pickled.short_name}")
    tensors = {name: array_of(one) for name, one in {**own["_parameters"], **own["_buffers"]}.items()}
    parts = {name: _module(one, array_of, met) for name, one in own["_modules"].items()}
    return Module(
        pickled.short_name if _OWN_CLASS.match(pickled.name) else pickled.name, own | tensors, parts
    )


def read_weights(path: Path, built_with: str | None) -> Module:
    """The net that a state dict came from, given the arguments that it does not record."""
    tensors = read_tensors(path)
    numbers = {"discount": "potential.", "alpha": "_base.members."}
    needed = [word for word, sign in numbers.items() if any(sign in name for name in tensors)]
    pairs = (
        word.partition("=") for word in (built_with or "").lower().replace("-state", "_state").split(",")
    )
    words = {word.strip(): value for word, _, value in pairs}
    activations, inputs = words.keys() & _ACTIVATIONS.keys(), words.keys() & set(INPUTS)
    try:
        given: dict[str, Any] = {word: float(words[word]) for word in needed}
        given["action_size"] = int(words.get("action", 0))
        (activation,) = activations
        if not inputs or words.keys() != {*activations, *inputs, *needed}:
            raise ValueError
        if "action" in words and given["action_size"] < 1:
            raise ValueError
    except (KeyError, ValueError):
        usual = {"discount": ",discount=0.99", "alpha": ",alpha=0"}
        raise UsageError(
            f"{path} is the state dict of an imitation reward net, which does not say how the net was built. "
            f"Give --built-with one activation ({', '.join(_ACTIVATIONS)}) and what it reads "
            "(state, action=N, next_state, done), where N is the number of discrete actions or the size "
            "of a continuous one. "
            f"The library's default is relu,state,action=N{''.join(map(usual.__getitem__, needed))}. "
            "Or save the whole net, with torch.save(net, path)."
        ) from None
    given |= {f"use_{name}": name in inputs for name in INPUTS}
    return _rebuilt(tensors, given, Module(_ACTIVATIONS[activation]))


def _rebuilt(tensors: Mapping[str, Array], given: Mapping[str, Any], activation: Module) -> Module:
    """Each class is known by the names of its parts."""
    groups: dict[str, dict[str, Array]] = {}
    for name, array in tensors.items():
        group, _, rest = name.partition(".")
        groups.setdefault(group, {})[rest] = array
    if "" in groups or not groups:
        raise ValueError("its tensors are not named as the library names them")
    if all(list(group) == [""] for group in groups.values()):
        is_norm = {"running_mean", "running_var", "count"} <= groups.keys()
        if not (is_norm or groups.keys() == {"weight", "bias"}):
            raise ValueError(f"it has a layer with {', '.join(groups)}")
        return Module("RunningNorm" if is_norm else "Linear", {"eps": 1e-5, **tensors})
    parts = {name: _rebuilt(group, given, activation) for name, group in groups.items()}
    if "dense_final" in parts:
        hidden = [f"dense{place}" for place in range(len(parts.keys() - {"normalize_input", "dense_final"}))]
        layers = {name: parts[name] for name in parts.keys() & {"normalize_input"}}
        for name in hidden:
            layers |= {name: parts[name], f"after {name}": activation}
        return Module("Sequential", parts={**layers, "dense_final": parts["dense_final"]})
    kinds = {
        "mlp": "BasicRewardNet",
        "_base normalize_output_layer": "NormalizedRewardNet",
        "_base potential": "ShapedRewardNet",
        "_potential_net": "BasicPotentialMLP",
        "members": "RewardEnsemble",
        "_base": "AddSTDRewardWrapper",
        "base": GAIL,
    }
    names = " ".join(sorted(parts))
    values = {**given, "discount_factor": given.get("discount"), "default_alpha": given.get("alpha")}
    return Module(kinds.get(names, f"module of {names}"), values, parts)
