"""Stable-Baselines 2 zips: metadata in `data`, and TensorFlow variables in an npz called `parameters`."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3, sb3_zip, tf_layers
from rollscope.formats.checkpoints.bare_networks import bare_agent, check_connected
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.saved_agent import ENTROPY_BONUS, SavedAgent
from rollscope.formats.checkpoints.tf_layers import (
    dense_stack,
    find_layer,
    nature_cnn,
    numbered,
    repeated,
    required_layer,
)
from rollscope.formats.limits import whole_number
from rollscope.formats.pickled_arrays import array_from_bytes, plain_dtype
from rollscope.policies.layers import ACTIVATIONS, Layer, Network, Shapes
from rollscope.policies.protocol import Policy
from rollscope.records import from_json
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_BY_KEYS = (
    ("SAC", "target_entropy"),
    ("TD3", "policy_delay"),
    ("DDPG", "actor_lr"),
    ("DQN", "exploration_fraction"),
    ("PPO2", "noptepochs"),
    ("PPO1", "optim_epochs"),
    ("TRPO", "cg_iters"),
    ("ACER", "replay_ratio"),
    ("ACKTR", "kfac_clip"),
    ("A2C", "n_steps"),
)


def recognise_sb2(file: FoundFile) -> Listing | None:
    if "data" not in file.entries:
        return None
    with file.open_zip() as archive:
        data, problem = sb3_zip.read_data(archive, file.path), None
        try:
            _network(data, _shapes(_read_parameters(archive, file.path)), file.path)
        except FormatError as error:
            problem = str(error)
    algorithm = _algorithm(data)
    return Listing(
        format="sb2",
        algorithm=f"{algorithm}+HER" if algorithm and "n_sampled_goal" in data else algorithm,
        seed=whole_number(data.get("seed")),
        problem=problem,
    )


def describe_sb2(path: Path, overrides: Overrides) -> SavedAgent:
    with limits.open_zip(path) as archive:
        data, shapes = sb3_zip.read_data(archive, path), _shapes(_read_parameters(archive, path))
    agent = bare_agent("sb2", {"weights": path}, _network(data, shapes, path), shapes, guessed=False)
    is_custom = not sb3_zip.module_of(data.get("policy")).startswith("stable_baselines.")
    note = "Its policy class is not Stable-Baselines' own, so the usual activations were assumed."
    return replace(
        agent,
        observation_space=sb3.saved_space(data, "observation_space", path),
        action_spaces=(sb3.saved_space(data, "action_space", path),),
        sizes_only=False,
        hides_normalisation=True,
        gamma=sb3.discount(data),
        value_caveat=ENTROPY_BONUS if _algorithm(data) == "SAC" else None,
        goal_keys=("observation", "achieved_goal", "desired_goal") if "n_sampled_goal" in data else (),
        atari_pipeline="baselines",
        facts=(*agent.facts, *sb3.hyperparameter_facts(data, path)),
        notes=(note,) if is_custom else (),
    )


def load_sb2(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    from rollscope.policies.layered import LayeredPolicy

    path = spec.files["weights"].verified_path()
    with limits.open_zip(path) as archive:
        weights = _read_parameters(archive, path)
    return LayeredPolicy(from_json(Network, spec.options["network"]), weights, observations, actions)


def _algorithm(data: dict[str, Any]) -> str | None:
    return next((name for name, key in _BY_KEYS if key in data), None)


def _shapes(weights: dict[str, Array]) -> Shapes:
    return {name: array.shape for name, array in weights.items()}


def _read_parameters(archive: zipfile.ZipFile, path: Path) -> dict[str, Array]:
    packed = limits.read_entry(archive, "parameters", limits.MAX_UNPACKED_BYTES, source=path)
    try:
        inner = zipfile.ZipFile(io.BytesIO(packed))
        unpacked = sum(entry.file_size for entry in inner.infolist())
        limits.check_size(unpacked, limits.MAX_UNPACKED_BYTES, f"The content of {path}")
        variables = {
            name.removesuffix(".npy").removesuffix(":0"): read_npy(
                limits.read_entry(inner, name, unpacked, source=path)
            )
            for name in inner.namelist()
        }
    except limits.ZIP_ERRORS as error:
        raise FormatError(
            f"The parameters in {path} cannot be read ({error}). Save the agent again."
        ) from error
    return tf_layers.torch_layout(variables)


def read_npy(data: bytes) -> Array:
    """Unlike `np.load`, this compares the declared shape with the bytes before it allocates."""
    file = io.BytesIO(data)
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    )
    shape, fortran, dtype = read_header(file)
    return array_from_bytes(file.read(), plain_dtype(dtype.str), shape, "F" if fortran else "C")


def _network(data: dict[str, Any], shapes: Shapes, path: Path) -> Network:
    algorithm = _algorithm(data)
    try:
        if data.get("normalize_observations"):
            raise ValueError("it normalises observations inside its graph")
        if algorithm == "DQN":
            network, scope = _q_network(shapes, _activation(data, "relu")), "deepq/model/"
        elif algorithm in ("SAC", "TD3", "DDPG"):
            network, scope = _actor(shapes, _activation(data, "relu"), algorithm == "SAC"), "model/pi/"
        else:
            network, scope = _actor_critic(shapes, _activation(data, "tanh"), algorithm != "ACER"), "model/"
        # Every actor-critic has a `q` head, and ACER never trains its `vf`.
        ignored = ("model/q/", *(("model/vf",) if algorithm == "ACER" else ()))
        tf_layers.check_all_used(
            network, (n for n in shapes if n.startswith(scope) and not n.startswith(ignored))
        )
        check_connected(network, shapes)
    except ValueError as error:
        raise FormatError(
            f"{path} cannot be run: {error}. Only Stable-Baselines' feed-forward MLP and CNN policies are; "
            "for any other, pass a function to rollscope.roll_out."
        ) from error
    return network


def _activation(data: dict[str, Any], default: str) -> str:
    """Read from the text beside the pickle, such as `<function relu at 0x7f3c>`."""
    arguments = data.get("policy_kwargs")
    if not isinstance(arguments, dict) or "act_fun" not in arguments:
        return default
    named = re.match(r"<function (\w+) ", str(arguments["act_fun"]))
    if named is None or named[1] not in ACTIVATIONS or named[1] == "leaky_relu":  # Its slope is not torch's.
        raise ValueError("its activation function is not supported")
    return named[1]


def _actor_critic(shapes: Shapes, activation: str, has_critic: bool) -> Network:
    def branch(name: str) -> tuple[Layer, ...]:
        return (
            *dense_stack(shapes, "model/", numbered(f"{name}_fc"), activation),
            required_layer(shapes, f"model/{name}"),
        )

    is_gaussian = "model/pi/logstd" in shapes
    return Network(
        trunk=nature_cnn(shapes, "model/")
        or dense_stack(shapes, "model/", numbered("shared_fc"), activation),
        actor=branch("pi"),
        critic=branch("vf") if has_critic else (),
        head="gaussian" if is_gaussian else "categorical",
        log_deviation="model/pi/logstd" if is_gaussian else None,
        channels_last=True,
    )


def _actor(shapes: Shapes, activation: str, is_stochastic: bool) -> Network:
    hidden = dense_stack(shapes, "model/pi/", numbered("fc"), activation)
    # SAC's V(s) is a separate network. The others have only Q(s, a), which is left out.
    value = find_layer(shapes, "model/values_fn/vf/vf")
    return Network(
        actor=(*hidden, required_layer(shapes, "model/pi/dense", "model/pi/pi")),
        critic=(*dense_stack(shapes, "model/values_fn/vf/", numbered("fc"), activation), value)
        if value
        else (),
        head="squashed_gaussian" if is_stochastic else "tanh",
        deviation_layer=required_layer(shapes, "model/pi/dense_1") if is_stochastic else None,
    )


def _q_network(shapes: Shapes, activation: str) -> Network:
    def stream(name: str) -> tuple[Layer, ...]:
        layers = dense_stack(shapes, f"deepq/model/{name}/", repeated("fully_connected"), activation)
        return (*layers[:-1], replace(layers[-1], activation=None)) if layers else ()

    if not stream("action_value"):
        raise ValueError("it has no action values")
    return Network(
        trunk=nature_cnn(shapes, "deepq/model/action_value/"),
        actor=stream("action_value"),
        critic=stream("state_value"),
        head="action_values",
        channels_last=True,
    )


FORMAT = CheckpointFormat(
    recognise=recognise_sb2, describe=describe_sb2, load=load_sb2, runs_on_cuda=lambda _: True
)
