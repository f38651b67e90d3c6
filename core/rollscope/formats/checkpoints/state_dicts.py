"""Bare torch weights: CleanRL's files, safetensors, D-REX's cloned policy, and the user's own networks."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rollscope import user_code
from rollscope.errors import FormatError, UsageError
from rollscope.formats.checkpoints.bare_networks import bare_agent, describe_head, describe_sizes
from rollscope.formats.checkpoints.env_names import game_in_path
from rollscope.formats.checkpoints.guess_network import guess_network
from rollscope.formats.checkpoints.listing import Listing
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.plan import Alternative, Fact, Overrides
from rollscope.formats.reward_files.games import MASKED_ROWS, game_of_env
from rollscope.formats.torch_files import tensor_shapes
from rollscope.policies.layers import ACTIVATIONS, Network, Shapes

T = TypeVar("T")
_WRAPPED = re.compile(r"^((module|_orig_mod)\.)+")
_CLEANRL_RUN = re.compile(
    r"__(?P<script>[a-z]\w*?)__(?P<seed>\d{1,18})__\d+$|-v\d+-(?P<hub_script>\w+)-seed(?P<hub_seed>\d{1,18})$"
)
_CLEANRL_ALGORITHMS = ("ppo", "dqn", "c51", "ddpg", "td3", "sac", "rpo")
_DREX_LAYERS = ["conv1.weight", "conv2.weight", "conv3.weight", "fc1.weight", "output.weight"]


def list_state_dict(path: Path) -> Listing | None:
    """None for tensors that are no network, such as an optimiser's state or a data set."""
    try:
        shapes = select_group(tensor_shapes(path))[1]
    except FormatError as error:
        return Listing(format="state-dict", problem=str(error))
    if not any(name.endswith("weight") for name in shapes):
        return None
    run = _CLEANRL_RUN.search(path.parent.name)
    script = f"{run['script'] or run['hub_script']}" if run else path.stem
    listing = Listing(
        format="state-dict",
        algorithm=next(
            (name.upper() for name in _CLEANRL_ALGORITHMS if name in re.split(r"[\W_]", script)), None
        ),
        seed=int(run["seed"] or run["hub_seed"]) if run else None,
    )
    try:
        network = _network(shapes, None, path)
    except UsageError as error:
        return listing._replace(problem=str(error))
    return listing._replace(
        algorithm="BC" if _is_drex_clone(network) else listing.algorithm,
        env=game_in_path(path) if network.sees_images(shapes) else None,
        takes=describe_sizes(network, shapes),
    )


def describe_state_dict(path: Path, overrides: Overrides) -> SavedAgent:
    everything = tensor_shapes(path)
    group, shapes = select_group(everything)
    if overrides.network is not None:
        agent = _own_network(path, overrides.network)
    else:
        agent = _guessed_network(path, shapes, overrides)
    several = len({name.rpartition("/")[0] for name in everything if name.endswith("weight")}) > 1
    notes = (
        (f"The file holds several networks, and '{group}' was taken to be the policy.",) if several else ()
    )
    return replace(agent, notes=(*notes, *agent.notes))


def select_group(tensors: Mapping[str, T]) -> tuple[str, dict[str, T]]:
    """The policy's part of a file that may also hold critics, target networks and optimisers."""
    groups = dict.fromkeys(name.rpartition("/")[0] for name in tensors if name.endswith("weight"))

    def rank(group: str) -> tuple[bool, bool]:
        return bool(re.search("target|critic|value|qf", group)), not re.search("actor|policy|agent", group)

    chosen = min(groups, key=rank, default="")
    parts = {name: name.rpartition("/") for name in tensors}
    return chosen, {
        _WRAPPED.sub("", part[2]): tensors[name] for name, part in parts.items() if part[0] == chosen
    }


def _guessed_network(path: Path, shapes: Shapes, overrides: Overrides) -> SavedAgent:
    if overrides.activation not in (None, *ACTIVATIONS):
        raise UsageError(
            f"There is no activation '{overrides.activation}'. Choose from: {', '.join(ACTIVATIONS)}."
        )
    network = _network(shapes, overrides.activation, path)
    if _is_drex_clone(network):
        return _drex_clone(path, network, shapes, overrides)
    activation = network.to_actions[0].activation
    hidden = f"{activation} between its layers" if activation else "no hidden layers"
    chosen = "as asked" if overrides.activation else "a guess"
    note = (
        f"The file holds only weights, so it was run with {hidden} ({chosen}), and its outputs were "
        f"taken to be {describe_head(network)}."
    )
    return replace(
        bare_agent("state-dict", {"weights": path}, network, shapes, guessed=True),
        # CleanRL's PPO for continuous actions normalises in a wrapper whose statistics it does not save.
        normalised=True if "actor_logstd" in shapes else None,
        notes=(note,),
        alternatives=tuple(
            Alternative(label=f"With {other} activations", overrides=replace(overrides, activation=other))
            for other in ("relu", "tanh")
            if activation and other != activation
        ),
    )


def _drex_clone(path: Path, network: Network, shapes: Shapes, overrides: Overrides) -> SavedAgent:
    game = game_of_env(overrides.env or game_in_path(path) or "")
    network = replace(network, head="categorical", blank_rows=MASKED_ROWS.get(game, []))
    shown = "with the score blanked out" if network.blank_rows else "whole, as no mask is known for this game"
    return replace(
        bare_agent("state-dict", {"weights": path}, network, shapes, guessed=True),
        atari_pipeline="baselines",
        greedy_on_atari=True,
        normalised=False,
        notes=(f"Its layers are named like D-REX's cloned policy, so it was shown frames {shown}.",),
    )


def _own_network(path: Path, reference: str) -> SavedAgent:
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference):
        raise UsageError(f"'{reference}' does not name a class. Write it as module:Class.")
    user_code.resolve(reference)
    return SavedAgent(
        kind="own-network",
        files={"weights": path},
        options={"class": reference},
        observation_space=None,
        action_spaces=(),
        facts=(Fact(section="Network", name="Class", value=reference, source="your choice"),),
    )


def _network(shapes: Shapes, activation: str | None, path: Path) -> Network:
    try:
        return guess_network(shapes, activation)
    except ValueError as error:
        raise UsageError(
            f"The network in {path} cannot be worked out from its weights: {error}. "
            "Give its class with --import MODULE --network MODULE:Class."
        ) from error


def _is_drex_clone(network: Network) -> bool:
    return [layer.weight for layer in network.to_actions] == _DREX_LAYERS and network.to_actions[0].stride > 1
