"""Rebuilds a Stable-Baselines3 policy network from plain arguments and weights of any version."""

import importlib
import inspect
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from rollscope import user_code
from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError, RollscopeError, describe_error
from rollscope.policies.sb3_classes import is_known_class

Weights = dict[str, Array]
_TRAINING_ONLY = re.compile(r"\w+_target\.")
_NOISE_FEATURES = "sde_features_extractor"


def rebuild_network(
    policy_class: str,
    arguments: Mapping[str, Any],
    observations: Space,
    actions: Space,
    weights: Weights,
    *,
    source: Path,
) -> BasePolicy:
    """Every weight that acting needs must be in the file, and every weight in the file must be used."""
    try:
        kind = _class(policy_class)
        if not (isinstance(kind, type) and issubclass(kind, BasePolicy)):
            raise ValueError(f"{policy_class} is not a policy class")
        kwargs = _with_classes(dict(arguments))
        has_noise_network = kwargs.pop("sde_net_arch", None) is not None and kwargs.get("use_sde", False)
        weights = _in_current_layout(weights)
        if is_known_class(policy_class) and (layers := _hidden_layers(weights)) is not None:
            kwargs["net_arch"] = layers
        if _takes(kind, "lr_schedule"):
            # Making a real optimiser imports torch's compiler, which takes seconds.
            kwargs.update(lr_schedule=lambda _: 0.0, optimizer_class=lambda *_, **__: None)
        elif not _takes(kind, "net_arch"):
            kwargs.pop("net_arch", None)
        if _takes(kind, "ortho_init"):
            kwargs["ortho_init"] = False
        with _size_limit(sum(array.size for array in weights.values())), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            network = kind(observations, actions, **kwargs)
            if has_noise_network:
                _add_noise_network(network, weights)
        _load_weights(network, weights)
    except RollscopeError:
        raise
    except Exception as error:
        raise FormatError(
            f"The network in {source} cannot be rebuilt ({describe_error(error)[:400]}). If it uses classes "
            "of your own, check that the imported ones are those it was trained with."
        ) from error
    return network.to("cpu").eval().requires_grad_(False)


def _class(reference: str) -> Any:
    if not is_known_class(reference):
        return user_code.resolve(reference)
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def _with_classes(value: Any) -> Any:
    if isinstance(value, dict):
        if ":class:" in value:
            return _class(value[":class:"])
        return {name: _with_classes(part) for name, part in value.items()}
    return type(value)(map(_with_classes, value)) if isinstance(value, list | tuple) else value


def _takes(kind: type, name: str) -> bool:
    """Asks the nearest stock class, since a subclass often hides its arguments in `**kwargs`."""
    stock = next(
        (base for base in kind.__mro__ if is_known_class(f"{base.__module__}:{base.__name__}")), kind
    )
    return name in inspect.signature(stock).parameters and (stock is kind or name == "lr_schedule")


@contextmanager
def _size_limit(saved: int) -> Iterator[None]:
    """Stops a few bytes of metadata from declaring a network that would fill the memory."""
    left, thread = 4 * saved + 10**7, threading.get_ident()

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal left
        if threading.get_ident() == thread:
            left -= parameter.numel() + 1000
            if left < 0:
                raise ValueError("it declares a far larger network than its weights fill")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _widths(weights: Weights, prefix: str) -> list[int]:
    """The output sizes of the linear layers of one `nn.Sequential`."""
    pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\.weight")
    layers = {int(m[1]): array for name, array in weights.items() if (m := pattern.fullmatch(name))}
    return [len(layers[index]) for index in sorted(layers) if layers[index].ndim == 2]


def _hidden_layers(weights: Weights) -> list[int] | dict[str, list[int]] | None:
    """`net_arch`, read from the weights: its defaults and its meaning have changed between versions."""
    if "value_net.weight" in weights:
        return {
            "pi": _widths(weights, "mlp_extractor.policy_net"),
            "vf": _widths(weights, "mlp_extractor.value_net"),
        }
    if critic := _widths(weights, "critic.qf0"):
        is_stochastic = any(name.startswith("actor.log_std") for name in weights)
        actor = _widths(weights, "actor.latent_pi") if is_stochastic else _widths(weights, "actor.mu")[:-1]
        return {"pi": actor, "qf": critic[:-1]}
    for prefix in ("q_net.q_net", "quantile_net.quantile_net", "action_net"):
        if widths := _widths(weights, prefix):
            return widths[:-1]
    return None


def _in_current_layout(saved: Weights) -> Weights:
    weights = dict(saved)
    if "value_net.weight" not in saved:
        if "action_net.weight" in saved:  # ARS's linear policy before 1.7 was a bare layer.
            return {name.replace("action_net.", "action_net.0."): array for name, array in saved.items()}
        return weights

    # Since 1.7, the one features extractor is saved under three names.
    for name in saved:
        if name.startswith("features_extractor."):
            weights.setdefault(f"pi_{name}", saved[name])
            weights.setdefault(f"vf_{name}", saved[name])
    # Until 1.8, actor and critic could share layers. Each gets a copy, ahead of its own.
    if shared := len(_widths(saved, "mlp_extractor.shared_net")):
        layer = re.compile(r"mlp_extractor\.(shared|policy|value)_net\.(\d+)\.(\w+)")
        matches = [match for name in saved if (match := layer.fullmatch(name))]
        for match in matches:
            del weights[match[0]]
        for match in matches:
            is_shared = match[1] == "shared"
            index = int(match[2]) + (0 if is_shared else 2 * shared)
            for branch in ("policy", "value") if is_shared else (match[1],):
                weights[f"mlp_extractor.{branch}_net.{index}.{match[3]}"] = saved[match[0]]
    return weights


def _add_noise_network(network: Any, weights: Weights) -> None:
    """With `sde_net_arch`, removed in 1.7, gSDE's noise read the features through layers of its own."""
    owner, prefix = (network.actor, "actor.") if hasattr(network, "actor") else (network, "")
    layers = create_mlp(
        owner.features_dim, -1, _widths(weights, prefix + _NOISE_FEATURES), owner.activation_fn
    )
    setattr(owner, _NOISE_FEATURES, nn.Sequential(*layers))
    owner.log_std = nn.Parameter(torch.zeros(weights[f"{prefix}log_std"].shape))
    owner.action_dist.latent_sde_dim = len(owner.log_std)


def _load_weights(network: nn.Module, weights: Weights) -> None:
    tensors = {
        name: torch.from_numpy(array) for name, array in weights.items() if not _TRAINING_ONLY.match(name)
    }
    outcome = network.load_state_dict(tensors, strict=False)
    if missing := [name for name in outcome.missing_keys if not _TRAINING_ONLY.match(name)]:
        raise ValueError(f"it has no weights for {', '.join(missing[:3])}")
    if outcome.unexpected_keys:
        raise ValueError(f"there is no place for its weights {', '.join(outcome.unexpected_keys[:3])}")
