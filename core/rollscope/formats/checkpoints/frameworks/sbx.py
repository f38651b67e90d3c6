"""SBX's zips: Stable-Baselines3's metadata, with a pickled policy that holds Flax parameters."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3, sb3_zip
from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.pickled_arrays import array_from_bytes
from rollscope.formats.restricted_pickle import Inert
from rollscope.policies import distributions
from rollscope.policies.chain import Chain, ChainPolicy, Continuous, Discrete, Step, in_turn
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_ALGORITHMS = {"ppo": "PPO", "sac": "SAC", "tqc": "TQC", "dqn": "DQN", "crossq": "CrossQ"}


def _recognise(file: FoundFile) -> Listing | None:
    """It is shown the zips in which Stable-Baselines3's format found no weights."""
    with file.open_zip() as archive:
        data = sb3_zip.read_data(archive, file.path)
    if not (module := sb3_zip.module_of(data.get("policy_class"))).startswith("sbx."):
        raise FormatError(f"{file.path} holds no weights ({sb3_zip.WEIGHTS_ENTRY}). Save the agent again.")
    return Listing(
        format="sbx",
        algorithm=_ALGORITHMS.get(module.split(".")[1]) or sb3_zip.algorithm_name(data),
        seed=limits.whole_number(data.get("seed")),
        step=limits.whole_number(data.get("num_timesteps")),
    )


def _describe(path: Path, overrides: Overrides) -> SavedAgent:
    _read_chain(path)
    agent = sb3.describe_sb3(path, overrides)
    facts = tuple(fact for fact in agent.facts if fact.name != "Algorithm")
    return replace(agent, kind="sbx", options={}, obstacle=None, value_caveat=None, facts=facts)


def _load(spec: PolicySpec, _: Space, actions: Space) -> Policy:
    chain, observations = _read_chain(spec.files["weights"].verified_path())
    return ChainPolicy(chain, observations, actions)


def _read_chain(path: Path) -> tuple[Chain, Space]:
    """With the saved observation space, which gives the order of a dict's parts."""
    with limits.open_zip(path) as archive:
        data = sb3_zip.read_data(archive, path)
    seen, taken = (sb3.saved_space(data, key, path) for key in ("observation_space", "action_space"))
    with chains.explained(path, "SBX"):
        policy = sb3.unpickled(data, "policy", path).attributes
        part = "actor" if "actor" in policy else "qf"
        network, layers = policy[part], policy[f"{part}_state"].attributes["params"]["params"]
        if not network.name.startswith("sbx.") or ".crossq." in network.name:
            raise ValueError(f"its network, {network.name}, is not supported")
        if other := [name for name in layers if not name.startswith(("Dense_", "log_std"))]:
            raise ValueError(f"it has a {other[0].rpartition('_')[0]}, and only dense layers are supported")
        count = len(layers) - ("log_std" in layers)
        dense = [_dense(layers[f"Dense_{index}"]) for index in range(count)]
        head: Discrete | Continuous
        if not isinstance(taken, spaces.Box):
            head = Discrete(dense.pop(), are_values=part == "qf")
        elif "log_std" in layers:
            head = Continuous(dense.pop(), chains.constant(np.exp(_array(layers["log_std"]))))
        else:
            spread = None
            if ".td3." not in network.name:
                bounds = (network.attributes[f"log_std_{end}"] for end in ("min", "max"))
                spread = in_turn(dense.pop(), chains.exp_within(*bounds))
            head = Continuous(
                dense.pop(), spread, "always", lambda unit: distributions.from_unit_box(unit, taken)
            )
        activation = chains.activation_step(_function_name(network.attributes.get("activation_fn")))
        inputs = len(_array(layers["Dense_0"]["kernel"]))
        chain = Chain(inputs, [step for layer in dense for step in (layer, activation)], [head])
        chain.action_spaces()
    return chain, seen


def _array(saved: Inert) -> Array:
    """JAX pickles an array as the parts of a NumPy one."""
    assert saved.arguments is not None
    _, shape, dtype, is_fortran, data = saved.arguments[2]
    return array_from_bytes(data, dtype, shape, "F" if is_fortran else "C")


def _dense(layer: dict[str, Inert]) -> Step:
    kernel, bias = _array(layer["kernel"]), _array(layer["bias"])
    return lambda values: values @ kernel + bias


def _function_name(function: Any) -> str:
    """A plain function is pickled by its name, and a jitted one with its name."""
    if function is None:
        return "relu"  # The only one, before off-policy agents had a choice.
    if not function.name.startswith(("jax", "flax")):
        return "a function of your own"
    name = (
        function.attributes.get("__name__") or function.attributes.get("function_name") or function.short_name
    )
    return "gelu_tanh" if name == "gelu" else str(name)  # JAX approximates by default.


FORMAT = CheckpointFormat(recognise=_recognise, describe=_describe, load=_load)
