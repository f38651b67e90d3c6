"""A whole pickled `torch.nn.Module`: what its parts say as data, and the module itself where that is safe."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from rollscope import user_code
from rollscope.errors import UsageError, describe_error
from rollscope.formats.checkpoints.bare.config_keys import activation_name
from rollscope.formats.checkpoints.bare.policy_tensors import select_group
from rollscope.formats.restricted_pickle import Inert
from rollscope.formats.torch_files import module_parts, modules_in, read_pickled_object
from rollscope.policies.layers import NATURE_STRIDES, Network
from rollscope.policies.reading import Reading

_TORCH = "torch.nn.modules."
_PLAIN = {
    "Sequential", "ModuleList", "ModuleDict", "Linear", "Conv2d", "LayerNorm", "BatchNorm1d", "PReLU",
    "Identity", "Flatten", "Dropout", "Softmax", "LogSoftmax", "Softplus",
}  # fmt: skip
_DEFAULTS: Mapping[str, Any] = {
    "negative_slope": 0.01, "alpha": 1.0, "approximate": "none", "eps": 1e-5, "elementwise_affine": True,
    "affine": True, "track_running_stats": True, "padding": (0, 0), "dilation": (1, 1), "groups": 1,
}  # fmt: skip


def policy_module(path: Path) -> Inert | None:
    """None for a file of tensors alone."""
    return _policy_among(read_pickled_object(path, with_numbers=False)[0])


def missing_classes(module: Inert) -> list[str]:
    """Those that are neither torch's own nor in a module given with `--import`."""
    return [name for name in own_classes(module) if _imported(name) is None]


def own_classes(module: Inert) -> list[str]:
    return list(
        dict.fromkeys(one.name for one in module_parts(module).values() if not one.name.startswith(_TORCH))
    )


def module_reading(module: Inert, network: Network) -> Reading:
    """What its `Sequential`s show. Raises `ValueError` where its parts differ from what `network` runs."""
    parts = module_parts(module)
    for part in parts.values():
        if part.name.startswith(_TORCH) and not part.name.startswith(f"{_TORCH}loss"):
            if part.short_name not in _PLAIN and not activation_name(part.short_name):
                raise ValueError(f"it has a {part.short_name} layer")
            if odd := [key for key, usual in _DEFAULTS.items() if part.attributes.get(key, usual) != usual]:
                raise ValueError(f"its {part.short_name} has its own {odd[0]}")
    strides = [part.attributes.get("stride") for part in parts.values() if part.short_name == "Conv2d"]
    if any(stride != (NATURE_STRIDES[place % 3],) * 2 for place, stride in enumerate(strides)):
        raise ValueError("its strides are not the Nature CNN's")

    *hidden, last = (_followers(layer.weight.removesuffix("weight"), parts) for layer in network.to_actions)
    between = {name for names in hidden if names is not None for name in names or ["nothing"]} - {"PReLU"}
    activation = activation_name(min(between)) if len(between) == 1 else None
    if between and activation is None:
        raise ValueError(f"it has {' and '.join(sorted(between))} between its layers")
    ends = {
        "Tanh": Reading(squash="tanh"),
        **dict.fromkeys(("Softmax", "LogSoftmax"), Reading(outputs="logits")),
    }
    if last and not network.beta_layer and (len(last) > 1 or last[0] not in ends):
        raise ValueError(f"it ends in {last[-1]}")
    return Reading(activation=activation).updated(ends.get(last[0], Reading()) if last else Reading())


def build_module(path: Path) -> Any:
    """Of torch's layers and activations, and what `--import` trusts. Anything else in it stays inert."""
    import torch

    content, array_of = read_pickled_object(path)
    built: dict[int, Any] = {}

    def build(part: Any) -> Any:
        if isinstance(part, dict):
            return type(part)((key, build(value)) for key, value in part.items())
        if isinstance(part, list | tuple):
            return type(part)(map(build, part))
        if not isinstance(part, Inert):
            return part if (array := array_of(part)) is None else torch.from_numpy(array)
        if part.name in ("torch:device", "torch:Size") and part.arguments:
            return torch.device("cpu") if part.name == "torch:device" else torch.Size(part.arguments[0])
        found = _from_torch(part) or _imported(part.name)
        if found is None or part.arguments is None or not isinstance(found, type):
            return part if found is None else found
        if id(part) not in built:
            # As in unpickling, no constructor runs.
            made: Any = object.__new__(found)
            built[id(part)] = made
            getattr(made, "__setstate__", vars(made).update)(build(part.attributes))
        return built[id(part)]

    try:
        return build(_policy_among(content))
    except Exception as error:
        raise UsageError(
            f"The module in {path} cannot be rebuilt ({describe_error(error)[:300]}). Save its state_dict(), "
            "and give its class with --network."
        ) from error


def _policy_among(content: Any) -> Inert | None:
    modules = modules_in(content)
    return select_group({f"{route}/weight": module for route, module in modules.items()})[1].get("weight")


def _followers(prefix: str, parts: Mapping[str, Inert]) -> list[str] | None:
    """The activations after a layer in its `Sequential`. None where a `forward` may apply one of its own."""
    parent = "".join(prefix.rpartition(".")[0].rpartition(".")[:2])
    if prefix not in parts or not prefix or parts[parent].name != f"{_TORCH}container:Sequential":
        return None
    inside = [name for name in parts if name.startswith(parent)]
    later = [parts[name] for name in inside[inside.index(prefix) + 1 :]]
    own = list(
        takewhile(
            lambda one: one.name.startswith(_TORCH) and one.short_name not in ("Linear", "Conv2d"), later
        )
    )
    names = [one.short_name for one in own if one.name.startswith(f"{_TORCH}activation")]
    is_next_known = len(own) < len(later) and later[len(own)].name.startswith(_TORCH)
    return names if names or is_next_known else None


def _imported(name: str) -> Any:
    """A class that the training script defined is found by its name in any imported module."""
    module, _, own = name.partition(":")
    for place in user_code.imported_modules() if module == "__main__" else [module]:
        with suppress(UsageError):
            return user_code.resolve(f"{place}:{own}")
    return None


def _from_torch(part: Inert) -> type | Callable[..., Any] | None:
    from torch import nn

    if part.name.startswith(_TORCH):
        found = getattr(nn, part.short_name, None)
        return found if isinstance(found, type) and issubclass(found, nn.Module) else None
    # `torch.tanh` is pickled as a call of `getattr`.
    name = str(part.arguments[-1]) if part.name == "builtins:getattr" and part.arguments else part.short_name
    is_activation = part.name.startswith(("torch", "builtins:getattr")) and activation_name(name) == name
    return getattr(nn.functional, name) if is_activation else None
