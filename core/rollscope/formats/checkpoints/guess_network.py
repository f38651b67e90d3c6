"""Infers a feed-forward network from the names and shapes in a state dict."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rollscope.formats.checkpoints.bare_networks import check_connected
from rollscope.policies.layers import NATURE_STRIDES, Head, Layer, Network, Shapes, input_shape

_WORD = r"(^|[._])({})([._\d]|$)"
_CRITIC = re.compile(_WORD.format("critic|value|vf|v|qf"))
_ACTOR = re.compile(_WORD.format("actor|policy|pi|action|advantage"))
_OUTPUT = re.compile(_WORD.format("mu|mean|out|output|head|logits|last|action"))
_DEVIATION = re.compile(r"log_?(std|sigma)")
_NOT_NEEDED = re.compile(r"target|action_scale|action_bias")
_NATURE_KERNELS = [(8, 8), (4, 4), (3, 3)]


def guess_network(shapes: Shapes, activation: str | None) -> Network:
    """Raises `ValueError`, with the reason, if the weights are not a plain chain of layers."""
    names = [name for name in shapes if not _NOT_NEEDED.search(name)]
    activation = activation or _usual_activation(names)
    layers = [
        Layer(
            weight=name, bias=bias if (bias := f"{name[:-6]}bias") in shapes else None, activation=activation
        )
        for name in _in_order([name for name in names if name.endswith(".weight") or name == "weight"])
    ]
    loose = set(names) - {name for layer in layers for name in (layer.weight, layer.bias)}
    log_deviation = min(filter(_DEVIATION.search, loose), default=None)
    if unknown := sorted(loose - {log_deviation, "atoms"}):
        raise ValueError(f"{unknown[0]} belongs to neither a dense nor a convolutional layer")

    deviation = [layer for layer in layers if _DEVIATION.search(layer.weight)]
    critic = [layer for layer in layers if _CRITIC.search(layer.weight)]
    chain = _connected([layer for layer in layers if layer not in (*critic, *deviation)], shapes)
    network = Network(
        actor=_without_last_activation(chain),
        head=_head(shapes, chain, bool(critic), bool(log_deviation), bool(deviation)),
        log_deviation=log_deviation,
        deviation_layer=replace(deviation[0], activation=None) if deviation else None,
        smooth_deviation="fc_logstd.weight" in shapes,
        atoms="atoms" if "atoms" in shapes else None,
    )
    check_connected(network, shapes)
    return _with_critic(network, critic, shapes)


def _usual_activation(names: Sequence[str]) -> str:
    """CleanRL's and Stable-Baselines3's PPO use tanh on vectors. Nearly everything else uses ReLU."""
    is_ppo = "critic.0.weight" in names or any(name.startswith("mlp_extractor.") for name in names)
    return "tanh" if is_ppo else "relu"


def _in_order(names: Sequence[str]) -> list[str]:
    """The file's order, except that numbered layers go by number: safetensors sorts them as text."""
    families = list(dict.fromkeys(re.sub(r"\d+", "", name) for name in names))
    return sorted(
        names,
        key=lambda name: (
            families.index(re.sub(r"\d+", "", name)),
            [int(n[:9]) for n in re.findall(r"\d+", name)],
        ),
    )


def _connected(layers: Sequence[Layer], shapes: Shapes) -> tuple[Layer, ...]:
    convolutions = [layer for layer in layers if len(shapes[layer.weight]) == 4]
    if convolutions and [shapes[layer.weight][2:] for layer in convolutions] != _NATURE_KERNELS:
        raise ValueError(
            "its convolutions are not the Nature CNN's, and weights do not record strides or padding"
        )
    front = [
        replace(layer, stride=stride) for layer, stride in zip(convolutions, NATURE_STRIDES, strict=False)
    ]
    dense = [layer for layer in layers if layer not in convolutions]
    dense.sort(key=lambda layer: (bool(_ACTOR.search(layer.weight)), bool(_OUTPUT.search(layer.weight))))
    input_shape((*front, *dense), shapes)
    return (*front, *dense)


def _without_last_activation(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return (*layers[:-1], replace(layers[-1], activation=None))


def _head(
    shapes: Shapes, chain: Sequence[Layer], has_critic: bool, has_spread: bool, has_spread_layer: bool
) -> Head:
    last = chain[-1].weight
    if has_spread or has_spread_layer:
        return "gaussian" if has_spread else "squashed_gaussian"
    if "action_scale" in shapes or last == "fc_mu.weight":
        return "tanh"
    if "atoms" in shapes or (re.match(r"(network|q_net)\.", last) and not has_critic):
        return "action_values"
    is_softmax = last == "action_net.weight" or (has_critic and re.fullmatch(r"actor(\.\d+)?\.weight", last))
    return "categorical" if is_softmax else "plain"


def _with_critic(network: Network, critic: Sequence[Layer], shapes: Shapes) -> Network:
    """The critic branches off after the layers that are not the actor's own, or has a stem of its own."""
    layers = network.actor
    shared = next((i for i, layer in enumerate(layers) if _ACTOR.search(layer.weight)), len(layers) - 1)
    for depth in (shared, 0) if critic and shapes[critic[-1].weight][:1] == (1,) else ():
        joined = replace(
            network, trunk=layers[:depth], actor=layers[depth:], critic=_without_last_activation(critic)
        )
        try:
            check_connected(joined, shapes)
        except ValueError:
            continue
        return joined
    # A critic that fits nowhere, such as Q(s, a), only costs the value curve.
    return network
