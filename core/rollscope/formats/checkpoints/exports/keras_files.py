"""Dense Keras models in `.h5` and `.keras` files, read without Keras or TensorFlow."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.formats import limits
from rollscope.formats.checkpoints.exports.agents import Files, GraphReader
from rollscope.formats.checkpoints.interface import FoundFile, Listing
from rollscope.formats.checkpoints.state_dicts import recognise_state_dict
from rollscope.formats.items import Item
from rollscope.formats.keras_weights import layer_weights, open_hdf5
from rollscope.policies.exported import Graph
from rollscope.policies.operations import Recorder, UnknownOperationError, Value

Config = Mapping[str, Any]
_GROUPS = {
    "dense": "Dense",
    "batch_normalization": "BatchNormalization",
    "layer_normalization": "LayerNormalization",
}
_ACTIVATIONS = ("relu", "tanh", "elu", "selu", "gelu", "sigmoid", "silu", "softplus", "mish")
_MERGES = {"Add": "add", "Subtract": "sub", "Multiply": "mul", "math.multiply": "mul"}
_ONLY_IN_TRAINING = ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout")


def recognise_keras(file: FoundFile) -> Listing | Item | None:
    """Data sets are HDF5 files too, and `save_weights` writes bare weights."""
    if file.opening.startswith(b"\x89HDF") and find_spec("h5py"):
        # A damaged file goes on, to be listed with its problem.
        with file.path.open("rb") as data, suppress(OSError), open_hdf5(data, file.path) as content:
            if "model_config" not in content.attrs:
                is_weights = "layer_names" in content.attrs or "vars" in content
                return recognise_state_dict(file) if is_weights else None
    return _WHOLE_MODELS.recognise(file)


def read_keras(files: Files) -> Graph:
    model, weights = _read_model(files["weights"])
    recorder, values, last = Recorder(), dict[str, Value](), list[Any]()
    for layer in model["layers"]:
        config = layer["config"]
        name, shape = config["name"], config.get("batch_shape") or config.get("batch_input_shape")
        is_input = layer["class_name"] == "InputLayer"
        if is_input or not values:
            shape = shape or model["build_input_shape"]
            last = [recorder.input(name if is_input else "input", [side or 1 for side in (1, *shape[1:])])]
        if not is_input:
            calls = layer.get("inbound_nodes")
            if calls and len(calls) > 1:
                raise UnknownOperationError(f"its layer '{name[:60]}' is used twice")
            inputs = list(_inputs(calls[0], values)) if calls else last
            own = [recorder.weight(f"{name}.{place}", one) for place, one in enumerate(weights.get(name, ()))]
            last = [_layer(recorder, layer["class_name"], config, inputs, own)]
        values[name] = last[0]
    return recorder.graph(list(_inputs(model["output_layers"], values)) if "output_layers" in model else last)


def _read_model(path: Path) -> tuple[Config, Mapping[str, Sequence[Array]]]:
    """Its config, and the weights of each layer by name."""
    data, text = limits.read_limited(path, limits.MAX_FILE_BYTES), None
    if data.startswith(b"PK"):
        with limits.open_zip(path) as archive:
            text = limits.read_entry(archive, "config.json", limits.MAX_CONFIG_BYTES, source=path)
            data = limits.read_entry(archive, "model.weights.h5", limits.MAX_UNPACKED_BYTES, source=path)
    with open_hdf5(io.BytesIO(data), path) as content:
        saved = json.loads(text or content.attrs["model_config"])
        if saved["class_name"] not in ("Sequential", "Functional", "Model"):
            raise UnknownOperationError(
                f"its class, {saved['class_name'][:60]}, is code that it does not hold"
            )
        weights = layer_weights(content)
    model = saved["config"] if isinstance(saved["config"], dict) else {"layers": saved["config"]}
    if text is None:
        return model, weights
    named: dict[str, list[Array]] = {}
    for group, kind in _GROUPS.items():
        names = [layer["config"]["name"] for layer in model["layers"] if layer["class_name"] == kind]
        named.update(zip(names, (weights[key] for key in weights if key.split()[0] == group), strict=True))
    return model, named


def _inputs(part: Any, values: Mapping[str, Value]) -> Iterator[Any]:
    """The tensors and numbers in a layer's call, as Keras 2 or Keras 3 writes it."""
    match part:
        case {"config": {"keras_history": history}}:
            yield values[history[0]]
        case {"args": arguments, "kwargs": keywords} if not keywords.get("training"):
            yield from _inputs(arguments, values)
        case [str(name), int(), int(), *rest] if not any(one.get("training") for one in rest):
            yield values[name]
            yield from _inputs([one["y"] for one in rest if "y" in one], values)
        case int() | float():
            yield part
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": numbers}}:
            yield np.array(numbers, np.float32)
        case [float(), *_]:
            yield np.array(part, np.float32)
        case list():
            for one in part:
                yield from _inputs(one, values)
        case _:
            raise UnknownOperationError("a layer is called in training mode, or with more than tensors")


def _layer(recorder: Recorder, kind: str, config: Config, inputs: list[Any], weights: list[Value]) -> Any:
    call, x = recorder.call, inputs[0]
    kind = config["function"] if kind == "TFOpLambda" else kind
    is_on_last_axis = isinstance(x, Value) and np.ravel(config.get("axis", -1)).tolist() in (
        [-1],
        [x.example.ndim - 1],
    )
    match kind:
        case "Dense" if len(weights) == 1 + config.get("use_bias", True):
            summed = reduce(partial(call, "add"), weights[1:], call("matmul", x, weights[0]))
            return _activated(recorder, config["activation"], summed)
        case "Activation":
            return _activated(recorder, config["activation"], x)
        case "ReLU" if not config["threshold"]:
            leaky = call("leaky_relu", x, config["negative_slope"])
            return leaky if config["max_value"] is None else call("clamp", leaky, None, config["max_value"])
        case "LeakyReLU":
            return call("leaky_relu", x, config.get("negative_slope", config.get("alpha")))
        case "ELU":
            return call("elu", x, config["alpha"])
        case "Softmax" if is_on_last_axis:
            return call("softmax", x, -1)
        case "Flatten" if config.get("data_format") != "channels_first":
            return call("flatten", x, 1)
        case "Reshape":
            return call("reshape", x, [1, *config["target_shape"]])
        case "BatchNormalization" if is_on_last_axis and len(weights) == 4:
            return call("batch_norm", x, *weights, False, 0, config["epsilon"])
        case "LayerNormalization" if is_on_last_axis and len(weights) == 2 and not config.get("rms_scaling"):
            return call("layer_norm", x, [0], *weights, config["epsilon"])
        case "Concatenate":
            return call("cat", inputs, config["axis"])
        case _ if kind in _MERGES:
            return reduce(partial(call, _MERGES[kind]), inputs)
        case _ if kind in _ONLY_IN_TRAINING:
            return x
    reason = "is code, which is never run" if kind == "Lambda" else "is not read"
    raise UnknownOperationError(f"its {kind[:60]} layer '{config['name'][:60]}' {reason}")


def _activated(recorder: Recorder, name: Any, x: Value) -> Any:
    name = "silu" if name == "swish" else name
    if name in ("softmax", "log_softmax", "leaky_relu"):
        return recorder.call(name, x, 0.2 if name == "leaky_relu" else -1)
    if name != "linear" and name not in _ACTIVATIONS:
        raise UnknownOperationError(f"its activation {str(name)[:60]} is not read")
    return x if name == "linear" else recorder.call(name, x)


_WHOLE_MODELS = GraphReader(
    name="keras",
    read=read_keras,
    fix="Save a model of standard dense layers with model.save, or export it to ONNX.",
).format()
FORMAT = replace(_WHOLE_MODELS, recognise=recognise_keras)
