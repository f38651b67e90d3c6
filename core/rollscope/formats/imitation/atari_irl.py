"""atari-irl's PPO expert folders, AIRL snapshots and cloner files. Each is a list of unnamed arrays."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints import tf_layers
from rollscope.formats.checkpoints.bare_networks import check_connected
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.checkpoints.runs import whole_number
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.policies.layers import NATURE_STRIDES, Layer, Network
from rollscope.policies.normalised import Moments

ENV_FILE = "env_params.pkl"
_MAPS = ((32, 8, 4, 20), (64, 4, 32, 9), (64, 3, 64, 7))
"""Of each of the cloner's convolutions: channels, kernel, channels before, and its map's side."""


def read_annotations(folder: Path) -> tuple[int | None, int | None]:
    """An expert's seed and PPO update. They are only labels, so a bad file leaves them unknown."""
    try:
        notes = read_joblib(folder / "annotations.pkl")
    except FormatError:
        return None, None
    return (
        (whole_number(notes.get("seed")), whole_number(notes.get("update")))
        if isinstance(notes, dict)
        else (None, None)
    )


def read_actor_critic(path: Path) -> tuple[Network, dict[str, Array]]:
    """From an expert's `model` or from a snapshot, with weights in torch's layout."""
    content = read_joblib(path, keep_unknown=True)
    try:
        saved = content["policy_params"]["tf_params"] if isinstance(content, dict) else content
        # A snapshot goes on with Adam's state, which starts with two scalars.
        arrays = list(itertools.takewhile(lambda array: isinstance(array, np.ndarray) and array.ndim, saved))
        network, variables = _name_layers(arrays)
        weights = tf_layers.torch_layout(variables)
        check_connected(network, {name: array.shape for name, array in weights.items()})
    except (KeyError, IndexError, TypeError, ValueError) as error:
        cause = str(error) if type(error) is ValueError else "it holds no list of a policy's weights"
        raise FormatError(
            f"{path} cannot be run: {cause}. Only atari-irl's CnnPolicy and MlpPolicy are. "
            "Check that the file is whole."
        ) from error
    return network, weights


def read_cloner(path: Path) -> list[Array]:
    """The arrays that lead to its logits. The two after them are never trained, and are left out."""
    content = read_joblib(path, keep_unknown=True)
    arrays = content.get("params") if isinstance(content, dict) else None
    if (
        isinstance(arrays, list)
        and all(isinstance(array, np.ndarray) for array in arrays)
        and len(arrays) >= 20
    ):
        wanted: list[tuple[int, ...]] = []
        for channels, kernel, before, side in _MAPS:
            wanted += [
                (kernel, kernel, before, channels),
                (1, channels, 1, 1),
                *[(1, side, side, channels)] * 4,
            ]
        actions = arrays[19].size
        wanted += [(64 * 7 * 7, actions), (actions,)]
        # Baselines has kept a convolution's bias in more than one shape.
        if actions and all(
            np.squeeze(a).shape == tuple(n for n in w if n > 1) for a, w in zip(arrays, wanted, strict=False)
        ):
            return [array.reshape(shape) for array, shape in zip(arrays, wanted, strict=False)]
    raise FormatError(
        f"{path} does not hold the layers of atari-irl's cloner for 84x84x4 frames, so it cannot be run. "
        "Check that the file is whole."
    )


def read_moments(path: Path) -> Moments | None:
    """The statistics of a pickled `VecNormalize`; None for a wrapper that has none, such as a frame stack."""
    pickled = read_joblib(path)
    wrapper = load_pickle(pickled, source=path, keep_unknown=True) if isinstance(pickled, bytes) else None
    fields = _fields(wrapper)
    if not (running := _fields(fields.get("ob_rms"))):
        return None
    try:
        deviation = np.sqrt(np.asarray(running["var"], dtype=float) + fields["epsilon"])
        return Moments(
            mean=np.asarray(running["mean"], dtype=float), deviation=deviation, clip=float(fields["clipob"])
        )
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"{path} has incomplete normalisation statistics. Save the expert again."
        ) from error


def _fields(value: Any) -> dict[str, Any]:
    return value.state if isinstance(value, Inert) and isinstance(value.state, dict) else {}


def _name_layers(arrays: Sequence[Array]) -> tuple[Network, dict[str, Array]]:
    """Baselines made its layers in two orders: the value head first from mid-2018, and last before."""
    variables = {f"{index // 2}/{'wb'[index % 2]}": array for index, array in enumerate(arrays)}

    def layers(numbers: Sequence[int], activation: str | None = None) -> tuple[Layer, ...]:
        strides = dict(enumerate(NATURE_STRIDES)) if arrays[0].ndim == 4 else {}
        return tuple(
            Layer(weight=f"{n}/w", bias=f"{n}/b", stride=strides.get(n, 1), activation=activation)
            for n in numbers
        )

    if len(arrays) == 12 and arrays[0].ndim == 4:
        policy, value = (5, 4) if arrays[9].size == 1 else (4, 5)
        network = Network(
            trunk=layers(range(4), "relu"),
            actor=layers([policy]),
            critic=layers([value]),
            head="categorical",
            channels_last=True,
        )
        return network, variables
    if len(arrays) not in (12, 13) or arrays[0].ndim != 2:
        raise ValueError(f"it holds {len(arrays)} arrays, which fit neither network")
    policy, hidden, value = (5, [2, 3], 4) if arrays[4].shape == arrays[0].shape else (2, [3, 4], 5)
    is_continuous = len(arrays) == 13
    if is_continuous:
        variables["log_deviation"] = variables.pop("6/w")
    network = Network(
        actor=layers([0, 1], "tanh") + layers([policy]),
        critic=layers(hidden, "tanh") + layers([value]),
        head="gaussian" if is_continuous else "categorical",
        log_deviation="log_deviation" if is_continuous else None,
    )
    return network, variables
