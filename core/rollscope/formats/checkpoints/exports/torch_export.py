"""Programs from `torch.export.save`, read from their JSON graph and raw weights, and never their pickles."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollscope.formats import limits
from rollscope.formats.checkpoints.exports.agents import Files, GraphReader
from rollscope.policies.exported import Graph
from rollscope.policies.operations import Recorder, UnknownOperationError, Value

_TYPES = {1: "u1", 4: "<i4", 5: "<i8", 6: "<f2", 7: "<f4", 8: "<f8", 12: "?"}
_POSITIONAL = 1


def read_program(files: Files) -> Graph:
    path, recorder = files["weights"], Recorder()
    with limits.open_zip(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        if f"{root}/data/weights/model_weights_config.json" not in archive.namelist():
            raise UnknownOperationError("it is compiled, or is from an early version of torch.export")

        def read(name: str) -> bytes:
            return limits.read_entry(archive, f"{root}/{name}", limits.MAX_METADATA_BYTES, source=path)

        program, weights = json.loads(read("models/model.json"))["graph_module"], {}
        for folder in ("weights", "constants"):
            for name, entry in json.loads(read(f"data/{folder}/model_{folder}_config.json"))[
                "config"
            ].items():
                if entry["use_pickle"]:
                    raise UnknownOperationError(f"its '{name[:60]}' is a pickled object")
                weights[name] = _tensor(read(f"data/{folder}/{entry['path_name']}"), entry["tensor_meta"])

    graph, values = program["graph"], dict[str, Any]()
    for kind, spec in (item for one in program["signature"]["input_specs"] for item in one.items()):
        if kind == "user_input":
            name = spec["arg"]["as_tensor"]["name"]
            sides = [side.get("as_int", 1) for side in graph["tensor_values"][name]["sizes"]]
            values[name] = recorder.input(name, [1, *sides[1:]] if len(sides) == 2 else sides)
        elif kind != "constant_input":
            name = spec[f"{kind}_name"]
            values[spec["arg"]["name"]] = recorder.weight(name, weights[name])
    for node in graph["nodes"]:
        operation = node["target"].removeprefix("torch.ops.aten.").partition(".")[0]
        if operation.startswith("_assert"):
            continue
        given = [(one["name"], _argument(one["arg"], values), one["kind"]) for one in node["inputs"]]
        arguments = [value for _, value, kind in given if kind == _POSITIONAL]
        if operation == "sym_size":
            values[node["outputs"][0]["as_sym_int"]["as_name"]] = arguments[0].example.shape[arguments[1]]
            continue
        result = recorder.call(
            operation, *arguments, **{name: v for name, v, kind in given if kind != _POSITIONAL}
        )
        names = [part["name"] for one in node["outputs"] for part in one.get("as_tensors") or one.values()]
        values.update(zip(names, [result] if isinstance(result, Value) else result, strict=True))
    if any("user_output" not in spec for spec in program["signature"]["output_specs"]):
        raise UnknownOperationError("it changes its own buffers")
    return recorder.graph([_argument(output, values) for output in graph["outputs"]])


def _argument(argument: Mapping[str, Any], values: Mapping[str, Any]) -> Any:
    ((kind, content),) = argument.items()
    match kind:
        case "as_tensor":
            return values[content["name"]]
        case "as_tensors":
            return [values[one["name"]] for one in content]
        case "as_name":
            return values[content]
        case "as_sym_int":
            return _argument(content, values)
        case "as_sym_ints":
            return [_argument(one, values) for one in content]
        case "as_scalar_type":
            return content - 1  # These count from 1, and torch's own from 0.
        case "as_float":
            return float(content)  # Infinity is written as text.
    return None if kind in ("as_none", "as_device", "as_layout") else content


def _tensor(data: bytes, layout: Mapping[str, Any]) -> Any:
    kind = np.dtype(_TYPES[layout["dtype"]])
    shape, strides = ([side["as_int"] for side in layout[key]] for key in ("sizes", "strides"))
    # The constructor checks that every element lies inside the data.
    offset = layout["storage_offset"]["as_int"] * kind.itemsize
    return np.ndarray(shape, kind, data, offset, [stride * kind.itemsize for stride in strides])


FORMAT = GraphReader(name="torch-export", read=read_program).format()
