"""Dense Keras models in `.h5` and `.keras` files, read without Keras or TensorFlow."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import missing_extra
from rollscope.formats import limits
from rollscope.formats.checkpoints.exports.agents import Files, GraphReader
from rollscope.formats.checkpoints.interface import FoundFile
from rollscope.policies.exported import Graph
from rollscope.policies.operations import Recorder, UnknownOperationError, Value

Config = Mapping[str, Any]
_GROUPS = {
    "dense": "Dense",
    "batch_normalization": "BatchNormalization",
    "layer_normalization": "LayerNormalization",
}
_VARIABLE = re.compile(r"(?:layers|_layer_checkpoint_dependencies)[/\\]([a-z_]+?)(?:_(\d+))?/vars/(\d+)")
_ACTIVATIONS = ("relu", "tanh", "elu", "selu", "gelu", "sigmoid", "silu", "softplus", "mish")
_MERGES = {"Add": "add", "Subtract": "sub", "Multiply": "mul", "math.multiply": "mul"}
_ONLY_IN_TRAINING = ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout")


def is_keras(file: FoundFile) -> bool:
    """Data sets are HDF5 files too."""
    if file.is_zip:
        return "model.weights.h5" in file.entries
    with _h5py(file.path).File(file.path, "r", locking=False) as content:
        return bool({"model_config", "layer_names"} & {*content.attrs}) or {"layers", "vars"} <= {*content}


def read_keras(files: Files) -> Graph:
    model, layers, weights = _read_model(files["weights"])
    recorder, values, last = Recorder(), dict[str, Value](), list[Any]()
    for layer in layers:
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


def _read_model(path: Path) -> tuple[Config, Sequence[Config], Mapping[str, Sequence[Array]]]:
    """Its config, its layers, and the weights of each layer by name."""
    data, text = limits.read_limited(path, limits.MAX_FILE_BYTES), None
    if data.startswith(b"PK"):
        with limits.open_zip(path) as archive:
            text = limits.read_entry(archive, "config.json", limits.MAX_CONFIG_BYTES, source=path)
            data = limits.read_entry(archive, "model.weights.h5", limits.MAX_UNPACKED_BYTES, source=path)
    with _h5py(path).File(io.BytesIO(data), "r") as content:
        if text is None and "model_config" not in content.attrs:
            raise UnknownOperationError("it holds weights alone, as save_weights writes them, and no layers")
        saved = json.loads(text or content.attrs["model_config"])
        if saved["class_name"] not in ("Sequential", "Functional", "Model"):
            raise UnknownOperationError(
                f"its class, {saved['class_name'][:60]}, is code that it does not hold"
            )
        model = saved["config"] if isinstance(saved["config"], dict) else {"layers": saved["config"]}
        arrays, weights = _arrays(content, len(data)), defaultdict[str, list[Array]](list)
        if text is None:
            for name in (layer["config"]["name"] for layer in model["layers"]):
                listed = arrays.get(f"model_weights/{name}", ())
                parts = [one.decode() if isinstance(one, bytes) else one for one in listed]
                weights[name] = [arrays[f"model_weights/{name}/{part}"] for part in parts]
            return model, model["layers"], weights
    # Here the layers of each class are numbered in their order, whatever their names.
    found = [(m[1], int(m[2] or 0), int(m[3]), m[0]) for m in map(_VARIABLE.fullmatch, arrays) if m]
    for group, kind in _GROUPS.items():
        names = [layer["config"]["name"] for layer in model["layers"] if layer["class_name"] == kind]
        numbers = sorted({number for own, number, *_ in found if own == group})
        for name, number in zip(names, numbers, strict=True):
            weights[name] = [arrays[one[3]] for one in sorted(found) if one[:2] == (group, number)]
    return model, model["layers"], weights


def _arrays(content: Any, size: int) -> dict[str, Any]:
    """Each data set, and each group's list of weights. Links, and data in other files, are not followed."""
    found = {}

    def read(name: str, part: Any) -> None:
        if not hasattr(part, "shape"):
            found[name] = part.attrs.get("weight_names", ())
        elif not (part.external or part.is_virtual or part.compression) and part.nbytes <= size:
            found[name] = np.asarray(part[()])

    content.visititems(read)
    return found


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


def _h5py(path: Path) -> Any:
    try:
        import h5py
    except ImportError as error:
        raise missing_extra(f"Opening {path}", "keras") from error
    return h5py


FORMAT = GraphReader(
    name="keras",
    read=read_keras,
    claims=is_keras,
    fix="Save a model of standard dense layers with model.save, or export it to ONNX.",
).format()
