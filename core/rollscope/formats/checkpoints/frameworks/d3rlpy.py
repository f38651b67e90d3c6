"""d3rlpy's `.d3` files: a pickle of the algorithm's config and of what `torch.save` made of its networks."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from rollscope.episode import Array
from rollscope.formats import limits
from rollscope.formats.checkpoints.bare.saved_values import Values, flattened
from rollscope.formats.checkpoints.bare.trainers.d3rlpy import config_settings
from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.frameworks.chains import Framework, Settings, Training, Weights
from rollscope.formats.restricted_pickle import load_pickle
from rollscope.formats.torch_files import tensors_from_bytes
from rollscope.policies.chain import Chain, Continuous, Discrete, Step, in_turn
from rollscope.policies.reading import ActionRange

_ON_VALUES = ("dqn", "double_dqn", "nfq", "discrete_cql")
_SQUASHED = ("sac", "cql", "cal_ql")
_LOG_DEVIATIONS = {"iql": (-5.0, 2.0), "awac": (-6.0, 0.0)}


def _read_file(path: Path) -> dict[str, Any]:
    saved = load_pickle(limits.read_limited(path, limits.MAX_FILE_BYTES), source=path)
    with chains.explained(path, "d3rlpy"):
        config = json.loads(saved["config"][: limits.MAX_METADATA_BYTES])
        return {"config": flattened(config), "tensors": tensors_from_bytes(saved["torch"], source=path)}


def _read_training(_: Path, content: dict[str, Any]) -> Training:
    return Training(
        algorithm=content["config"]["config/type"][:40].upper().replace("_PLUS_", "+").replace("_", " ")
    )


def _read_chain(content: dict[str, Any], _: Settings) -> Chain:
    config: Values = content["config"]
    kind, said = config["config/type"], config_settings(config, "its config")
    group = "q_funcs/" if kind in _ON_VALUES else "imitator/" if kind in ("bc", "discrete_bc") else "policy/"
    own = {
        name.removeprefix(group): one for name, one in content["tensors"].items() if name.startswith(group)
    }
    weights, activation = Weights(own), said.reading.activation
    steps: list[Step] = []
    if saved := said.scaler:
        steps.append(chains.scaler(saved.scaler.centre, np.sqrt(saved.scaler.variance) + saved.epsilon))
    head: Discrete | Continuous
    if kind in _ON_VALUES:
        head = Discrete(_mean_values(weights, activation, config["action_size"]), are_values=True)
    else:
        steps += weights.mlp("_encoder._layers.", activation)
        if kind.startswith("discrete"):
            head = Discrete(weights.dense("_fc."))
        else:
            given = said.action_range or ActionRange(scale=[1.0], bias=[0.0])
            scale, bias = np.array([given.scale, given.bias], np.float32)
            head = _continuous(weights, kind, lambda actions: actions.clip(-1, 1) * scale + bias)
    return Chain(weights.inputs(), steps, [head])


def _mean_values(weights: Weights, activation: str | None, actions: int) -> Step:
    """Over its Q networks, and over each one's quantiles if it has any."""
    members: list[Step] = []
    while f"{len(members)}._fc.weight" in weights:
        prefix = f"{len(members)}._"
        members.append(
            in_turn(*weights.mlp(f"{prefix}encoder._layers.", activation), weights.dense(f"{prefix}fc."))
        )

    def values(inputs: Array) -> Array:
        each = np.stack([member(inputs).reshape(len(inputs), actions, -1) for member in members])
        mean: Array = each.mean(axis=(0, 3))
        return mean

    return values


def _continuous(weights: Weights, kind: str, scale: Step) -> Continuous:
    mean = weights.dense("_mu." if "_mu.weight" in weights else "_fc.")
    if kind in _LOG_DEVIATIONS:
        low, high = _LOG_DEVIATIONS[kind]
        deviation = np.exp(low + (high - low) * special.expit(weights.take("_logstd")))
        return Continuous(in_turn(mean, np.tanh), chains.constant(deviation), scale=scale)
    spread = (
        in_turn(weights.dense("_logstd."), chains.exp_within(-20, 2)) if "_logstd.weight" in weights else None
    )
    return Continuous(mean, spread if kind in _SQUASHED else None, "always", scale)


FORMAT = Framework(
    kind="d3rlpy", name="d3rlpy", read_training=_read_training, read_chain=_read_chain, read_file=_read_file
).format()
