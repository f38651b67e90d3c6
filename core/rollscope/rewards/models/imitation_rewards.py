"""Reward nets of the imitation library as rewards, computed in NumPy.

Each pays what `predict_processed` gives with its statistics frozen, since that is what the library trains
agents on. `predict` differs only in leaving out the output's normalisation and an ensemble's bonus.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, UsageError
from rollscope.files import file_sha256
from rollscope.formats.reward_files import imitation_nets
from rollscope.formats.reward_files.imitation_nets import GAIL, INPUTS, Module
from rollscope.learning.episode_sets import Transitions
from rollscope.rewards.models.reward import NetworkInputs, Reward
from rollscope.rewards.options import RewardSpec
from rollscope.specs import digest

_NOTES = {
    "NormalizedRewardNet": "It pays imitation's predict_processed, with the saved statistics held fixed.",
    "BasicPotentialMLP": "It includes its shaping term, which takes an episode's last state to be worth 0.",
    GAIL: "This is GAIL's reward, -log(1 - D), which is never negative.",
}


def open_imitation_reward(path: Path, form: str, spec: RewardSpec) -> Reward:
    if spec.needs_single_network:
        raise UsageError(f"{path} is an imitation net, which takes no dropout or chain. Open it plainly.")
    try:
        is_whole = form == imitation_nets.WHOLE
        net = (
            imitation_nets.read_whole(path)
            if is_whole
            else imitation_nets.read_weights(path, spec.built_with)
        )
        inputs = _inputs(net)

        def features(steps: Transitions) -> Array:
            count = len(steps)
            # A state dict does not say whether its actions are discrete, and the episodes do.
            reader = inputs if is_whole else replace(inputs, one_hot_actions=steps.actions.dtype.kind in "iu")
            actions = reader.encoded(steps.actions) if inputs.action_size else np.zeros((count, 0))
            dones = np.zeros(count) if steps.dones is None else steps.dones
            columns = (steps.states, actions, steps.next_states, dones[:, None])
            return _processed(net, [np.asarray(column, np.float64) for column in columns])

        # One trial finds every part that cannot be computed, before any episode is rolled out.
        sizes = (*inputs.observation_shape, inputs.action_size, *inputs.observation_shape, 1)
        with np.errstate(all="ignore"):
            trial = _processed(net, [np.zeros((1, size)) for size in sizes])
        if not np.isfinite(trial).all():
            raise ValueError("it gives NaN or infinity, as after training that diverged")
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        cause = str(error)[:200] if type(error) is ValueError else "it is not laid out as imitation 1.0's are"
        raise FormatError(
            f"{path} cannot be scored: {cause}. Load it yourself, and give a Python function of (s, a, s')."
        ) from error
    members = trial.shape[1]
    heads, kinds = np.eye(members, members + 1), {part.kind for part in _walk(net)}
    return Reward(
        name=path.stem,
        features=features,
        head=heads.mean(axis=0),
        transform=spec.transform,
        uncertainty="ensemble" if members > 1 else None,
        sample_heads=heads if members > 1 else None,
        inputs=inputs,
        spec=replace(spec, source=str(path)),
        content=digest([file_sha256(path)]),
        notes=tuple(note for kind, note in _NOTES.items() if kind in kinds),
    )


def _walk(module: Module) -> Iterator[Module]:
    yield module
    for part in module.parts.values():
        yield from _walk(part)


def _inputs(net: Module) -> NetworkInputs:
    basic = [part for part in _walk(net) if part.kind == "BasicRewardNet"]
    if not basic:
        raise ValueError(
            f"its {next(one for one in _walk(net) if '_base' not in one.parts).kind} is not read"
        )
    if "observation_space" not in net.values:
        return _declared_inputs(net, basic[0])
    seen, acts = net.values["observation_space"], net.values["action_space"]
    if seen.short_name != "Box" or len(shape := seen.attributes["_shape"]) > 2:
        raise ValueError(f"its observations ({seen.short_name}) are not vectors")
    inputs = NetworkInputs(observation_shape=(math.prod(shape),), reads_next_state=True)
    if not any(part.values["use_action"] for part in basic):
        return inputs
    if acts.short_name == "Discrete" and not acts.attributes.get("start"):
        return replace(inputs, action_size=int(acts.attributes["n"]), one_hot_actions=True)
    if acts.short_name != "Box":
        raise ValueError(f"its actions ({acts.short_name}) are neither a Box nor numbered from 0")
    return replace(inputs, action_size=math.prod(acts.attributes["_shape"]))


def _declared_inputs(net: Module, basic: Module) -> NetworkInputs:
    """The size of an observation is what the declared inputs leave of the first layer."""

    def width(module: Module) -> int:
        return int(next(part for part in _walk(module) if part.kind == "Linear").values["weight"].shape[1])

    given = basic.values
    left, states = (
        width(basic) - given["action_size"] - given["use_done"],
        given["use_state"] + given["use_next_state"],
    )
    size = next(
        (width(part) for part in _walk(net) if part.kind == "BasicPotentialMLP"), left // (states or 1)
    )
    if size < 1 or size * states != left:
        raise UsageError(
            f"The net has {width(basic)} inputs, which those in --built-with cannot add up to. "
            "Check them against the code that built it."
        )
    return NetworkInputs(observation_shape=(size,), action_size=given["action_size"], reads_next_state=True)


def _processed(net: Module, step: list[Array]) -> Array:
    """[B, members], whose mean is `predict_processed`. `step` holds the four `INPUTS`."""
    match net.kind:
        case "NormalizedRewardNet":
            return _layer(net.parts["normalize_output_layer"], _processed(net.parts["_base"], step))
        case "RewardEnsemble":
            members = net.parts["members"].parts.values()
            return np.stack([_processed(member, step).mean(axis=1) for member in members], axis=1)
        case "AddSTDRewardWrapper":
            each = _processed(net.parts["_base"], step)
            return np.asarray(each + net.values["default_alpha"] * each.std(axis=1, ddof=1, keepdims=True))
    return _forward(net, step)


def _forward(net: Module, step: list[Array]) -> Array:
    """[B, 1]. A net inside a shaped net or GAIL's is called so, which skips its output's normalisation."""
    match net.kind:
        case "BasicRewardNet":
            used = [column for name, column in zip(INPUTS, step, strict=True) if net.values[f"use_{name}"]]
            return _layer(net.parts["mlp"], np.concatenate(used, axis=1))
        case "ShapedRewardNet" | "BasicShapedRewardNet":
            states, _, next_states, dones = step
            before, after = (_layer(net.parts["potential"], seen) for seen in (states, next_states))
            shaping = net.values["discount_factor"] * (1 - dones) * after - before
            return np.asarray(_forward(net.parts["_base"], step) + shaping)
        case "NormalizedRewardNet":
            return _forward(net.parts["_base"], step)
        case imitation_nets.GAIL:
            return np.asarray(np.logaddexp(0, _forward(net.parts["base"], step)))
    raise ValueError(f"its {net.kind} is not read")


def _layer(layer: Module, signal: Array) -> Array:
    own = layer.values
    match layer.kind:
        case "Sequential" | "BasicPotentialMLP":
            for part in layer.parts.values():
                signal = _layer(part, signal)
        case "Linear":
            signal = signal @ own["weight"].T + (0 if own["bias"] is None else own["bias"])
        case "RunningNorm" | "EMANorm":
            signal = (signal - own["running_mean"]) / np.sqrt(own["running_var"] + own["eps"])
        case "ReLU":
            signal = np.maximum(signal, 0)
        case "Tanh":
            signal = np.tanh(signal)
        case "LeakyReLU":
            signal = np.where(signal > 0, signal, own.get("negative_slope", 0.01) * signal)
        case "ELU":
            signal = np.where(signal > 0, signal, own.get("alpha", 1) * np.expm1(np.minimum(signal, 0)))
        case "SiLU":
            signal = signal * (1 + np.tanh(signal / 2)) / 2
        case other if other not in ("Flatten", "SqueezeLayer", "Dropout", "Identity"):
            raise ValueError(f"its {other} is not read")
    return signal
