"""Turns a planned `PolicySpec` into a policy. This imports torch, so it belongs in a worker."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rollscope.envs.spaces import Space
from rollscope.envs.wrappers import stacked_space
from rollscope.errors import FormatError
from rollscope.formats.checkpoints import sb3, sb3_zip
from rollscope.formats.checkpoints.openai_baselines import read_baselines_weights
from rollscope.formats.checkpoints.policy_tensors import select_group
from rollscope.formats.checkpoints.sb2 import read_sb2_weights
from rollscope.formats.checkpoints.statistics import read_statistics
from rollscope.formats.imitation import loading as imitation
from rollscope.formats.torch_files import read_tensors
from rollscope.policies.layered import LayeredPolicy
from rollscope.policies.layers import Network
from rollscope.policies.normalised import NormalisedPolicy
from rollscope.policies.own_network import OwnNetworkPolicy
from rollscope.policies.protocol import Policy
from rollscope.policies.reading import ActionRange, Reading, Scaler
from rollscope.records import from_json
from rollscope.specs import PolicySpec


def load_checkpoint_policy(spec: PolicySpec, env: gym.Env[Any, Any]) -> Policy:
    """`env` is the wrapped env; only its spaces are used."""
    if spec.kind not in _LOADERS:
        raise FormatError(f"This version cannot run a policy of kind '{spec.kind}'. Upgrade Rollscope.")
    stack = spec.options.get("stack", 1)
    observations = stacked_space(env.observation_space, stack) if stack > 1 else env.observation_space
    policy = _LOADERS[spec.kind](spec, observations, env.action_space)
    if "statistics" not in spec.files:
        return policy
    statistics = read_statistics(spec.files["statistics"].verified_path(), spec.options.get("goal_keys", ()))
    return (
        policy
        if statistics.observations is None
        else NormalisedPolicy(policy, statistics.observations, stack)
    )


def _load_sb3(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    # Stable-Baselines3 takes a second to import, and only this format needs it.
    from rollscope.policies.sb3_networks import rebuild_network
    from rollscope.policies.sb3_policy import as_policy

    path = spec.files["weights"].verified_path()
    with sb3.open_zip(path) as archive:
        data = sb3_zip.read_data(archive, path)
        weights = sb3.read_weights(archive, path)
    policy_class, arguments = sb3.policy_recipe(data, path)
    network = rebuild_network(
        policy_class,
        arguments,
        sb3.saved_space(data, "observation_space", path),
        sb3.saved_space(data, "action_space", path),
        weights,
        source=path,
    )
    return as_policy(network, actions, data)


def _load_layered(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    network = from_json(Network, spec.options["network"])
    files = {role: ref.verified_path() for role, ref in spec.files.items()}
    if spec.kind == "baselines":
        weights = read_baselines_weights(files, network)
    else:
        weights = read_sb2_weights(files["weights"])
    return LayeredPolicy(
        network, {name: weights[name] for name in network.weight_names}, observations, actions
    )


def _load_state_dict(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    path, options = spec.files["weights"].verified_path(), spec.options
    if "reading" not in options:
        raise FormatError(f"This job only guessed how the weights in {path} are read. Launch it again.")
    network, weights = from_json(Network, options["network"]), select_group(read_tensors(path))[1]
    return LayeredPolicy(
        network,
        {name: weights[name] for name in network.weight_names},
        observations,
        actions,
        reading=Reading(**options["reading"]),
        scaler=Scaler(**options["scaler"]) if options.get("scaler") else None,
        action_range=ActionRange(**options["action_range"]) if options.get("action_range") else None,
    )


def _load_own_network(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    weights = select_group(read_tensors(spec.files["weights"].verified_path()))[1]
    return OwnNetworkPolicy(spec.options["class"], weights, observations, actions)


_LOADERS: dict[str, Callable[[PolicySpec, Space, Space], Policy]] = {
    "sb3": _load_sb3,
    "sb2": _load_layered,
    "baselines": _load_layered,
    "state-dict": _load_state_dict,
    "own-network": _load_own_network,
    **imitation.LOADERS,
}
