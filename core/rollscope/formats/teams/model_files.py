"""A team's model file: a `torch.save` of `{init_dict, agent_params[, coach_params]}`. Imports no torch.

Only the actors are needed, so a file without its critics and optimisers opens too.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited, whole_number
from rollscope.formats.teams import layout
from rollscope.formats.torch_files import read_structure
from rollscope.policies.team_actors import Weights

FORMAT = 1
OWN_ENTRY = "rollscope"
"""Rollscope's files also say which env, seed and episode they come from, so they open anywhere."""
# The research code keeps these beside the world's own options, in one file or the other.
_ENV_OPTIONS = ("use_max_speed", "episode_length", "representation")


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
    encoder = _floats(agent.get("f_e", {})) or None
    return SavedActor(weights=weights, encoder=encoder, action_size=size, heads=heads)


def _network(saved: Mapping[str, Any]) -> Weights:
    weights = _floats(saved)
    width, inputs = weights["fc1.weight"].shape
    outputs = len(weights["fc3.weight"])
    shapes = {"fc1": (width, inputs), "ln1": (width,), "fc2": (width, width), "ln2": (width,)}
    shapes["fc3"] = (outputs, width)
    if "emb.bias" in weights:
        shapes["emb"] = (max(len(weights["emb.weight"]), 1), inputs)
    for layer, shape in shapes.items():
        if (weights[f"{layer}.weight"].shape, weights[f"{layer}.bias"].shape) != (shape, shape[:1]):
            raise ValueError(f"the layer {layer} does not fit the one before it")
    return weights


def _floats(saved: Mapping[str, Any]) -> Weights:
    return {name: array.astype(np.float32, copy=False) for name, array in saved.items()}


@dataclass(frozen=True, kw_only=True)
class Origin:
    run: Path
    env: str | None
    options: Mapping[str, Any]
    source: str
    """The file that names the env."""
    seed: int | None
    episodes: int | None
    role: layout.Role


def find_origin(path: Path, model: TeamModel) -> Origin:
    is_incremental = path.parent.name == layout.INCREMENTALS
    run = path.parent.parent if is_incremental else path.parent
    episodes, role = layout.parse_model_name(path.name) or (None, "final")
    role = "step" if is_incremental else role
    own = model.own
    if isinstance(own.get("env"), str) and isinstance(own.get("options"), dict):
        seed, episodes = whole_number(own.get("seed")), whole_number(own.get("episodes"))
        env, options, source = own["env"], _plain(own["options"], path), path.name
    else:
        config, env_params = _read(run / layout.CONFIG), _read(run / layout.ENV_PARAMS)
        said = {**config, **env_params}
        env = said.get("env_name") or said.get("task_name")
        source = layout.ENV_PARAMS if "env_name" in env_params else layout.CONFIG
        options = {name: said[name] for name in _ENV_OPTIONS if said.get(name) is not None}
        options |= {"use_discrete_action": model.discrete, **_read(run / layout.WORLD_PARAMS)}
        numbered = re.fullmatch(r"seed(\d{1,18})", run.name)
        seed = whole_number(config.get("seed", int(numbered[1]) if numbered else None))
    env = env[:200] if isinstance(env, str) and env else None
    return Origin(run=run, env=env, options=options, source=source, seed=seed, episodes=episodes, role=role)


def _plain(options: Mapping[str, Any], path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(options, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise FormatError(
            f"{path} gives its env options that are not plain values. Copy it again."
        ) from error


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        content = json.loads(read_limited(path, MAX_CONFIG_BYTES))
        if not isinstance(content, dict):
            raise ValueError("it is not a table of settings")
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} cannot be read ({error}). Repair it, or move it away.") from error
    return content
