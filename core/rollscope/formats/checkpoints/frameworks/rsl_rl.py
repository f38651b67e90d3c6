"""rsl_rl's checkpoints, with Isaac Lab's `params/agent.yaml`. Without it they are bare weights."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.frameworks.chains import Framework, Settings, Training, Weights
from rollscope.formats.checkpoints.runs import recorded_run
from rollscope.formats.limits import whole_number
from rollscope.policies.chain import Chain, Continuous, Memory, Step, in_turn

_GROUPS = ("actor_state_dict", "student_state_dict", "model_state_dict")
_CLASSES = re.compile(r"(rsl_rl[\w.]*[:.])?((MLP|RNN)Model|(ActorCritic|StudentTeacher)(Recurrent)?)")
_NOT_THE_ACTOR = r"^(critic|teacher|memory_[ct])|(^|\.)(count|_var)$"


def _read_training(path: Path, content: dict[str, Any]) -> Training | None:
    group = next((name for name in _GROUPS if name in content), None)
    if group is None or not {"iter", "infos"} <= content.keys():
        return None
    folder = path.parent if (path.parent / "agent.yaml").is_file() else path.parent / "params"
    config = chains.config_values(folder / "agent.yaml")
    # Up to version 3, one `policy` held the actor and the critic.
    section = "policy" if group == "model_state_dict" else group.removesuffix("_state_dict")
    if f"{section}/class_name" not in config:
        if any("rnn." in name for name in content[group]):
            raise ValueError(
                f"it is recurrent, and its activation is in {folder / 'agent.yaml'}, which is missing"
            )
        return None
    is_stock = _CLASSES.fullmatch(str(config[f"{section}/class_name"]))
    if not is_stock or f"{section}/network_cfg/class_name" in config:
        raise ValueError(f"agent.yaml builds its {section} from a class that is not supported")
    distribution = f"{section}/distribution_cfg/"
    spread = config.get(f"{distribution}class_name", "GaussianDistribution")
    if config.get(f"{section}/state_dependent_std"):
        spread = "HeteroscedasticGaussianDistribution"
    limits = config.get(f"{distribution}std_range")
    counts = [content["iter"], config.get("num_steps_per_env")]
    counts.append(chains.config_values(folder / "env.yaml").get("scene/num_envs"))
    last, steps, envs = map(whole_number, counts)
    return Training(
        settings={
            "activation": config.get(f"{section}/activation", "elu"),
            "distribution": str(spread).replace(":", ".").rpartition(".")[2],
            "std_type": config.get(f"{distribution}std_type") or config.get(f"{section}/noise_std_type"),
            "std_range": None if limits is None else limits.tolist(),
            "clip_actions": config.get("clip_actions"),
        },
        run=recorded_run(path.parent, "agent.yaml", None, config.get("seed")),
        algorithm=str(config.get("algorithm/class_name", "PPO"))[:40],
        step=(last + 1) * steps * envs if last is not None and steps and envs else None,
    )


def _read_chain(content: dict[str, Any], settings: Settings) -> Chain:
    tensors = next(content[name] for name in _GROUPS if name in content)
    # Version 2 saves its scaler beside the network.
    scaler = {f"obs_normalizer.{name}": one for name, one in content.get("obs_norm_state_dict", {}).items()}
    weights = Weights({**scaler, **tensors}, _NOT_THE_ACTOR)
    steps: list[Step | Memory] = [
        chains.scaler(weights.take(f"{prefix}_mean"), weights.take(f"{prefix}_std") + 0.01)
        for prefix in ("obs_normalizer.", "actor_obs_normalizer.", "student_obs_normalizer.")
        if f"{prefix}_mean" in weights
    ]
    for prefix in ("rnn.rnn.", "memory_a.rnn.", "memory_s.rnn."):
        steps += weights.memories(prefix)
    for prefix in ("mlp.", "actor.", "student."):
        steps += weights.mlp(prefix, settings["activation"], bare_end=True)
    head = _head(weights, settings)
    return Chain(weights.inputs(), steps, [head])


def _head(weights: Weights, settings: Settings) -> Continuous:
    kind, limit = settings["distribution"], float(settings["clip_actions"] or np.inf)
    clip, mean, spread = chains.scaler(0, 1, limit), chains.half(0), chains.half(1)
    if kind == "SquashedGaussianDistribution":
        low, high = np.log(settings["std_range"] or np.exp([-5, 2])).tolist()
        deviation = in_turn(spread, lambda raw: np.exp(low + (high - low) * (1 + np.tanh(raw)) / 2))
        scale, offset = (weights.take(f"distribution.range_{part}") for part in ("scale", "offset"))
        return Continuous(mean, deviation, "always", lambda actions: clip(offset + scale * actions))
    is_log = settings["std_type"] == "log"
    if kind == "GaussianDistribution":
        names = ("distribution.log_std_param", "log_std", "distribution.std_param", "std")
        name = next((name for name in names if name in weights), "std")
        mean, spread, is_log = in_turn(), chains.constant(weights.take(name)), "log" in name
    elif kind != "HeteroscedasticGaussianDistribution":
        raise ValueError(f"its {kind} is not supported")
    low, high = settings["std_range"] or (1e-6, 1e6)
    deviation = in_turn(spread, np.exp) if is_log else spread
    return Continuous(mean, lambda outputs: deviation(outputs).clip(low, high), scale=clip)


FORMAT = Framework(
    kind="rsl-rl", name="rsl_rl", read_training=_read_training, read_chain=_read_chain
).format()
