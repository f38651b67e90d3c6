"""The files of atari-irl's behavioural cloner: a list of unnamed arrays."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.atari_irl import irl_item, unpacked_opening
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.items import Item
from rollscope.formats.plan import Fact
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_CLONE = "atari-irl-clone"
_MAPS = ((32, 8, 4, 20), (64, 4, 32, 9), (64, 3, 64, 7))
"""Of each of the cloner's convolutions: channels, kernel, channels before, and its map's side."""
_UNTRAINED_LAYER = (
    "Actions are drawn from the clone's trained logits. atari-irl itself passes them through one more "
    "layer, which it never trains, so its own scores differ."
)


def _recognise(file: FoundFile) -> Item | None:
    opening = unpacked_opening(file)
    is_clone = b"params" in opening[:40] and b"joblib.numpy_pickle" in opening
    return irl_item(file.path, _CLONE, "BC") if is_clone else None


def _describe(path: Path, _: Overrides) -> SavedAgent:
    actions = _read_arrays(path)[-1].size
    layers = f"three convolutions, each with an affine for every element → {actions}"
    return SavedAgent(
        kind=_CLONE,
        files={"weights": path},
        observation_space=spaces.Box(-np.inf, np.inf, (4, 84, 84)),
        action_spaces=(spaces.Discrete(actions),),
        sizes_only=True,
        normalised=False,
        atari_pipeline="baselines",
        facts=(Fact(section="Network", name="Actor", value=layers, source=path.name),),
        notes=(_UNTRAINED_LAYER,),
    )


def _load(spec: PolicySpec, _observations: Space, _actions: Space) -> Policy:
    from rollscope.policies.irl_cloner import ClonerPolicy

    return ClonerPolicy(_read_arrays(spec.files["weights"].verified_path()))


def _read_arrays(path: Path) -> list[Array]:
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


FORMAT = CheckpointFormat(recognise=_recognise, describe=_describe, load=_load)
