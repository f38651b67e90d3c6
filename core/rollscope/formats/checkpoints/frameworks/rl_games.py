"""rl_games' actor-critics, with the YAML file of their training. Without it they are bare weights."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.checkpoints.frameworks import chains
from rollscope.formats.checkpoints.frameworks.chains import Framework, Settings, Training, Weights
from rollscope.formats.checkpoints.runs import Run, recorded_run
from rollscope.formats.walk import list_names
from rollscope.policies.chain import Chain, Continuous, Discrete, Memory, Step, in_turn

_MODELS = ("continuous_a2c_logstd", "continuous_a2c", "discrete_a2c")
_NOT_THE_ACTOR = r"^(value|critic_|c_rnn|c_layer_norm)|\.count$"
_PASS_ARGUMENTS_ON = ("openai_gym", "gymnasium", "BipedalWalker-v3")
_MOST_CONFIGS = 20


def _read_training(path: Path, content: dict[str, Any]) -> Training | None:
    tensors = content.get("model")
    if not isinstance(tensors, dict) or not any("a2c_network." in str(name) for name in tensors):
        return None
    root = path.parent.parent if path.parent.name == "nn" else path.parent
    if (found := _find_config(path, root)) is None:
        if any("rnn." in name for name in tensors):
            raise ValueError(f"it is recurrent, and the YAML file that it was trained from is not in {root}")
        return None
    source, params, env = found
    network, config, rnn = params["network"], params["config"], params["network"].get("rnn") or {}
    for name, known in ((params["model"]["name"], _MODELS), (network["name"], ("actor_critic",))):
        if name not in known:
            raise ValueError(f"{source} names '{name}', which is not supported")
    joins = rnn.get("concat_output") or (rnn.get("concat_input") and not rnn.get("before_mlp"))
    if joins or network["mlp"].get("d2rl"):
        raise ValueError("it feeds observations to its later layers too, which is not supported")
    if config.get("use_action_masks"):
        raise ValueError("it was trained with action masks, which are not supported")
    space = network["space"].get("continuous") or {}
    return Training(
        settings={
            "model": params["model"]["name"],
            "activation": network["mlp"]["activation"],
            "mu_activation": space.get("mu_activation"),
            "sigma_activation": space.get("sigma_activation"),
            "before_mlp": bool(rnn.get("before_mlp")),
            "clip_actions": bool(config.get("clip_actions", True)),
            # Isaac's wrappers clip observations, and declare bounds of their own for actions.
            "observation_bound": _bound(env.get("clip_observations", env.get("clipObservations"))),
            "action_bound": _bound(env.get("clip_actions")),
        },
        run=_run(root, source, params),
        algorithm="PPO" if config.get("ppo", True) else "A2C",
        step=content.get("frame"),
    )


def _find_config(path: Path, root: Path) -> tuple[str, dict[str, Any], dict[str, Any]] | None:
    """Its name, its `params` and its env's settings: of the only one, or that with the checkpoint's name."""
    found = []
    for folder in dict.fromkeys((path.parent, root, root / "params")):
        for name in [name for name in list_names(folder).files if name.endswith((".yaml", ".yml"))][
            :_MOST_CONFIGS
        ]:
            with suppress(FormatError, LookupError, TypeError, AttributeError):
                whole = read_config(folder / name)
                params = whole.get("train", whole)["params"]  # IsaacGymEnvs keeps it under `train`.
                if params["network"] and params["config"]:
                    found.append((name, params, params.get("env") or whole.get("task", {}).get("env", {})))
    stem = re.sub(r"^last_|_(ep|frame)_\d.*", "", path.stem)
    named = [one for one in found if one[1]["config"].get("name") == stem] or found
    return named[0] if len(named) == 1 else None


def _bound(value: Any) -> float | None:
    return float(value) if value is not None and np.isfinite(float(value)) else None


def _run(root: Path, source: str, params: dict[str, Any]) -> Run:
    env, given = params["config"].get("env_name"), dict(params["config"].get("env_config") or {})
    given.pop("seed", None)
    if env in ("openai_gym", "gymnasium", "envpool"):
        env = given.pop("name", None) or given.pop("env_name", None)
        if given.pop("frames", 1) > 1 or given.pop("limit_steps", False):
            raise ValueError(
                f"{source} wraps its env with 'frames' or 'limit_steps', which are not supported"
            )
    kwargs = given if params["config"].get("env_name") in _PASS_ARGUMENTS_ON else None
    return recorded_run(root, source, env, params.get("seed"), kwargs)


def _read_chain(content: dict[str, Any], settings: Settings) -> Chain:
    # Before version 1.4, the scaler was saved beside the network.
    tensors = {f"running_mean_std.{name}": one for name, one in content.get("running_mean_std", {}).items()}
    tensors |= {re.sub(r"(_orig_mod|a2c_network)\.", "", name): one for name, one in content["model"].items()}
    weights = Weights(tensors, _NOT_THE_ACTOR)
    steps: list[Step | Memory] = [chains.scaler(0, 1, settings["observation_bound"] or np.inf)]
    if "running_mean_std.running_mean" in weights:
        steps.append(weights.running_scaler("running_mean_std.", clip=5))
    if not settings["before_mlp"]:
        steps += weights.mlp("actor_mlp.", settings["activation"])
    for prefix in ("", "a_"):
        steps += weights.memories(f"{prefix}rnn.rnn.")
        if f"{prefix}layer_norm.weight" in weights:
            steps.append(weights.norm(f"{prefix}layer_norm."))
    steps += weights.mlp("actor_mlp.", settings["activation"])
    head = (
        Discrete(weights.dense("logits."))
        if settings["model"] == "discrete_a2c"
        else _gaussian(weights, settings)
    )
    return Chain(weights.inputs(), steps, [head], divides_bytes=True)


def _gaussian(weights: Weights, settings: Settings) -> Continuous:
    mean = in_turn(weights.dense("mu."), chains.activation_step(settings["mu_activation"]))
    spread = chains.constant(weights.take("sigma")) if "sigma" in weights else weights.dense("sigma.")
    spread = in_turn(spread, chains.activation_step(settings["sigma_activation"]))
    deviation = in_turn(spread, np.exp) if settings["model"].endswith("logstd") else spread
    bound = settings["action_bound"]
    if not settings["clip_actions"]:
        return Continuous(mean, deviation, scale=chains.scaler(0, 1, bound or np.inf))
    return Continuous(mean, deviation, scale=chains.scaler(0, 1 / bound, bound) if bound else "bounds")


FORMAT = Framework(
    kind="rl-games", name="rl_games", read_training=_read_training, read_chain=_read_chain
).format()
