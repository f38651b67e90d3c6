"""atari-irl's PPO expert folders and AIRL snapshots. Each is a list of unnamed arrays."""

import itertools
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError, MismatchError
from rollscope.formats.checkpoints import tf_layers
from rollscope.formats.checkpoints.bare_networks import bare_agent, check_connected
from rollscope.formats.checkpoints.env_names import env_in_path, env_problem, game_in_path
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.items import Item
from rollscope.formats.limits import whole_number
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.policies.layers import NATURE_STRIDES, Layer, Network
from rollscope.policies.normalised import Moments, NormalisedPolicy
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_EXPERT, _SNAPSHOT = "atari-irl-ppo", "atari-irl-airl"
_SNAPSHOT_NAME = re.compile(r"(?:itr_(\d{1,18})|params)\.pkl")
_ENV_FILE = "env_params.pkl"
_OPENING_BYTES = 1024


def _recognise(file: FoundFile) -> Item | None:
    if file.name == "model" and "model_args.pkl" in file.folder.files:
        seed, update = _read_annotations(file.folder.path)
        return replace(
            irl_item(file.path, _EXPERT, "PPO2"), seed=seed, step=update, details={"role": "final"}
        )
    if (named := _SNAPSHOT_NAME.fullmatch(file.name)) and b"reward_params" in unpacked_opening(file):
        step, role = (int(named[1]), "step") if named[1] else (None, "final")
        return replace(irl_item(file.path, _SNAPSHOT, "AIRL"), step=step, details={"role": role})
    return None


def irl_item(path: Path, form: str, algorithm: str) -> Item:
    env = env_in_path(path) or game_in_path(path)
    problem = env_problem(env) if env else f"{path} does not name its env, so give one with --env."
    return Item(
        path=str(path),
        kind="checkpoint",
        format=form,
        run=str(path.parent),
        env=env,
        algorithm=algorithm,
        problem=problem,
    )


def unpacked_opening(file: FoundFile) -> bytes:
    """The first bytes of a joblib file's pickle."""
    if file.opening[:1] != b"x":
        return file.opening[:_OPENING_BYTES]
    try:
        return zlib.decompressobj().decompress(file.opening, _OPENING_BYTES)
    except zlib.error:
        return b""


def _describe(path: Path, _: Overrides) -> SavedAgent:
    network, weights = _read_actor_critic(path)
    shapes = {name: array.shape for name, array in weights.items()}
    files, wrapper = {"weights": path}, path.with_name(_ENV_FILE)
    notes: tuple[str, ...] = ()
    if not network.sees_images(shapes) and wrapper.is_file() and (moments := _read_moments(wrapper)):
        if moments.mean.shape != shapes["0/w"][1:] or moments.deviation.shape != moments.mean.shape:
            raise MismatchError(
                f"The statistics in {wrapper} do not fit {path}. Put the expert's own beside it."
            )
        files["wrapper"], notes = wrapper, (f"Observations were normalised with {wrapper.name}.",)
    agent = bare_agent(_EXPERT, files, network, shapes, guessed=False)
    return replace(agent, options={}, normalised=False, atari_pipeline="baselines", notes=notes)


def _load(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    from rollscope.policies.layered import LayeredPolicy

    policy = LayeredPolicy(*_read_actor_critic(spec.files["weights"].verified_path()), observations, actions)
    moments = _read_moments(spec.files["wrapper"].verified_path()) if "wrapper" in spec.files else None
    return policy if moments is None else NormalisedPolicy(policy, moments)


def _read_annotations(folder: Path) -> tuple[int | None, int | None]:
    """An expert's seed and PPO update. They are only labels, so a bad file leaves them unknown."""
    with suppress(FormatError):
        if isinstance(notes := read_joblib(folder / "annotations.pkl"), dict):
            return whole_number(notes.get("seed")), whole_number(notes.get("update"))
    return None, None


def _read_actor_critic(path: Path) -> tuple[Network, dict[str, Array]]:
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


def _read_moments(path: Path) -> Moments | None:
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


def _fields(value: object) -> dict[Any, Any]:
    return value.attributes if isinstance(value, Inert) else {}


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


FORMAT = CheckpointFormat(recognise=_recognise, describe=_describe, load=_load)
