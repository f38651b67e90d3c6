"""ONNX files, run by onnxruntime on one thread, with ONNX's own operators only."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, missing_extra
from rollscope.formats import limits
from rollscope.formats.checkpoints.exports.agents import Files, GraphReader
from rollscope.formats.protobuf import Fields, encode_field, read_fields
from rollscope.policies.exported import Arrays, Graph, Node
from rollscope.policies.operations import UnknownOperationError

# Field numbers, from onnx.proto.
_GRAPH, _FUNCTIONS = 7, 25
_NODES, _WEIGHTS, _INPUTS, _OUTPUTS, _SPARSE_WEIGHTS = 1, 5, 11, 12, 15
_OPERATION, _ATTRIBUTES, _DOMAIN = 4, 5, 7
_TENSORS, _SUBGRAPHS, _SPARSE_TENSORS = (5, 10), (6, 11), (22, 23)
_TENSOR_NAME, _EXTERNAL_DATA = 8, 13
_TYPES = {1: "f4", 2: "u1", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
_MOST_INPUTS = 2**24


def read_onnx(files: Files) -> Graph:
    if find_spec("onnxruntime") is None:
        raise missing_extra(f"Running {files['weights']}", "onnx")
    data, graph = _read_model(files["weights"])
    weights = {_text(weight, _TENSOR_NAME) for weight in _parts(graph, _WEIGHTS)}
    outputs = [_text(output, 1) for output in _parts(graph, _OUTPUTS)]
    external = {name: files[f"data{place}"] for place, name in enumerate(_external_files(graph))}
    return Graph(
        inputs={
            name: _zeros(one) for one in _parts(graph, _INPUTS) if (name := _text(one, 1)) not in weights
        },
        outputs=outputs,
        nodes=[_node(node) for node in _parts(graph, _NODES)],
        compile=partial(_compile, data, outputs, external),
    )


def find_external_data(path: Path) -> Files:
    names = _external_files(_read_model(path)[1])
    for name in names:
        if name in ("", "..") or set(name) & set("/\\:\0") or not (path.parent / name).is_file():
            raise FormatError(
                f"{path} keeps its weights in {name[:200]!r}, which is not a file in its own folder. Put "
                "that beside it, or export it as one file."
            )
    return {f"data{place}": path.parent / name for place, name in enumerate(names)}


def _read_model(path: Path) -> tuple[bytes, Fields]:
    data = limits.read_limited(path, limits.MAX_FILE_BYTES)
    model = read_fields(data)
    if _FUNCTIONS in model:
        raise UnknownOperationError("it defines operators of its own")
    # Protobuf merges a message that is given twice, so what is checked here is what will run.
    graph = read_fields(b"".join(model[_GRAPH]))
    _check(graph)
    return data, graph


def _check(graph: Fields) -> None:
    """Refuses what could load code, read another file or never end."""
    for node in _parts(graph, _NODES):
        operation, domain = _text(node, _OPERATION), _text(node, _DOMAIN)
        if domain not in ("", "ai.onnx") or operation == "Loop":
            raise UnknownOperationError(
                f"it uses {f'{domain} {operation}'.strip()[:80]!r}, a custom operator or a loop"
            )
        for attribute in _parts(node, _ATTRIBUTES):
            subgraphs, tensors = list(_parts(attribute, *_SUBGRAPHS)), _parts(attribute, *_TENSORS)
            is_external = any(_EXTERNAL_DATA in one for one in tensors) or any(
                map(_external_files, subgraphs)
            )
            if is_external or attribute.keys() & _SPARSE_TENSORS:
                raise UnknownOperationError("an operator of it holds a sparse or external tensor")
            for subgraph in subgraphs:
                _check(subgraph)
    if _SPARSE_WEIGHTS in graph:
        raise UnknownOperationError("its weights are sparse")


def _external_files(graph: Fields) -> list[str]:
    entries = (entry for weight in _parts(graph, _WEIGHTS) for entry in _parts(weight, _EXTERNAL_DATA))
    return sorted({_text(entry, 2) for entry in entries if _text(entry, 1) == "location"})


def _node(node: Fields) -> Node:
    inputs, outputs = ([name.decode() for name in node.get(number, ()) if name] for number in (1, 2))
    # The branches of an `If` read values that it does not list, and may draw random numbers.
    inner = [one for part in _parts(node, _ATTRIBUTES) for one in _parts(part, *_SUBGRAPHS)]
    nodes = [_node(one) for graph in inner for one in _parts(graph, _NODES)]
    operation = " ".join([_text(node, _OPERATION).lower(), *(one.operation for one in nodes)])
    return Node(operation, inputs + [name for one in nodes for name in one.inputs], outputs)


def _zeros(declared: Fields) -> Array:
    """A side of any length, as the batch's often is, is given 1."""
    (tensor,) = (tensor for kind in _parts(declared, 2) for tensor in _parts(kind, 1))
    sides = [side.get(1, [1])[-1] for shape in _parts(tensor, 2) for side in _parts(shape, 1)]
    sides = [side if 0 < side < 2**63 else 1 for side in sides]
    if np.prod(sides, dtype=float) > _MOST_INPUTS:
        raise UnknownOperationError("it declares more inputs than any env has")
    return np.zeros(sides, _TYPES[tensor[1][-1]])


def _compile(
    data: bytes, outputs: Sequence[str], external: Files, names: Sequence[str]
) -> Callable[[Arrays], Sequence[Array]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Given as bytes, so that onnxruntime opens no file itself.
    buffers: list[Any] = [limits.read_limited(path, limits.MAX_FILE_BYTES) for path in external.values()]
    if external:
        options.add_external_initializers_from_files_in_memory([*external], buffers, [*map(len, buffers)])
    unique = list(dict.fromkeys(names))
    more = (encode_field(_OUTPUTS, encode_field(1, name.encode())) for name in unique if name not in outputs)
    model = data + encode_field(_GRAPH, b"".join(more))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.buffers = buffers  # They must live as long as it does.

    def run(inputs: Arrays) -> list[Array]:
        found = dict(zip(unique, session.run(unique, inputs), strict=True))
        return [found[name] for name in names]

    return run


def _parts(message: Fields, *numbers: int) -> Iterator[Fields]:
    return (read_fields(part) for number in numbers for part in message.get(number, ()))


def _text(message: Fields, number: int) -> str:
    return bytes(message.get(number, [b""])[-1]).decode()


FORMAT = GraphReader(
    name="onnx",
    read=read_onnx,
    companions=find_external_data,
    fix="Export a network that takes one observation and gives its greedy action, in standard operators.",
).format()
