"""A team's model file: a `torch.save` of `{init_dict, agent_params[, coach_params]}`. Imports no torch.

Only the actors are needed, so a file without its critics and optimisers opens too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.torch_files import read_structure
from rollscope.policies.team_actors import Weights

FORMAT = 1
OWN_ENTRY = "rollscope"
"""Rollscope's files also say which env, seed and episode they come from, so they open anywhere."""
_LAYERS = ("fc1", "ln1", "fc2", "ln2", "fc3")


@dataclass(frozen=True, kw_only=True)
class SavedActor:
    weights: Weights
    encoder: Weights | None
    action_size: int
    heads: int

    @property
    def input_size(self) -> int:
        return int(self.weights["fc1.weight"].shape[1])


@dataclass(frozen=True, kw_only=True)
class TeamModel:
    algorithm: str
    actors: tuple[SavedActor, ...]
    coach: Weights | None
    discrete: bool
    """Every agent's actions are discrete."""
    settings: Mapping[str, Any]
    """Its `init_dict`."""
    own: Mapping[str, Any]
    """Its `OWN_ENTRY`; empty in other people's files."""


def read_team_model(path: Path, *, with_numbers: bool = True) -> TeamModel:
    content = read_structure(path, with_numbers=with_numbers)
    try:
        own = dict(content.get(OWN_ENTRY, {}))
        if own.get("format", FORMAT) > FORMAT:
            raise FormatError(f"{path} was saved by a newer Rollscope. Upgrade to open it.")
        settings, agents = dict(content["init_dict"]), content["agent_params"]
        described = settings["agent_init_params"]
        if not agents or len(agents) != len(described):
            raise ValueError(f"it describes {len(described)} agents and holds {len(agents)}")
        actors = tuple(_actor(*pair, len(agents)) for pair in zip(agents, described, strict=True))
        coach = _network(content["coach_params"]["model"]) if "coach_params" in content else None
        if coach and coach["fc1.weight"].shape[1] != sum(actor.input_size for actor in actors):
            raise ValueError("its coach does not read its agents' observations")
        return TeamModel(
            algorithm=str(settings["alg_types"][0])[:40],
            actors=actors,
            coach=coach,
            discrete=bool(settings.get("use_discrete_action", settings.get("discrete_action"))),
            settings=settings,
            own=own,
        )
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FormatError(
            f"{path} is not a whole model file of a team: {cause}. Copy it again, or choose another model."
        ) from error


def _actor(agent: Mapping[str, Any], described: Mapping[str, Any], team_size: int) -> SavedActor:
    weights = _network(agent["policy"])
    size, heads = int(described["num_out_pol"]), int(described.get("num_head_pol", 1))
    outputs = len(weights["fc3.bias"])
    # Where agents differ, each head is as long as the longest action.
    if heads not in (1, team_size) or outputs % heads or not 0 < size <= outputs // heads:
        raise ValueError(f"an actor has {outputs} outputs for {heads} × {size} actions")
    return SavedActor(
        weights=weights, encoder=_floats(agent.get("f_e", {})) or None, action_size=size, heads=heads
    )


def _network(saved: Mapping[str, Any]) -> Weights:
    weights = _floats(saved)
    width, inputs = weights["fc1.weight"].shape
    outputs = len(weights["fc3.weight"])
    shapes = dict(
        zip(_LAYERS, ((width, inputs), (width,), (width, width), (width,), (outputs, width)), strict=True)
    )
    if "emb.bias" in weights:
        shapes["emb"] = (max(len(weights["emb.weight"]), 1), inputs)
    for layer, shape in shapes.items():
        if (weights[f"{layer}.weight"].shape, weights[f"{layer}.bias"].shape) != (shape, shape[:1]):
            raise ValueError(f"the layer {layer} does not fit the one before it")
    return weights


def _floats(saved: Mapping[str, Any]) -> Weights:
    return {name: array.astype(np.float32, copy=False) for name, array in saved.items()}
