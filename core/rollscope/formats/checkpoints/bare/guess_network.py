"""Infers a feed-forward network's layers from the names and shapes in a state dict."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rollscope.formats.checkpoints.bare.policy_tensors import is_scale_name
from rollscope.formats.checkpoints.bare_networks import check_connected
from rollscope.policies.layers import NATURE_STRIDES, Head, Layer, Network, Shapes, input_shape

_WORD = r"(?i)(^|[._])({})([._\d]|$)"
_CRITIC = re.compile(_WORD.format("critic|values?|val|vf|v|qf"))
_SPINNING_UP_CRITIC = re.compile(r"q\d?\.")
_ACTOR = re.compile(_WORD.format("actor|policy|pi|action|advantage"))
_ADVANTAGE = re.compile(_WORD.format("advantages?|adv|a|(?-i:Q)"))
_ALPHA, _BETA = re.compile(_WORD.format("alpha")), re.compile(_WORD.format("beta"))
_OUTPUT = re.compile(_WORD.format("mu|mean|out|output|head|logits|last|action"))
_SPREAD = re.compile(r"(?i)(log|ln)_?(std|sig|var)|(^|[._])(std|stddev|sigma|var|variance)([._]|$)")
_LOG_DEVIATION = re.compile(r"(?i)log_?(std|sig)|actor\.sigma(_param|\.model)")
_NOT_NEEDED = re.compile(r"(^|[._])(log_alpha|num_batches_tracked)$")
_SUPPORT = re.compile(r"(^|\.)(atoms|supports?|z_atoms)$")
QUANTILE_LEVELS = re.compile(r"(^|\.)(tau_hats?|cumulative_density)$")
_IMPLICIT_QUANTILES = re.compile(r"(?i)cos(ine)?_?embed|\._embed\.|embed_model|quantile_embed")
_NATURE_KERNELS = [(8, 8), (4, 4), (3, 3)]
_ANY_ACTIVATION = "relu"
"""It only marks the layers that have one. A `Reading` says which."""


def guess_network(shapes: Shapes) -> Network:
    """Raises `ValueError`, with the reason, unless every tensor has its place."""
    weights = _in_order([name for name in shapes if name.endswith(".weight") or name == "weight"])
    if shapes and not weights:
        raise ValueError(f"none of its tensors, such as {next(iter(shapes))}, is named as a layer's weight")
    if implicit := next(filter(_IMPLICIT_QUANTILES.search, weights), None):
        raise ValueError(f"{implicit} embeds quantile levels, as IQN and FQF do")
    critics = _critics_tensors(shapes, weights)
    layers = _layers([name for name in weights if name not in critics], shapes)
    spread = [layer for layer in layers if _SPREAD.search(layer.weight)]
    is_beta = any(_ALPHA.search(layer.weight) for layer in layers)
    beta = [layer for layer in layers if is_beta and _BETA.search(layer.weight)]
    if len(beside := spread + beta) > 1:
        raise ValueError(f"its spread has several layers, such as {beside[0].weight}")
    chain = _connected([layer for layer in layers if layer not in beside], shapes, has_critic=bool(critics))
    chain = _completed(chain, [name for name in weights if name not in critics], shapes)

    placed = {name for layer in (*beside, *chain) for name in layer.weight_names} | critics
    loose = {name for name in shapes.keys() - placed if not (_NOT_NEEDED.search(name) or is_scale_name(name))}
    deviation = min((name for name in loose if _SPREAD.search(name) and "weight" not in name), default=None)
    atoms, levels = (min(filter(kind.search, loose), default=None) for kind in (_SUPPORT, QUANTILE_LEVELS))
    if unknown := sorted(loose - {deviation, atoms, levels}):
        raise ValueError(f"{unknown[0]} belongs to no dense, convolutional or normalising layer")
    network = Network(
        actor=chain,
        head="beta" if beta else _head(shapes, chain, bool(critics), bool(deviation), bool(spread)),
        log_deviation=deviation,
        deviation_layer=replace(spread[0], activation=None) if spread else None,
        smooth_deviation="fc_logstd.weight" in shapes,
        beta_layer=replace(beta[0], activation=None) if beta else None,
        atoms=atoms,
        per_action=math.prod(shapes[levels]) if levels else 1,
    )
    if atoms or levels:
        network = replace(network, head="action_values")
    check_connected(network, shapes)
    return _with_critic(network, [name for name in weights if name in critics], shapes)


def is_critic_alone(shapes: Shapes) -> bool:
    """Whether every layer is named as a critic's, and the last gives one number."""
    weights = [name for name in shapes if name.endswith(".weight")]
    return bool(weights) and all(map(_is_critics, weights)) and shapes[_in_order(weights)[-1]][:1] == (1,)


def spread_is_known(network: Network) -> bool:
    """Whether its name says that the spread is a logarithm. d3rlpy squeezes a lone `_logstd` first."""
    if network.beta_layer or network.may_end_in_spreads:
        return False
    name = network.log_deviation or (network.deviation_layer and network.deviation_layer.weight)
    return not name or (name != "_logstd" and bool(_LOG_DEVIATION.search(name)))


def numbered_distance(layer: Layer) -> int | None:
    """How many places after a layer its normalisation stands in one `Sequential`."""
    (folder, own), (other_folder, other) = _place(layer.weight), _place(layer.norm[0])
    return other - own if folder == other_folder and own is not None and other is not None else None


def _is_critics(name: str) -> bool:
    return bool(_CRITIC.search(name.replace("actor_critic", "")))


def _critics_tensors(shapes: Shapes, weights: Sequence[str]) -> set[str]:
    # In a file of Q networks alone, such as `value_net.0.weight`, there is no critic to set aside.
    if all(map(_is_critics, weights)):
        return set()
    has_pi = any(name.startswith("pi.") for name in weights)
    named = {name for name in shapes if _is_critics(name) or (has_pi and _SPINNING_UP_CRITIC.match(name))}
    return named if named & set(weights) else set()


def _layers(weights: Sequence[str], shapes: Shapes) -> list[Layer]:
    return [
        Layer(
            weight=name,
            bias=bias if (bias := f"{name[:-6]}bias") in shapes else None,
            activation=_ANY_ACTIVATION,
        )
        for name in weights
        if len(shapes[name]) != 1
    ]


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


def _connected(layers: Sequence[Layer], shapes: Shapes, *, has_critic: bool) -> tuple[Layer, ...]:
    convolutions = [layer for layer in layers if len(shapes[layer.weight]) == 4]
    if convolutions and [shapes[layer.weight][2:] for layer in convolutions] != _NATURE_KERNELS:
        raise ValueError(
            "its convolutions are not the Nature CNN's, and weights do not record strides or padding"
        )
    front = [
        replace(layer, stride=stride) for layer, stride in zip(convolutions, NATURE_STRIDES, strict=False)
    ]
    dense = [layer for layer in layers if layer not in convolutions]
    # In `a_net`, before a `mu`, the letter stands for an actor.
    is_duelling = has_critic and bool(dense) and not _OUTPUT.search(dense[-1].weight)
    later = (_ALPHA, *([_ADVANTAGE] if is_duelling else []), _ACTOR, _OUTPUT)
    dense.sort(key=lambda layer: [bool(kind.search(layer.weight)) for kind in later])
    input_shape((*front, *dense), shapes)
    # Two heads of one size, side by side, must not pass for a chain.
    if (
        len(dense) > 1
        and shapes[dense[-1].weight] == shapes[dense[-2].weight]
        and "encoder" not in dense[-2].weight
    ):
        raise ValueError(f"{dense[-1].weight} may come after {dense[-2].weight} or stand beside it")
    return (*front, *dense)


def _completed(chain: Sequence[Layer], weights: Sequence[str], shapes: Shapes) -> tuple[Layer, ...]:
    """With the normalisations and PReLUs among `weights`, and no activation at the end."""
    vectors = [name for name in weights if len(shapes[name]) == 1]
    # A weight for each unit, and no bias, may as well be the gain of an RMS normalisation.
    slopes = [
        name
        for name in vectors
        if f"{name[:-6]}bias" not in shapes and (shapes[name] == (1,) or "relu" in name.lower())
    ]
    layers = list(_with_norms(tuple(chain), [name for name in vectors if name not in slopes], shapes))
    if len(slopes) == 1 and not re.search(r"\d", slopes[0]):
        slopes *= len(chain) - 1  # One module, called after every layer.
    for order, name in enumerate(slopes):
        place = order if len(slopes) == len(chain) - 1 and _place(name)[1] is None else _owner(name, chain)
        if (
            place is None
            or layers[place].slope
            or shapes[name] not in ((1,), shapes[chain[place].weight][:1])
        ):
            raise ValueError(f"it is not clear where {name} is applied")
        layers[place] = replace(layers[place], slope=name)
    return (*layers[:-1], replace(layers[-1], activation=None))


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


def _head(
    shapes: Shapes, chain: Sequence[Layer], has_critic: bool, has_spread: bool, has_spread_layer: bool
) -> Head:
    last = chain[-1].weight
    if has_spread or has_spread_layer:
        return "gaussian" if has_spread else "squashed_gaussian"
    if "action_scale" in shapes or last == "fc_mu.weight":
        return "tanh"
    if re.match(r"(network|q_net|(policy\.)?model\.model\.model)\.", last) and not has_critic:
        return "action_values"
    is_softmax = last == "action_net.weight" or (has_critic and re.fullmatch(r"actor(\.\d+)?\.weight", last))
    return "categorical" if is_softmax else "plain"


def _with_critic(network: Network, weights: Sequence[str], shapes: Shapes) -> Network:
    """The critic branches off after the layers that are not the actor's own, or has a stem of its own."""
    layers, critic = network.actor, _layers(weights, shapes)
    if not critic:
        return network
    last, values = layers[-1].weight, shapes[critic[-1].weight][0]
    has_stream = bool(_ADVANTAGE.search(last)) and network.head in ("plain", "action_values")
    # Beside a single value, a lower-case `a` may as well be an actor.
    is_duelling = has_stream and (values > 1 or not re.search(r"(^|[._])a([._\d]|$)", last))
    if is_duelling:
        network = replace(network, head="action_values", per_action=max(values, network.per_action))
    own = _ADVANTAGE if has_stream else _ACTOR
    shared = next((i for i, layer in enumerate(layers) if own.search(layer.weight)), len(layers) - 1)
    for depth in (shared, 0) if values == 1 or is_duelling else ():
        with suppress(ValueError):
            whole = _completed(critic, weights, shapes)
            joined = replace(network, trunk=layers[:depth], actor=layers[depth:], critic=whole)
            check_connected(joined, shapes)
            if len(whole) == 1 or _extras(whole) == _extras(joined.actor):
                return joined
    if is_duelling and values > 1:
        raise ValueError(f"it is not clear how {critic[-1].weight} joins {last}")
    # A critic that fits nowhere, such as Q(s, a), changes no action. Advantages alone are no values.
    return replace(network, head="plain") if is_duelling and not network.atoms else network


def _extras(layers: Sequence[Layer]) -> tuple[bool, bool]:
    """A critic is read as its actor is, so it must be built like it."""
    return any(layer.norm for layer in layers), any(layer.slope for layer in layers)
