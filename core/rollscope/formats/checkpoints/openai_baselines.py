"""Actor-critic checkpoints of OpenAI Baselines, in joblib form and as TensorFlow 1 Saver files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints import tf_layers, tf_saver
from rollscope.formats.checkpoints.bare_networks import bare_agent, check_connected, describe_sizes
from rollscope.formats.checkpoints.env_names import game_in_path
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.policies.layers import Layer, Network, Shapes
from rollscope.policies.protocol import Policy
from rollscope.records import from_json
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_OPTIMISER_STATE = re.compile(r"/(Adam|RMSProp|ExponentialMovingAverage)(_\d+)?$")


class _Contents(NamedTuple):
    files: dict[str, Path]
    shapes: Shapes
    scope: str
    """Such as `ppo2_model/`."""
    has_statistics: bool


def recognise_baselines(file: FoundFile) -> Listing | None:
    """None for the many joblib and Saver files that hold something else."""
    path = file.path
    try:
        contents = _contents(path)
    except FormatError as error:
        is_ours = b"_model/pi/" in file.opening
        return Listing(format="baselines", algorithm="PPO2", problem=str(error)) if is_ours else None
    if contents is None:
        return None
    listing = Listing(
        format="baselines", algorithm=contents.scope.removesuffix("_model/").upper()[:20] or "PPO2"
    )
    if missing := [part.name for part in contents.files.values() if not part.exists()]:
        return listing._replace(problem=f"{path} needs {missing[0]} beside it, which holds its weights.")
    try:
        network = _network(contents, path)
    except FormatError as error:
        return listing._replace(problem=str(error))
    takes = describe_sizes(network, contents.shapes)
    if network.sees_images(contents.shapes):
        return listing._replace(env=game_in_path(path), takes=takes)
    if network.head == "gaussian" and not (contents.has_statistics or _statistics_path(path).exists()):
        takes += f" If it was trained with normalisation, it also needs {_statistics_path(path).name}."
    return listing._replace(takes=takes)


def describe_baselines(path: Path, overrides: Overrides) -> SavedAgent:
    contents = _contents(path)
    if contents is None:
        raise FormatError(f"{path} is no longer a Baselines checkpoint. Scan its folder again.")
    network = _network(contents, path)
    agent = bare_agent("baselines", contents.files, network, contents.shapes, guessed=False)
    return replace(
        agent, atari_pipeline="baselines", holds_statistics=contents.has_statistics, hides_normalisation=True
    )


def load_baselines(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    from rollscope.policies.layered import LayeredPolicy

    network = from_json(Network, spec.options["network"])
    files = {role: ref.verified_path() for role, ref in spec.files.items()}
    return LayeredPolicy(network, _read_weights(files, network), observations, actions)


def _read_weights(files: Mapping[str, Path], network: Network) -> dict[str, Array]:
    path, names = files["weights"], network.weight_names
    if path.suffix == ".index" and (index := tf_saver.read_index(path)):
        shards = [files[f"shard{number}"] for number in range(len(index.shards))]
        return tf_layers.torch_layout(tf_saver.read_variables(index, shards, names))
    variables = _named(read_joblib(path))
    return tf_layers.torch_layout({name: variables[name] for name in names})


def _statistics_path(path: Path) -> Path:
    return path.with_name(f"{path.name.removesuffix('.index')}.env_stat.pkl")


def _contents(path: Path) -> _Contents | None:
    files = {"weights": path}
    if path.suffix != ".index":
        shapes = {name: array.shape for name, array in _named(read_joblib(path)).items()}
    elif index := tf_saver.read_index(path):
        shapes = {name: variable.shape for name, variable in index.variables.items()}
        files.update({f"shard{number}": shard for number, shard in enumerate(index.shards)})
    else:
        return None
    scope = next((name.removesuffix("pi/w") for name in shapes if re.fullmatch(r"(\w+/)?pi/w", name)), None)
    if scope is None:
        return None
    own = (
        name
        for name in shapes
        if name.startswith((f"{scope}pi", f"{scope}vf")) and not _OPTIMISER_STATE.search(name)
    )
    return _Contents(
        files,
        {name: tf_layers.torch_shape(name, shapes[name]) for name in own},
        scope,
        "ob_rms/mean" in shapes,
    )


def _named(content: Any) -> dict[str, Array]:
    if isinstance(content, list) and all(isinstance(array, np.ndarray) for array in content):
        content = _name_in_creation_order(content)
    if not isinstance(content, dict):
        return {}
    return {
        str(name).removesuffix(":0"): a
        for name, a in content.items()
        if isinstance(a, np.ndarray) and a.dtype.kind == "f"
    }


def _name_in_creation_order(arrays: list[Array]) -> dict[str, Array]:
    """The policy's hidden layers, the critic's if it has a copy, `pi`, perhaps `logstd`, then `vf`."""
    heads = ["pi/w", "pi/b", *(["pi/logstd"] if len(arrays) % 2 else []), "vf/w", "vf/b"]
    kernels = arrays[: -len(heads) : 2]
    if not kernels or arrays[-1].shape != (1,):
        return {}
    half = len(kernels) // 2
    has_copy = [kernel.shape for kernel in kernels[:half]] == [kernel.shape for kernel in kernels[half:]]
    # Two shared square layers look like one layer and its copy; Baselines' default is the former.
    has_copy &= half > 1 or kernels[0].shape[0] != kernels[0].shape[-1]
    own = kernels[:half] if has_copy else kernels
    if own[0].ndim == 4:
        layers = [*(f"c{number}" for number in range(1, len(own))), "fc1"]
    else:
        layers = [f"mlp_fc{number}" for number in range(len(own))]
    names = [
        f"{branch}/{layer}/{part}"
        for branch in ("pi", "vf")[: 1 + has_copy]
        for layer in layers
        for part in "wb"
    ]
    return {f"ppo2_model/{name}": array for name, array in zip([*names, *heads], arrays, strict=True)}


def _network(contents: _Contents, path: Path) -> Network:
    shapes, scope = contents.shapes, contents.scope

    def hidden(branch: str) -> tuple[Layer, ...]:
        inner = f"{scope}{branch}/"
        return tf_layers.nature_cnn(shapes, inner) or tf_layers.dense_stack(
            shapes, inner, tf_layers.numbered("mlp_fc"), "tanh"
        )

    try:
        policy, value = (tf_layers.required_layer(shapes, scope + branch) for branch in ("pi", "vf"))
        log_deviation = f"{scope}pi/logstd" if f"{scope}pi/logstd" in shapes else None
        shared = () if hidden("vf") else hidden("pi")
        network = Network(
            trunk=shared,
            actor=(*hidden("pi")[len(shared) :], policy),
            critic=(*hidden("vf"), value),
            head="gaussian" if log_deviation else "categorical",
            log_deviation=log_deviation,
            channels_last=True,
        )
        tf_layers.check_all_used(network, shapes)
        check_connected(network, shapes)
    except ValueError as error:
        raise FormatError(
            f"{path} cannot be run: {error}. Only Baselines' 'mlp' and 'cnn' networks are; for any other, "
            "pass a function to rollscope.roll_out."
        ) from error
    return network


FORMAT = CheckpointFormat(
    recognise=recognise_baselines,
    describe=describe_baselines,
    load=load_baselines,
    runs_on_cuda=lambda _: True,
)
