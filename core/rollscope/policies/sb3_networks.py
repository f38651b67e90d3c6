"""Rebuilds a Stable-Baselines3 policy network from plain arguments and weights of any version."""

import importlib
import inspect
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
from rollscope.errors import FormatError, RollscopeError, describe_error
from rollscope.policies.sb3_classes import is_known_class
from rollscope.policies.sb3_weights import TRAINING_ONLY, Weights, in_current_layout, widths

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
        weights = in_current_layout(weights)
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


def _hidden_layers(weights: Weights) -> list[int] | dict[str, list[int]] | None:
    """`net_arch`, read from the weights: its defaults and its meaning have changed between versions."""
    if "value_net.weight" in weights:
        return {
            "pi": widths(weights, "mlp_extractor.policy_net"),
            "vf": widths(weights, "mlp_extractor.value_net"),
        }
    if critic := widths(weights, "critic.qf0"):
        is_stochastic = any(name.startswith("actor.log_std") for name in weights)
        actor = widths(weights, "actor.latent_pi") if is_stochastic else widths(weights, "actor.mu")[:-1]
        return {"pi": actor, "qf": critic[:-1]}
    for prefix in ("q_net.q_net", "quantile_net.quantile_net", "action_net"):
        if sizes := widths(weights, prefix):
            return sizes[:-1]
    return None


def _add_noise_network(network: Any, weights: Weights) -> None:
    """With `sde_net_arch`, removed in 1.7, gSDE's noise read the features through layers of its own."""
    owner, prefix = (network.actor, "actor.") if hasattr(network, "actor") else (network, "")
    layers = create_mlp(
        owner.features_dim, -1, widths(weights, prefix + _NOISE_FEATURES), owner.activation_fn
    )
    setattr(owner, _NOISE_FEATURES, nn.Sequential(*layers))
    owner.log_std = nn.Parameter(torch.zeros(weights[f"{prefix}log_std"].shape))
    owner.action_dist.latent_sde_dim = len(owner.log_std)


def _load_weights(network: nn.Module, weights: Weights) -> None:
    tensors = {
        name: torch.from_numpy(array) for name, array in weights.items() if not TRAINING_ONLY.match(name)
    }
    outcome = network.load_state_dict(tensors, strict=False)
    if missing := [name for name in outcome.missing_keys if not TRAINING_ONLY.match(name)]:
        raise ValueError(f"it has no weights for {', '.join(missing[:3])}")
    if outcome.unexpected_keys:
        raise ValueError(f"there is no place for its weights {', '.join(outcome.unexpected_keys[:3])}")
