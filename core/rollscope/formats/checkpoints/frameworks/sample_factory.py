"""Sample Factory 2's checkpoints, with the `config.json` of their experiment."""

from pathlib import Path
from typing import Any

import numpy as np

from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.frameworks.chains import Framework, Settings, Training, Weights
from rollscope.formats.checkpoints.runs import recorded_run
from rollscope.policies.chain import Chain, Continuous, Discrete, Memory, Step, in_turn

_NOT_THE_ACTOR = r"^(critic_|returns_normalizer)|\.count$"
_SCALER = "obs_normalizer.running_mean_std.running_mean_std.obs."
_DEFAULTS = {"nonlinearity": "elu", "obs_subtract_mean": 0.0, "obs_scale": 1.0, "continuous_tanh_scale": 0.0}
# The names under which its examples register Gymnasium's envs.
_MUJOCO = {
    "hopper": "Hopper", "halfcheetah": "HalfCheetah", "humanoid": "Humanoid", "ant": "Ant",
    "standup": "HumanoidStandup", "doublependulum": "InvertedDoublePendulum", "pendulum": "InvertedPendulum",
    "reacher": "Reacher", "walker": "Walker2d", "swimmer": "Swimmer", "pusher": "Pusher",
}  # fmt: skip
_ENVS = {f"mujoco_{short}": f"{name}-v4" for short, name in _MUJOCO.items()}


def _read_training(path: Path, content: dict[str, Any]) -> Training | None:
    if not {"train_step", "env_steps", "model", "curr_lr"} <= content.keys():
        return None
    # They lie in `checkpoint_p0`, or in its `milestones`.
    for place in (folder / name for folder in path.parents[:3] for name in ("config.json", "cfg.json")):
        if "nonlinearity" in (config := chains.config_values(place)):
            env = _ENVS.get(config["env"], config["env"])
            return Training(
                settings={name: config.get(name, default) for name, default in _DEFAULTS.items()},
                run=recorded_run(place.parent, place.name, env, config.get("seed")),
                algorithm="APPO",
                step=content["env_steps"],
                samples=not config.get("eval_deterministic"),
            )
    raise ValueError("the config.json of its experiment is not beside it, or in the folder above")


def _read_chain(content: dict[str, Any], settings: Settings) -> Chain:
    tensors = {name.removeprefix("actor_"): one for name, one in content["model"].items()}
    weights, activation = Weights(tensors, _NOT_THE_ACTOR), settings["nonlinearity"]
    steps: list[Step | Memory] = [chains.scaler(settings["obs_subtract_mean"], settings["obs_scale"])]
    if f"{_SCALER}running_mean" in weights:
        steps.append(weights.running_scaler(_SCALER, clip=5))
    steps += weights.mlp("encoder.encoders.obs.mlp_head.", activation)
    steps += weights.memories("core.core.")
    steps += weights.mlp("decoder.mlp.", activation)
    last, deviation = "action_parameterization.distribution_linear.", chains.exp_within(-9.21034, 9.21034)
    steps.append(weights.dense(last))
    heads: list[Discrete | Continuous] = [Discrete(in_turn())]
    if (name := "action_parameterization.learned_stddev") in weights:
        limit = float(settings["continuous_tanh_scale"])
        mean = in_turn(lambda outputs: np.tanh(outputs / limit) * limit) if limit > 0 else in_turn()
        heads = [Continuous(mean, chains.constant(deviation(weights.take(name))))]
    elif len(tensors[f"{last}weight"]) % 2 == 0:
        heads.append(Continuous(chains.half(0), in_turn(chains.half(1), deviation)))
    return Chain(weights.inputs(), steps, heads)


FORMAT = Framework(
    kind="sample-factory", name="Sample Factory", read_training=_read_training, read_chain=_read_chain
).format()
