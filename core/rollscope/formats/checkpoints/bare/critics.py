"""Finds the critic that was saved apart from a policy's own layers: in its file, or in one beside it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare.file_roles import critic_files
from rollscope.formats.checkpoints.bare.own_code import critic_activations
from rollscope.formats.checkpoints.bare.policy_tensors import COPY, policy_tensors
from rollscope.formats.checkpoints.bare.weight_marks import weight_marks
from rollscope.formats.checkpoints.bare.weights import RECTIFIERS, BareWeights, is_td3_reference
from rollscope.formats.torch_files import read_tensors
from rollscope.formats.walk import list_names
from rollscope.policies.layers import ACTIVATIONS, Critics, Layer, Network
from rollscope.policies.reading import Reading

_NAMED = re.compile(r"(?i)(^|[._/])(?<!actor_)(critic|qf?\d|qf|value|vf)")
_ON_ANOTHER_SCALE = re.compile(r"(?i)(value|ret(urn)?s?)_?(preprocessor|norm|rms|mean_std)|pop_?art")
_MOST_WEIGHTS = 1_000_000


def find_critics(weights: BareWeights, reading: Reading, actions: Space) -> tuple[list[Path], list[Critics]]:
    """Its files, and the ways in which it may be run, the expected one first.

    There are none where its weights show nothing: no value curve is better than a wrong one.
    """
    paths, ways = possible_critics(weights, reading)
    if ways and ways[0].sees_actions:
        assert isinstance(actions, spaces.Box)
        if not (ways[0].sees_outputs or _sees_env_units(weights, reading, actions)):
            return [], []
    return paths, ways


def shares_activation(weights: BareWeights, reading: Reading) -> bool:
    """Whether the hidden layers of the critic in an actor-critic may be read as the actor's are."""
    network = weights.network
    if network.head == "action_values" or not any(one.activation and not one.slope for one in network.critic):
        return True
    critic = Network(trunk=network.trunk, actor=network.critic, head="plain")
    shown = weight_marks(critic, policy_tensors(read_tensors(weights.path))).activation
    return shown is None or (shown == "tanh") == (reading.activation == "tanh")


def possible_critics(weights: BareWeights, reading: Reading) -> tuple[list[Path], list[Critics]]:
    """As `find_critics`, though it may not be known in which units they took actions."""
    network, path = weights.network, weights.path
    names = list_names(path.parent).files
    own = read_tensors(path)
    is_scaled = (
        weights.scaler or weights.settings.action_range or any(map(_ON_ANOTHER_SCALE.search, [*own, *names]))
    )
    if network.critic or network.head == "action_values" or network.sees_images(weights.shapes) or is_scaled:
        return [], []
    inside = {
        name: array
        for name, array in own.items()
        if _NAMED.search(name) and not COPY.search(name) and "optim" not in name
    }
    paths = [path] if inside else [path.with_name(name) for name in critic_files(path.name, names)]
    try:
        files = [inside] if inside else [read_tensors(one) for one in paths]
    except FormatError:
        return [], []
    tensors = {f"{place}/{name}": array for place, file in enumerate(files) for name, array in file.items()}
    inputs = weights.shapes[network.to_actions[0].weight][1]
    chains = list(_chains(tensors))
    joined = {_joined(chain, tensors, inputs) for chain in chains}
    sees_outputs = bool(weights.trainer and weights.trainer.critic_sees_outputs)
    allowed = {0, weights.outputs} if reading.squash else {0}
    used = {name for chain in chains for layer in chain for name in (layer.weight, layer.bias)}
    too_large = sum(array.size for array in tensors.values()) > _MOST_WEIGHTS
    if len(joined) != 1 or not joined <= allowed or used != tensors.keys() or too_large:
        return [], []
    default = inside and weights.trainer and weights.trainer.activation(network, weights.shapes)
    coded = _activations_in_code(path, chains[0], tensors)
    if len(coded) > 1 or not coded <= set(ACTIVATIONS):
        return [], []
    return paths, [
        Critics(
            networks=tuple((*(replace(one, activation=name) for one in own[:-1]), own[-1]) for own in chains),
            sees_actions=joined != {0},
            sees_outputs=sees_outputs,
        )
        for name in _activations(
            chains, tensors, reading.activation, coded, is_default=default == reading.activation
        )
    ]


def _sees_env_units(weights: BareWeights, reading: Reading, box: spaces.Box) -> bool:
    """Whether the critic surely saw actions as the env did. Other code may scale them afterwards."""
    is_unit = bool((box.low == -1).all() and (box.high == 1).all())
    is_scaled_within = reading.action_scale in ("unscaled", "saved") or is_td3_reference(weights.network)
    return (is_unit or is_scaled_within) and not weights.network.beta_layer


def _chains(tensors: Mapping[str, Array]) -> Iterator[tuple[Layer, ...]]:
    """Dense layers in the file's order. One with a single output ends a critic, and a twin may follow."""
    chain: list[Layer] = []
    for name, array in tensors.items():
        if name.endswith("weight") and array.ndim == 2 and array.size:
            chain.append(Layer(weight=name, bias=f"{name[:-6]}bias"))
            if len(array) == 1:
                yield tuple(chain)
                chain = []


def _joined(chain: tuple[Layer, ...], tensors: Mapping[str, Array], inputs: int) -> int | None:
    """How many numbers join the observation, or a hidden layer: 0 for V(s). None if it does not connect."""
    shapes = [tensors[layer.weight].shape for layer in chain]
    given = [inputs, *(outputs for outputs, _ in shapes)]
    extra = [taken - size for (_, taken), size in zip(shapes, given, strict=False) if taken != size]
    biases = [getattr(tensors.get(str(layer.bias)), "shape", None) for layer in chain]
    return sum(extra) if len(extra) < 2 and biases == [shape[:1] for shape in shapes] else None


def _activations_in_code(path: Path, chain: tuple[Layer, ...], tensors: Mapping[str, Array]) -> set[str]:
    group = f"{chain[0].weight.rpartition('/')[0]}/"
    shapes = {name.removeprefix(group): one.shape for name, one in tensors.items() if name.startswith(group)}
    names = [layer.weight.removeprefix(group).removesuffix(".weight") for layer in chain]
    return critic_activations(path, shapes, names)


def _activations(
    chains: list[tuple[Layer, ...]],
    tensors: Mapping[str, Array],
    actors: str | None,
    coded: set[str],
    *,
    is_default: bool,
) -> list[str]:
    """A hand-written critic often has another than its actor, so its class or weights have to show it."""
    marks = [weight_marks(Network(actor=chain, head="plain"), tensors) for chain in chains]
    shown = {one.activation for one in marks} - {None}
    if coded and not ("tanh" in coded and "relu" in shown):
        return list(coded)
    if is_default and actors and shown <= {actors}:
        return [actors]
    if shown == {"relu"} and not any(one.has_dead_units for one in marks):
        return list(dict.fromkeys([actors if actors in RECTIFIERS else "relu", *RECTIFIERS]))
    return [str(shown.pop())] if len(shown) == 1 else []
