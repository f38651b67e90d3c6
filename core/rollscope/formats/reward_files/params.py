"""The convolutional reward networks of T-REX, D-REX and Bayesian REX, as `.params` state dicts."""

from collections.abc import Mapping
from pathlib import Path

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError
from rollscope.formats.torch_files import read_tensors

SUFFIX = ".params"
MEMBER_FILE = "reward.params"
CONVOLUTIONS = {"conv1": (7, 3), "conv2": (5, 2), "conv3": (3, 1), "conv4": (3, 1)}
"""Kernel size and stride of each layer. They take a side of 84 down to 7."""
LAST_MAP_CELLS = 7 * 7
# Unstripped pre-training files hold decoders and dynamics models too, which scoring ignores.
_SCORING_LAYERS = (*CONVOLUTIONS, "fc1", "fc_mu", "fc2")

Shapes = Mapping[str, tuple[int, ...]]


def read_params(path: Path) -> dict[str, Array]:
    tensors = read_tensors(path)
    check_layout({name: array.shape for name, array in tensors.items()}, path)
    return {name: array for name, array in tensors.items() if name.partition(".")[0] in _SCORING_LAYERS}


def ensemble_members(folder: Path) -> list[Path]:
    """`<number>/reward.params`, in the order of the numbers; failing that, the folder's own nets."""
    members = sorted(folder.glob(f"*/{MEMBER_FILE}"), key=lambda path: (len(path.parent.name), path))
    return members or sorted(folder.glob(f"*{SUFFIX}"))


def check_layout(shapes: Shapes, path: Path) -> None:
    """Widths differ between the papers, so only the way that the layers chain is fixed."""
    inputs = FRAME_SHAPE[-1]
    for layer in _SCORING_LAYERS:
        shape = shapes.get(f"{layer}.weight")
        if shape is None and layer == "fc_mu":
            continue
        if not shape:
            raise FormatError(
                f"{path} has no {layer}.weight, so it is not a T-REX, D-REX or Bayesian REX reward. "
                "Wrap another architecture in a Python callable of (s, a, s')."
            )
        kernel = (CONVOLUTIONS[layer][0],) * 2 if layer in CONVOLUTIONS else ()
        outputs = 1 if layer == "fc2" else shape[0]
        expected = (outputs, inputs * (LAST_MAP_CELLS if layer == "fc1" else 1), *kernel)
        bias = shapes.get(f"{layer}.bias", (1,) if layer == "fc2" else None)
        if tuple(shape) != expected or bias is None or tuple(bias) != (outputs,):
            raise FormatError(
                f"{path} has {layer} weights {list(shape)} and bias {bias and list(bias)}, where "
                f"{list(expected)} and [{outputs}] would fit. Check that it is a reward for 84x84x4 frames."
            )
        inputs = outputs


def layout_name(shapes: Shapes) -> str:
    """The paper whose layout this is. The file itself names neither its method nor its game."""
    if "fc_mu.weight" in shapes:
        return "Bayesian REX"
    return "D-REX" if shapes["conv1.weight"][0] == 32 else "T-REX"
