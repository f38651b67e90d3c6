"""Infers a feed-forward network's layers from the names and shapes in a state dict."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rollscope.formats.checkpoints.bare.policy_tensors import is_scale_name
from rollscope.formats.checkpoints.bare_networks import check_connected
from rollscope.policies.layers import NATURE_STRIDES, Head, Layer, Network, Shapes, input_shape

_WORD = r"(?i)(^|[._])({})([._\d]|$)"
_CRITIC = re.compile(_WORD.format("critic|value|val|vf|v|qf"))
_ACTOR = re.compile(_WORD.format("actor|policy|pi|action|advantage"))
_OUTPUT = re.compile(_WORD.format("mu|mean|out|output|head|logits|last|action"))
_SPREAD = re.compile(r"(?i)log_?(std|sig|var)|(^|[._])(std|sigma|action_var)([._]|$)")
_LOG_DEVIATION = re.compile(r"(?i)log_?(std|sig)|actor\.sigma(_param|\.model)")
_NOT_NEEDED = re.compile(r"(^|[._])(log_alpha|num_batches_tracked)$")
_NATURE_KERNELS = [(8, 8), (4, 4), (3, 3)]
_ANY_ACTIVATION = "relu"
"""It only marks the layers that have one. A `Reading` says which."""


def guess_network(shapes: Shapes) -> Network:
    """Raises `ValueError`, with the reason, unless every tensor has its place in a plain chain of layers."""
    weights = _in_order([name for name in shapes if name.endswith(".weight") or name == "weight"])
    norms = [name for name in weights if len(shapes[name]) == 1]
    layers = [
        Layer(
            weight=name,
            bias=bias if (bias := f"{name[:-6]}bias") in shapes else None,
            activation=_ANY_ACTIVATION,
        )
        for name in weights
        if name not in norms
    ]
    # In a file of Q networks alone, such as `value_net.0.weight`, there is no critic to set aside.
    critic = [layer for layer in layers if _CRITIC.search(layer.weight) and not _is_actors(layer.weight)]
    critic = [] if len(critic) == len(layers) and layers and shapes[critic[-1].weight][:1] != (1,) else critic
    spread = [layer for layer in layers if _SPREAD.search(layer.weight) and layer not in critic]
    if len(spread) > 1:
        raise ValueError(f"its spread has several layers, such as {spread[0].weight}")
    chain = _connected([layer for layer in layers if layer not in (*critic, *spread)], shapes)
    critic_norms = [name for name in norms if critic and _CRITIC.search(name)]
    chain = _with_norms(chain, [name for name in norms if name not in critic_norms], shapes)

    placed = {name for layer in (*layers, *chain) for name in (layer.weight, layer.bias, *layer.norm)}
    loose = {name for name in shapes if name not in placed and not (critic and _CRITIC.search(name))}
    loose = {name for name in loose if not (_NOT_NEEDED.search(name) or is_scale_name(name))}
    deviation = min((name for name in loose if _SPREAD.search(name) and "weight" not in name), default=None)
    if unknown := sorted(loose - {deviation, "atoms"}):
        raise ValueError(f"{unknown[0]} belongs to no dense, convolutional or normalising layer")
    network = Network(
        actor=_without_last_activation(chain),
        head=_head(shapes, chain, bool(critic), bool(deviation), bool(spread)),
        log_deviation=deviation,
        deviation_layer=replace(spread[0], activation=None) if spread else None,
        smooth_deviation="fc_logstd.weight" in shapes,
        atoms="atoms" if "atoms" in shapes else None,
    )
    check_connected(network, shapes)
    return network if critic_norms else _with_critic(network, critic, shapes)


def spread_is_known(network: Network) -> bool:
    """Whether its name says that the spread is a logarithm. d3rlpy squeezes a lone `_logstd` first."""
    name = network.log_deviation or (network.deviation_layer and network.deviation_layer.weight)
    return not name or (name != "_logstd" and bool(_LOG_DEVIATION.search(name)))


def numbered_distance(layer: Layer) -> int | None:
    """How many places after a layer its normalisation stands in one `Sequential`."""
    (folder, own), (other_folder, other) = _place(layer.weight), _place(layer.norm[0])
    return other - own if folder == other_folder and own is not None and other is not None else None


def _is_actors(name: str) -> bool:
    """As in `actor_critic.actor.0.weight`."""
    return "actor_critic" in name and not _CRITIC.search(name.replace("actor_critic", ""))


def _place(name: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.*\.|)(\d{1,9})\.weight", name)
    return (found[1], int(found[2])) if found else (name, None)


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
    # Two heads of one size, side by side, must not pass for a chain.
    if len(dense) > 1 and shapes[dense[-1].weight] == shapes[dense[-2].weight]:
        raise ValueError(f"{dense[-1].weight} may come after {dense[-2].weight} or stand beside it")
    return (*front, *dense)


def _with_norms(chain: tuple[Layer, ...], norms: Sequence[str], shapes: Shapes) -> tuple[Layer, ...]:
    layers = list(chain)
    for order, name in enumerate(norms):
        place = order if len(norms) == len(chain) - 1 and _place(name)[1] is None else _owner(name, chain)
        parts = [f"{name[:-6]}{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        parts = parts if parts[2] in shapes else parts[:2]
        if (
            place is None
            or layers[place].norm
            or len(shapes[chain[place].weight]) != 2
            or any(shapes.get(part) != shapes[chain[place].weight][:1] for part in parts)
        ):
            raise ValueError(f"it is not clear where {name} is applied")
        layers[place] = replace(layers[place], norm=tuple(parts))
    return tuple(layers)


def _owner(norm: str, chain: Sequence[Layer]) -> int | None:
    """The hidden layer before it in one `Sequential`, or with its number, as `fc1` is for `bn1`."""
    folder, own = _place(norm)
    if own is None:
        numbers = re.findall(r"\d+", norm)
        fitting = [i for i, one in enumerate(chain) if numbers and re.findall(r"\d+", one.weight) == numbers]
    else:
        places = [_place(layer.weight) for layer in chain]
        fitting = [
            i for i, (where, at) in enumerate(places) if where == folder and at is not None and at < own
        ]
    return fitting[-1] if fitting and fitting[-1] < len(chain) - 1 else None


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
    if "atoms" in shapes or (
        re.match(r"(network|q_net|(policy\.)?model\.model\.model)\.", last) and not has_critic
    ):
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
