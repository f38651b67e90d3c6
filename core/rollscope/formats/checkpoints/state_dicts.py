"""Bare torch weights: state dicts, safetensors, whole modules, D-REX's clone, and the user's own class."""

import math
import re
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from gymnasium import spaces

from rollscope import user_code
from rollscope.envs.spaces import Space
from rollscope.errors import FormatError, UsageError
from rollscope.formats.checkpoints.bare.file_roles import is_target_copy
from rollscope.formats.checkpoints.bare.policy_tensors import (
    is_weight,
    policy_tensors,
    select_group,
    without_noise,
)
from rollscope.formats.checkpoints.bare.saved_values import weight_file_values
from rollscope.formats.checkpoints.bare.scalers import find_scaler
from rollscope.formats.checkpoints.bare.weights import (
    BareWeights,
    CriticError,
    is_drex_clone,
    read_bare_weights,
    read_layers,
)
from rollscope.formats.checkpoints.bare.whole_modules import (
    build_module,
    missing_classes,
    own_classes,
    policy_module,
)
from rollscope.formats.checkpoints.bare_networks import bare_agent, describe_sizes
from rollscope.formats.checkpoints.env_names import game_in_path
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.items import FileStamp
from rollscope.formats.keras_weights import KERAS_SUFFIXES
from rollscope.formats.plan import Fact
from rollscope.formats.reward_files.games import MASKED_ROWS, game_of_env
from rollscope.formats.torch_files import read_tensors, tensor_shapes
from rollscope.policies.layers import Critics, Network
from rollscope.policies.own_constructor import parse_network
from rollscope.policies.protocol import Policy
from rollscope.policies.reading import ActionRange, Reading, Scaler
from rollscope.records import from_json
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

_CLEANRL_RUN = re.compile(
    r"__(?P<script>[a-z]\w*?)__(?P<seed>\d{1,18})__\d+$|-v\d+-(?P<hub_script>\w+)-seed(?P<hub_seed>\d{1,18})$"
)
_NAMED_AS_POLICY = re.compile(
    r"(?i)(?!.*(optim|buffer|data|norm|scaler|rms|stat)).*(actor|policy|agent|model).*"
)
_CLEANRL_ALGORITHMS = ("ppo", "dqn", "c51", "ddpg", "td3", "sac", "rpo")


def recognise_state_dict(file: FoundFile) -> Listing | None:
    if file.is_zip and not any(name.endswith("/data.pkl") for name in file.entries[:3]):
        return None
    if not file.is_zip and b"joblib.numpy_pickle" in file.opening[:512]:
        return None
    listing = _list_weights(file.path, file.stamp, tuple(user_code.imported_modules()))
    if listing and listing.kind == "checkpoint" and is_target_copy(file.name, file.folder.files):
        return listing._replace(kind="target", problem=None, takes=None)
    return listing


@lru_cache(maxsize=4096)  # A folder is listed anew for each of its files that is named, or tried.
def _list_weights(path: Path, _stamp: FileStamp, _imported: tuple[str, ...]) -> Listing | None:
    """None for tensors that are no network, such as an optimiser's state or a data set."""
    try:
        tensors = tensor_shapes(path)
    except FormatError as error:
        return Listing(format="state-dict", problem=str(error))
    has_matrices = any(len(shape) > 1 for shape in tensors.values())
    if not any(map(is_weight, tensors)) and not (has_matrices and _NAMED_AS_POLICY.fullmatch(path.stem)):
        return None
    run = _CLEANRL_RUN.search(path.parent.name)
    script = f"{run['script'] or run['hub_script']}" if run else path.stem
    listing = Listing(
        format="state-dict",
        algorithm=next(
            (name.upper() for name in _CLEANRL_ALGORITHMS if name in re.split(r"[\W_]", script)), None
        ),
        seed=int(run["seed"] or run["hub_seed"]) if run else None,
    )
    try:
        network, shapes = read_layers(path)
    except CriticError:
        return listing._replace(kind="critic")
    except ValueError as error:
        return (
            listing
            if _runs_whole(path, Overrides())
            else listing._replace(problem=str(_unreadable(path, error)))
        )
    return listing._replace(
        algorithm="BC" if is_drex_clone(network) else listing.algorithm,
        env=game_in_path(path) if network.sees_images(shapes) else None,
        takes=describe_sizes(network, shapes),
    )


def describe_state_dict(path: Path, overrides: Overrides) -> SavedAgent:
    """Its options have no `reading` yet, and cannot be loaded without one: see `engine/readings`."""
    if overrides.network is not None or _runs_whole(path, overrides):
        return _own_network(path, overrides)
    weights = open_bare_weights(path, overrides)
    if is_drex_clone(weights.network):
        return _drex_clone(weights, overrides)
    agent = bare_agent("state-dict", {"weights": path}, weights.network, weights.shapes, guessed=True)
    scaler, settings = weights.scaler, weights.settings
    tensors = tensor_shapes(path)
    is_noisy = without_noise(tensors).keys() != tensors.keys()
    facts = {
        "Activation": (settings.reading.activation, settings.source),
        "Observation scaler": (scaler and "mean and spread", scaler.source if scaler else ""),
        "Named like": (weights.trainer and weights.trainer.name, "the names of its layers"),
    }
    return replace(
        agent,
        action_spaces=(
            *agent.action_spaces,
            *map(spaces.Discrete, weights.action_counts(Reading.asked(overrides))),
        ),
        notes=("Its noisy layers ran on their mean weights.",) if is_noisy else (),
        options={
            **agent.options,
            "scaler": scaler and asdict(scaler.scaler),
            "action_range": weights.action_range and asdict(weights.action_range),
        },
        # Statistics in a `VecNormalize` file must not be applied on top of its own scaler.
        normalised=False if scaler else settings.normalised,
        # Scores that may be action values must not be sampled from as if they were logits.
        greedy_on_atari=weights.network.head == "plain" and Reading.asked(overrides).outputs != "logits",
        facts=(
            *agent.facts,
            *(
                Fact(section="Network", name=name, value=value, source=source)
                for name, (value, source) in facts.items()
                if value
            ),
        ),
    )


def load_state_dict(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    from rollscope.policies.layered import LayeredPolicy
    from rollscope.policies.own_network import OwnNetworkPolicy, build_network

    path, options = spec.files["weights"].verified_path(), spec.options
    if spec.kind == "own-network":
        name = options["class"]
        if options.get("whole"):
            module = build_module(path)
        else:
            module = build_network(name, select_group(read_tensors(path))[1], observations, actions)
        return OwnNetworkPolicy(module, name, observations, actions, options.get("action_scale"))
    weights = policy_tensors(read_tensors(path))
    for role, file in spec.files.items():
        if (place := role.removeprefix("critic")) != role:
            weights |= {
                f"{place}/{name}": array for name, array in read_tensors(file.verified_path()).items()
            }
    if "reading" not in options:
        raise FormatError(f"This job only guessed how the weights in {path} are read. Launch it again.")
    return LayeredPolicy(
        from_json(Network, options["network"]),
        weights,
        observations,
        actions,
        reading=Reading(**options["reading"]),
        scaler=Scaler(**options["scaler"]) if options.get("scaler") else None,
        action_range=ActionRange(**options["action_range"]) if options.get("action_range") else None,
        critics=from_json(Critics, options["critics"]) if "critics" in options else None,
    )


def open_bare_weights(path: Path, overrides: Overrides) -> BareWeights:
    try:
        return read_bare_weights(path, own_scaler=overrides.statistics is None)
    except ValueError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: ValueError) -> UsageError:
    fix = "Give its class with --import MODULE --network MODULE:Class."
    if isinstance(error, CriticError):
        fix = "Roll out the actor that was saved with it."
    elif path.suffix in KERAS_SUFFIXES:
        fix = "Save the whole model with model.save, or export it to ONNX."
    elif (module := policy_module(path)) and (missing := missing_classes(module)):
        fix = f"It is a whole pickled module: --import the module that defines {', '.join(missing[:3])}."
    elif "scaler" in str(error):
        fix += " To leave the scaler out, give --statistics none."
    return UsageError(f"The policy in {path} cannot be worked out from its weights: {error}. {fix}")


def _drex_clone(weights: BareWeights, overrides: Overrides) -> SavedAgent:
    game = game_of_env(overrides.env or game_in_path(weights.path) or "")
    network = replace(weights.network, head="categorical", blank_rows=MASKED_ROWS.get(game, []))
    shown = "with the score blanked out" if network.blank_rows else "whole, as no mask is known for this game"
    return replace(
        bare_agent("state-dict", {"weights": weights.path}, network, weights.shapes, guessed=True),
        atari_pipeline="baselines",
        greedy_on_atari=True,
        normalised=False,
        notes=(f"Its layers are named like D-REX's cloned policy, so it was shown frames {shown}.",),
    )


def _runs_whole(path: Path, overrides: Overrides) -> bool:
    """Whether it is a pickled module that is to be rebuilt, rather than read as bare weights."""
    module = policy_module(path)
    if (
        module is None
        or missing_classes(module)
        or Reading.asked(overrides).parts().keys() - {"action_scale"}
    ):
        return False
    if own_classes(module):
        return True
    # Torch's layers alone do not say how inputs and actions were scaled, which a reading's trial finds out.
    try:
        read_bare_weights(path, own_scaler=False)
    except ValueError as error:
        is_dense = all(len(shape) < 3 for shape in tensor_shapes(path).values())
        return is_dense and module.short_name == "Sequential" and not isinstance(error, CriticError)
    return False


def _own_network(path: Path, overrides: Overrides) -> SavedAgent:
    options: dict[str, Any] = {"class": overrides.network}
    if overrides.network is not None:
        user_code.resolve(parse_network(overrides.network)[0])
    elif module := policy_module(path):
        options = {"class": module.short_name, "whole": True}
    options |= (parts := Reading.asked(overrides).parts())
    if parts.keys() - {"action_scale"} or parts.get("action_scale") == "saved":
        raise UsageError(
            f"{options['class']} decides its own activation and outputs. Give a class or a reading."
        )
    if overrides.statistics is None:
        _refuse_scaler_outside(path)
    source = "your choice" if overrides.network else path.name
    return SavedAgent(
        kind="own-network",
        files={"weights": path},
        options=options,
        observation_space=None,
        action_spaces=(),
        facts=(Fact(section="Network", name="Class", value=options["class"], source=source),),
    )


def _refuse_scaler_outside(path: Path) -> None:
    """The user's class is given the policy's own tensors, so a scaler apart from them would be lost."""
    own = select_group(tensor_shapes(path))[1]
    inputs = next((math.prod(shape[1:]) for shape in own.values() if len(shape) > 1), 0)
    values = {
        name: value for name, value in weight_file_values(path).items() if name.rpartition("/")[2] not in own
    }
    try:
        found = find_scaler(path, values, inputs)
    except ValueError as error:
        raise _unreadable(path, error) from error
    if found is not None:
        raise UsageError(
            f"{found.source} holds an observation scaler that is not part of the network in {path}. Leave "
            "--network out to have it applied, or apply it in your class and give --statistics none."
        )


FORMAT = CheckpointFormat(
    recognise=recognise_state_dict,
    describe=describe_state_dict,
    load=load_state_dict,
    runs_on_cuda=lambda spec: spec.kind == "state-dict",
    is_bare=True,
)
