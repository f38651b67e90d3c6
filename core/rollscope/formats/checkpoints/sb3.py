"""Stable-Baselines3 zips, described from their metadata with every pickle in them kept inert.

Most scans meet these, so Gymnasium is imported only by the functions that need it.
"""

from __future__ import annotations

import base64
import copy
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope import user_code
from rollscope.episode import Array
from rollscope.errors import FormatError, RollscopeError, UsageError
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3_zip
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.traces import Traces
from rollscope.formats.limits import open_zip
from rollscope.formats.plan import Fact
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.formats.torch_files import tensors_from_bytes
from rollscope.policies.sb3_classes import is_known_class
from rollscope.rollout_options import Overrides

if TYPE_CHECKING:
    from rollscope.envs.spaces import Space
    from rollscope.formats.checkpoints.saved_agent import SavedAgent
    from rollscope.policies.protocol import Policy
    from rollscope.specs import PolicySpec

_PICKLE = ":serialized:"
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 1_000_000, 64
_spaces: dict[str, Space] = {}
_ON_POLICY = ("A2C", "PPO", "TRPO", "RecurrentPPO", "MaskablePPO", "ARS")
_SYSTEM_ENTRY, _VERSION_ENTRY = "system_info.txt", "_stable_baselines3_version"
_NOT_FOR_INFERENCE = ("optimizer_class", "optimizer_kwargs", "device")
_NOT_HYPERPARAMETERS = {
    "verbose",
    "start_time",
    "tensorboard_log",
    "old_count",
    "n_params",
    "exploration_rate",
}


def recognise_sb3(file: FoundFile) -> Listing | None:
    path = file.path
    if not (data := sb3_zip.peek_at_data(path, file.stamp.size)):
        if sb3_zip.WEIGHTS_ENTRY not in file.entries:
            return None
        with file.open_zip() as archive:
            data = sb3_zip.read_data(archive, path)
    return Listing(
        format="sb3",
        algorithm=sb3_zip.algorithm_name(data),
        seed=limits.whole_number(data.get("seed")),
        step=limits.whole_number(data.get("num_timesteps")),
    )


def describe_sb3(path: Path, overrides: Overrides) -> SavedAgent:
    from rollscope.formats.checkpoints.saved_agent import ENTROPY_BONUS, SavedAgent

    with open_zip(path) as archive:
        data = sb3_zip.read_data(archive, path)
        version = "before 0.9"
        if _VERSION_ENTRY in archive.namelist():
            saved_by = limits.read_entry(archive, _VERSION_ENTRY, 200, source=path)
            version = re.sub(rb"[^\w.+-]", b"", saved_by).decode()
        system = b""
        if _SYSTEM_ENTRY in archive.namelist():
            system = limits.read_entry(archive, _SYSTEM_ENTRY, limits.MAX_CONFIG_BYTES, source=path)
    algorithm = (sb3_zip.algorithm_name(data) or "").removesuffix("+HER")
    observation_space = saved_space(data, "observation_space", path)
    policy_class, arguments = unpickled(data, "policy_class", path), _saved_arguments(data, path)
    obstacle = None
    try:
        policy_recipe(data, path)
    except RollscopeError as error:
        obstacle = error
    network = {"Algorithm": sb3_zip.algorithm_name(data), "Policy class": policy_class, **arguments}
    facts = [
        Fact(section="Network", name=name, value=_shown(value), source=path.name)
        for name, value in {**network, "Saved by": f"Stable-Baselines3 {version}"}.items()
    ]
    is_own_class = isinstance(policy_class, Inert) and not is_known_class(policy_class.name)
    left = data.get("_current_progress_remaining")
    return SavedAgent(
        kind="sb3",
        files={"weights": path},
        # Part of the key: without it, a subclass's own distribution may have been left out.
        options={"own_policy": True} if is_own_class else {},
        observation_space=observation_space,
        action_spaces=(saved_space(data, "action_space", path),),
        normalised=_had_vec_normalize(data, algorithm),
        # `save` was told to exclude the last observation.
        hides_normalisation="_last_obs" not in data,
        traces=Traces(lambda key: unpickled(data, key, path), system, on_policy=algorithm in _ON_POLICY),
        gamma=discount(data),
        value_caveat=ENTROPY_BONUS if algorithm in ("SAC", "TQC", "CrossQ") else None,
        saved_after_training=isinstance(left, float) and left <= 0,
        # Up to version 1.0, HER was an algorithm that flattened the goal dict for another.
        goal_keys=("observation", "desired_goal") if "n_sampled_goal" in data else (),
        needs_action_masks=algorithm == "MaskablePPO",
        facts=(*facts, *hyperparameter_facts(data, path)),
        obstacle=obstacle,
    )


def load_sb3(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    from rollscope.policies.sb3_networks import rebuild_network
    from rollscope.policies.sb3_policy import as_policy

    path = spec.files["weights"].verified_path()
    with open_zip(path) as archive:
        data, weights = sb3_zip.read_data(archive, path), read_weights(archive, path)
    policy_class, arguments = policy_recipe(data, path)
    seen, taken = (saved_space(data, key, path) for key in ("observation_space", "action_space"))
    return as_policy(
        rebuild_network(policy_class, arguments, seen, taken, weights, source=path), actions, data
    )


def read_weights(archive: zipfile.ZipFile, path: Path) -> dict[str, Array]:
    packed = limits.read_entry(archive, sb3_zip.WEIGHTS_ENTRY, limits.MAX_UNPACKED_BYTES, source=path)
    return tensors_from_bytes(packed, source=f"'{sb3_zip.WEIGHTS_ENTRY}' in {path}")


def layer_facts(path: Path) -> list[Fact]:
    """The sizes of each part of the network. This reads every weight, so planning does without it."""
    with open_zip(path) as archive:
        weights = read_weights(archive, path)
    parts: dict[str, list[str]] = {}
    for name, array in weights.items():
        if name.endswith("weight") and array.ndim > 1 and "_target" not in name:
            sizes = parts.setdefault(re.sub(r"(\.\d+)?\.weight$", "", name), [str(array.shape[1])])
            kernel = "×".join(map(str, array.shape[2:]))
            sizes.append(f"{len(array)} ({kernel})" if kernel else str(len(array)))
    return [
        Fact(section="Network", name=part, value=" → ".join(sizes), source="the shapes of its weights")
        for part, sizes in parts.items()
    ]


def policy_recipe(data: Mapping[str, Any], path: Path) -> tuple[str, dict[str, Any]]:
    """The policy's class as `module:Name`, and its arguments, in which a class is `{":class:": name}`.

    Raises:
        UsageError: if it needs a class that is neither on the allow-list nor imported by the user.
    """
    policy_class = unpickled(data, "policy_class", path)
    if not isinstance(policy_class, Inert):
        raise FormatError(f"{path} does not name its policy class. Save the agent again.")
    arguments = {name: _plain(value, path) for name, value in _saved_arguments(data, path).items()}
    if data.get("use_sde") is True:
        arguments["use_sde"] = True
    return _class_reference(policy_class, path), arguments


def unpickled(data: Mapping[str, Any], key: str, path: Path) -> Any:
    entry = data.get(key)
    if not (isinstance(entry, dict) and _PICKLE in entry):
        return entry
    try:
        pickled = base64.b64decode(entry[_PICKLE])
    except (ValueError, TypeError) as error:
        raise FormatError(f"'{key}' in {path} is damaged. Save or download it again.") from error
    return load_pickle(pickled, source=f"'{key}' in {path}", keep_unknown=True)


def saved_space(data: Mapping[str, Any], key: str, path: Path) -> Space:
    """A run's checkpoints all hold the same spaces, and unpickling them is half the work of planning."""
    entry = data.get(key)
    text = entry.get(_PICKLE) if isinstance(entry, dict) else None
    if not isinstance(text, str) or len(text) > _LONGEST_REMEMBERED:
        return _read_space(data, key, path)
    if (space := _spaces.get(text)) is None:
        if len(_spaces) >= _MOST_REMEMBERED:
            _spaces.clear()
        space = _spaces[text] = _read_space(data, key, path)
    return copy.deepcopy(space)


def _read_space(data: Mapping[str, Any], key: str, path: Path) -> Space:
    from rollscope.envs.spaces import rebuild_space

    try:
        return rebuild_space(unpickled(data, key, path), _read_pickled_space)
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        AssertionError,
        OverflowError,
        RecursionError,
    ) as error:
        raise FormatError(f"The {key} in {path} cannot be read ({error}). Save the agent again.") from error


def discount(data: Mapping[str, Any]) -> float | None:
    gamma = data.get("gamma")
    return float(gamma) if isinstance(gamma, int | float) and 0 <= gamma <= 1 else None


def hyperparameter_facts(data: Mapping[str, Any], path: Path) -> list[Fact]:
    return [
        Fact(section="Hyperparameters", name=name, value=_shown(value), source=path.name)
        for name, value in sorted(data.items())
        if isinstance(value, str | int | float) and name[:1] != "_" and name not in _NOT_HYPERPARAMETERS
    ]


def _read_pickled_space(space: object) -> tuple[str, Mapping[str, Any]]:
    if not isinstance(space, Inert):
        raise ValueError("it is not a space")
    return space.short_name, space.attributes


def _saved_arguments(data: Mapping[str, Any], path: Path) -> dict[str, Any]:
    arguments = unpickled(data, "policy_kwargs", path) or {}
    if not isinstance(arguments, dict):
        raise FormatError(f"The policy_kwargs in {path} are not a dict. Save the agent again.")
    return {str(name): value for name, value in arguments.items() if name not in _NOT_FOR_INFERENCE}


def _plain(value: Any, path: Path, depth: int = 0) -> Any:
    if depth > limits.MAX_NESTING:
        raise FormatError(f"The policy_kwargs in {path} are nested too deeply. Save the agent again.")
    if isinstance(value, Inert):
        return {":class:": _class_reference(value, path)}
    if isinstance(value, dict):
        return {name: _plain(part, path, depth + 1) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(part, path, depth + 1) for part in value)
    return value.item() if isinstance(value, np.generic) else value


def _class_reference(pickled: Inert, path: Path) -> str:
    if pickled.arguments is None and is_known_class(pickled.name):
        return pickled.name
    module, _, name = _written_name(pickled).partition(":")
    if pickled.arguments is not None and module != "__main__":
        raise UsageError(
            f"{path} was saved with an object or a lambda in its policy_kwargs ({pickled.short_name}), and "
            "rebuilding that would run code. Load the agent yourself, and pass a function to "
            "rollscope.roll_out."
        )
    # The class may have moved since training, and one from a script has no module at all.
    homes = [module] if user_code.is_trusted(module) else []
    homes += [home for home in user_code.imported_modules() if hasattr(sys.modules.get(home), name)]
    if not homes:
        wanted = "the file that defines it" if module == "__main__" else module
        raise UsageError(f"{path} needs the class {name}. If you trust it, start with --import and {wanted}.")
    return f"{homes[0]}:{name}"


def _written_name(pickled: Inert) -> str:
    """cloudpickle stores the whole of a class from the training script. Only its name is taken."""
    for _ in range(2):
        parts = pickled.arguments or ()
        if pickled.short_name == "_make_skeleton_class" and len(parts) > 1 and isinstance(parts[1], str):
            return f"__main__:{parts[1]}"
        if (
            pickled.short_name in ("_class_setstate", "_rehydrate_skeleton_class")
            and parts
            and isinstance(parts[0], Inert)
        ):
            pickled = parts[0]
    return pickled.name


def _shown(value: object) -> str:
    text = _written_name(value).rpartition(":")[2] if isinstance(value, Inert) else str(value)
    return text[:300]


def _had_vec_normalize(data: Mapping[str, Any], algorithm: str) -> bool | None:
    """An on-policy algorithm keeps a raw observation only under `VecNormalize`. The others always do."""
    if isinstance(recorded := data.get(sb3_zip.NORMALISED_KEY), bool):
        return recorded
    if algorithm not in _ON_POLICY or "_last_original_obs" not in data:
        return None
    if data["_last_original_obs"] is not None:
        return True
    return None if data.get("_last_obs") is None else False


FORMAT = CheckpointFormat(
    recognise=recognise_sb3,
    describe=describe_sb3,
    load=load_sb3,
    slow_facts=layer_facts,
    # A user's policy class may assume that the whole network is on one device.
    runs_on_cuda=lambda spec: not spec.options.get("own_policy"),
)
