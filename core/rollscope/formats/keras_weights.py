"""The weights in Keras's HDF5 files. Links, and data that lies in other files, are never followed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, missing_extra

KERAS_SUFFIXES = (".h5", ".hdf5", ".h5f")
_VARIABLE = re.compile(r"(?:layers|_layer_checkpoint_dependencies)[/\\]([a-z_]+?)(?:_(\d+))?/vars/\d+")
_DENSE = re.compile(r"(dense)(?:_(\d+))?")
_NOT_OF_LAYERS = re.compile("optimizer|metrics|compiled_metrics")


def open_hdf5(file: BinaryIO, source: str | Path) -> Any:
    try:
        import h5py
    except ImportError as error:
        raise missing_extra(f"Opening {source}", "keras") from error
    return h5py.File(file, "r")


def layer_weights(content: Any) -> dict[str, list[Array]]:
    """Of each layer that has any, in the model's order. Keras 3 names a layer by its class and a number."""
    found: dict[str, Any] = {}
    unread = content.id.get_filesize()

    def read(name: str, part: Any) -> None:
        nonlocal unread
        if not hasattr(part, "shape"):
            found[name] = part.attrs.get("weight_names", part.attrs.get("name", ()))
        elif part.external or part.is_virtual or part.compression or part.nbytes > unread:
            raise ValueError(f"{name[:60]} is not stored plainly")
        else:
            found[name], unread = np.asarray(part[()]), unread - part.nbytes

    root = content["model_weights"] if "model_config" in content.attrs else content
    root.visititems(read)
    if "layer_names" in root.attrs:
        names = (name for name in _texts(root.attrs["layer_names"]) if len(found[name]))
        return {name: [found[f"{name}/{part}"] for part in _texts(found[name])] for name in names}
    return _numbered(found)


def dense_state_dict(file: BinaryIO, source: str | Path) -> dict[str, Array]:
    """What `save_weights` wrote for a chain of dense layers, in torch's layout."""
    with open_hdf5(file, source) as content:
        try:
            layers = layer_weights(content)
            for name, weights in layers.items():
                if [one.ndim for one in weights] not in ([2], [2, 1]):
                    raise ValueError(f"its layer '{name[:60]}' is not a dense one")
        except ValueError as error:
            raise FormatError(
                f"{source} holds Keras weights alone, and {error}. Save the whole model with model.save, or "
                "export it to ONNX."
            ) from error
    names = _names([weights[0].shape for weights in layers.values()])
    return {
        f"{name}.{part}": np.ascontiguousarray(numbers.T, np.float32)
        for name, weights in zip(names, layers.values(), strict=True)
        for part, numbers in zip(("weight", "bias"), weights, strict=False)
    }


def _names(kernels: list[tuple[int, ...]]) -> list[str]:
    """Of two last layers side by side, one with a single output is a critic's or a duelling V(s)."""
    names, hidden, heads = [f"dense_{place}" for place in range(len(kernels))], kernels[:-2], kernels[-2:]
    narrow = [place for place in (-2, -1) if hidden and kernels[place][1] == 1]
    # Hidden layers of one shape may stand side by side too.
    if len(narrow) == 1 and len(set(hidden)) == len(hidden) and heads[0][0] == heads[1][0] != heads[0][1]:
        names[narrow[0]] = "value"
    return names


def _numbered(found: Mapping[str, Any]) -> dict[str, list[Array]]:
    names = [one for one in found if re.search(r"/vars/\d+$", one) and not _NOT_OF_LAYERS.match(one)]
    is_subclass = not all(map(_VARIABLE.fullmatch, names))
    places = []
    for name in names:
        folder, _, index = name.rpartition("/")
        # A subclass files its layers under its attributes' names. Their own show the order of their making.
        match = _DENSE.fullmatch(str(found[folder])) if is_subclass else _VARIABLE.fullmatch(name)
        if match is None:
            raise ValueError(
                f"it is not clear where {name[:60]}, of a nested model or a subclass, is applied"
            )
        places.append((match[1], int(match[2] or 0), int(index), name))
    if len({place[:3] for place in places}) < len(places):
        raise ValueError("several of its layers have one name")
    layers: dict[str, list[Array]] = {}
    for kind, number, _, name in sorted(places):
        layers.setdefault(f"{kind} {number}", []).append(found[name])
    return layers


def _texts(names: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else name for name in names]
