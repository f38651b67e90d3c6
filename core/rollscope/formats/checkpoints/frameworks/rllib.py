"""An RLlib module's `module_state.pkl`, with the arguments and connectors in the checkpoint around it."""

import base64
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.formats import limits
from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.frameworks.chains import Framework, Settings, Training, Weights
from rollscope.formats.checkpoints.runs import recorded_run
from rollscope.formats.checkpoints.sb2 import read_npy
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.policies.chain import Chain, Continuous, Discrete, Memory, Step, in_turn

_ARGUMENTS = "class_and_ctor_args.pkl"
_INSIDE = ("learner_group", "learner", "rl_module")
_NOT_THE_ACTOR = r"^(_?target_|_old_|qf|encoder\.critic_)|log_std_clip_param"
_NORM_EPSILON = 1e-3
_CHANGE_NOTHING = {
    "AddObservationsFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad", "AddStatesFromEpisodesToBatch",
    "BatchIndividualItems", "NumpyToTensor", "FlattenObservations",
}  # fmt: skip


def _read_file(path: Path) -> Any:
    return load_pickle(limits.read_limited(path, limits.MAX_FILE_BYTES), source=path, keep_unknown=True)


def _constructor(folder: Path) -> tuple[Inert, Any, dict[str, Any]]:
    """The class of the part that is saved in a folder, and its arguments by position and by name."""
    saved = _read_file(folder / _ARGUMENTS)
    return saved["class"], saved["ctor_args_and_kwargs"][0], saved["ctor_args_and_kwargs"][1]


def _read_training(path: Path, state: Any) -> Training | None:
    if not state:
        return None  # The folder above the modules has an empty one.
    if path.name != "module_state.pkl":
        raise ValueError("it is a policy of the old API stack, and only an RLModule's state is read")
    module, _, arguments = _constructor(path.parent)
    for part in filter(None, (module, arguments.get("catalog_class"))):
        if not part.name.startswith("ray.rllib.algorithms."):
            raise ValueError(f"its network is built by {part.name}, a class of your own")
    family, model = module.name.split(".")[3], arguments["model_config"]
    model = model.attributes if isinstance(model, Inert) else model
    if family not in ("ppo", "appo", "impala", "sac", "dqn"):
        raise ValueError(f"the modules of its {family.upper()} are not supported")
    if (
        model.get("lstm_use_prev_action")
        or model.get("lstm_use_prev_reward")
        or model.get("num_atoms", 1) > 1
    ):
        raise ValueError("it has atoms, or is fed its last action or reward, which is not supported")
    settings = {
        "family": family,
        "is_continuous": arguments["action_space"].short_name == "Box",
        "activation": _name(model.get("fcnet_activation", "tanh")),
        "head_activation": _name(model.get("head_fcnet_activation", "relu")),
        "log_std_clip": float(model.get("log_std_clip_param", 20)),
    }
    is_sac = family == "sac" and settings["is_continuous"]
    notes = ("As in RLlib, SAC's greedy action is its mean clipped, without tanh.",) if is_sac else ()
    if path.parts[-5:-2] != _INSIDE or not (path.parents[4] / _ARGUMENTS).is_file():
        return Training(
            settings={**settings, "normalize_actions": True, "filter": None},
            algorithm=family.upper(),
            hides_normalisation=True,
            notes=(*notes, "Its algorithm's config was not found, so normalize_actions was taken to be on."),
        )
    root = path.parents[4]
    algorithm, (config, *_), _ = _constructor(root)
    if path.parent.name != "default_policy":
        raise ValueError("it is one of several agents, and RLlib's multi-agent envs are not supported")
    if config.get("_module_to_env_connector"):
        raise ValueError("a connector of your own stands between it and the env")
    sampler = _read_file(saved) if (saved := root / "env_runner" / "state.pkl").is_file() else {}
    trial = root.parent if root.name.startswith("checkpoint_") else root
    return Training(
        settings={
            **settings,
            "normalize_actions": bool(config["normalize_actions"]),
            "filter": _filter(root, config),
        },
        run=recorded_run(trial, _ARGUMENTS, config["env"], config["seed"], config["env_config"]),
        algorithm=algorithm.short_name,
        step=sampler.get("num_env_steps_sampled_lifetime") or None,
        notes=notes,
    )


def _name(activation: object) -> str:
    return activation.short_name if isinstance(activation, Inert) else str(activation)


def _filter(root: Path, config: dict[str, Any]) -> dict[str, Any] | None:
    """The numbers of its `MeanStdFilter`, if it has one."""
    if not config.get("_env_to_module_connector"):
        return None
    folder = root / "env_runner" / "env_to_module_connector"
    names = {piece[0].short_name for piece in _constructor(folder)[2]["connectors"]} - _CHANGE_NOTHING
    if others := sorted(names - {"MeanStdFilter"}):
        raise ValueError(f"its observations pass through the connector {others[0]}, which is not supported")
    if not names:
        return None
    states = list(_read_file(folder / "MeanStdFilter" / "state.pkl").values())
    if (
        len(states) != 1
        or len(states[0]["running_stats"]) != 1
        or states[0]["running_stats"][0]["num_pushes"] < 2
    ):
        raise ValueError("its MeanStdFilter was saved without statistics, or with those of several inputs")
    state, moments = states[0], states[0]["running_stats"][0]
    deviation = np.sqrt(_array(moments["sum_sq_diff_array"]) / (moments["num_pushes"] - 1)) + 1e-6
    return {
        "centre": _array(moments["mean_array"]).tolist() if state["de_mean_to_zero"] else 0,
        "width": deviation.tolist() if state["de_std_to_one"] else 1,
        "clip": float(state["clip_by_value"] or 1e30),
    }


def _array(text: str) -> Array:
    try:
        return read_npy(zlib.decompressobj().decompress(base64.b64decode(text), limits.MAX_CONFIG_BYTES))
    except zlib.error as error:
        raise ValueError("the statistics of its MeanStdFilter are damaged") from error


def _read_chain(content: dict[str, Any], settings: Settings) -> Chain:
    has_values = settings["family"] == "dqn"
    weights = Weights(content, _NOT_THE_ACTOR if has_values else rf"{_NOT_THE_ACTOR}|^vf\.")
    steps: list[Step | Memory] = [chains.scaler(**settings["filter"])] if settings["filter"] else []
    for encoder in ("encoder.", "encoder.encoder.", "encoder.actor_encoder.", "pi_encoder."):
        for prefix in (encoder, f"{encoder}tokenizer."):
            steps += weights.mlp(f"{prefix}net.mlp.", settings["activation"], epsilon=_NORM_EPSILON)
        steps += weights.memories(f"{encoder}lstm.")

    def stream(name: str) -> Step:
        layers = weights.mlp(
            f"{name}.net.mlp.", settings["head_activation"], bare_end=True, epsilon=_NORM_EPSILON
        )
        return in_turn(*layers)

    if has_values and "vf.net.mlp.0.weight" in weights:
        steps.append(_duelling(stream("af"), stream("vf")))
    else:
        steps.append(stream("af" if has_values else "pi"))
    head = _gaussian(weights, settings) if settings["is_continuous"] else Discrete(in_turn(), has_values)
    return Chain(weights.inputs(), steps, [head])


def _duelling(advantages: Step, value: Step) -> Step:
    return lambda features: (
        (gains := advantages(features)) - gains.mean(axis=1, keepdims=True) + value(features)
    )


def _gaussian(weights: Weights, settings: Settings) -> Continuous:
    mean, spread = chains.half(0), chains.half(1)
    if "pi.log_std" in weights:
        mean, spread = in_turn(), chains.constant(weights.take("pi.log_std"))
    is_squashed, limit = settings["family"] == "sac", settings["log_std_clip"]
    return Continuous(
        mean,
        in_turn(spread, chains.exp_within(-5, 2) if is_squashed else chains.exp_within(-limit, limit)),
        "sampled" if is_squashed else "never",
        "bounds" if settings["normalize_actions"] else in_turn(),
    )


FORMAT = Framework(
    kind="rllib", name="RLlib", read_training=_read_training, read_chain=_read_chain, read_file=_read_file
).format()
