"""The checkpoint format of the clones and AIRL policies that are trained here."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare_networks import bare_agent, check_connected
from rollscope.formats.checkpoints.env_names import env_problem
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile
from rollscope.formats.checkpoints.policy_files import (
    FILE_NAMES,
    METHOD_NAMES,
    OWN,
    PolicyRecord,
    is_policy_file,
    read_policy_record,
)
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.items import Item
from rollscope.formats.plan import Fact
from rollscope.formats.torch_files import read_tensors, tensor_shapes
from rollscope.policies.layers import Shapes
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec


def _recognise(file: FoundFile) -> Item | None:
    if not (is_policy_file(file.path) or file.name in FILE_NAMES.values()):
        return None
    item = Item(path=str(file.path), kind="checkpoint", format=OWN, run=str(file.folder.path))
    try:
        record = read_policy_record(file.path)
    except FormatError as error:
        return replace(item, problem=str(error))
    return replace(
        item,
        env=record.env.id,
        algorithm=METHOD_NAMES[record.method],
        seed=record.seed,
        step=record.step,
        problem=env_problem(record.env.id),
        details={"role": "final"},
    )


def _describe(path: Path, _: Overrides) -> SavedAgent:
    record, shapes = read_policy_record(path), tensor_shapes(path)
    try:
        if record.network is None:
            agent = _mission_agent(path, shapes)
        else:
            check_connected(record.network, shapes)
            agent = bare_agent(OWN, {"weights": path}, record.network, shapes, guessed=False)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(
            f"{path} is a damaged policy file ({error}). Copy it again, or train it again."
        ) from error
    unfinished = () if record.finished else (f"Its training was stopped after {record.step:,} steps.",)
    facts = (*agent.facts, *_training_facts(record, path))
    notes = (*record.notes, *unfinished)
    return replace(agent, options={}, recorded_env=record.env, normalised=False, facts=facts, notes=notes)


def _mission_agent(path: Path, shapes: Shapes) -> SavedAgent:
    side = round((shapes["scene.weight"][1] / shapes["matches.bias"][0] - 1) ** 0.5)
    layers = "each cell matched against the mission (FiLM) → GRU memory → a softmax over discrete actions"
    return SavedAgent(
        kind=OWN,
        files={"weights": path},
        observation_space=spaces.Dict(
            image=spaces.Box(0, 255, (side, side, 3), np.uint8), mission=spaces.Text(1000)
        ),
        action_spaces=(spaces.Discrete(shapes["head.2.bias"][0]),),
        facts=(Fact(section="Network", name="Actor", value=layers, source=path.name),),
    )


def _training_facts(record: PolicyRecord, path: Path) -> list[Fact]:
    teacher = record.teacher
    lines = {"demonstrations": f"{teacher.episodes} of {', '.join(teacher.sources)}", **record.options}
    return [
        Fact(section="Hyperparameters", name=name, value=str(value)[:300], source=path.name)
        for name, value in lines.items()
    ]


def _load(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    """At the option `temperature` T, actions are drawn in proportion to π^(1/T)."""
    from rollscope.policies.layered import LayeredPolicy
    from rollscope.policies.mission_policy import MissionPolicy

    path = spec.files["weights"].verified_path()
    record, weights = read_policy_record(path), read_tensors(path)
    network, temperature = record.network, np.float32(spec.options.get("temperature", 1))
    if network is not None and network.log_deviation:
        weights[network.log_deviation] = weights[network.log_deviation] + np.log(temperature) / 2
    else:
        last = (
            (network.actor[-1].weight, network.actor[-1].bias)
            if network
            else ("head.2.weight", "head.2.bias")
        )
        weights.update({name: weights[name] / temperature for name in last if name})
    if network is not None:
        return LayeredPolicy(network, weights, observations, actions)
    assert isinstance(observations, spaces.Dict)
    decoys = record.missions if spec.options.get("wrong_mission") else ()
    try:
        return MissionPolicy(weights, record.vocabulary, (observations["image"].shape or (0,))[0], decoys)
    except RuntimeError as error:
        raise FormatError(f"{path} does not hold the layers of a BabyAI clone. Copy it again.") from error


FORMAT = CheckpointFormat(recognise=_recognise, describe=_describe, load=_load)
