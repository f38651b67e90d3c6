"""Turns the specs of imitation's policy files into policies. This imports torch."""

from collections.abc import Callable, Mapping

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import FormatError
from rollscope.formats.imitation import atari_irl
from rollscope.formats.imitation.policy_files import read_policy_record
from rollscope.formats.imitation.recognition import IRL_CLONER, IRL_EXPERT, OWN
from rollscope.formats.torch_files import read_tensors
from rollscope.policies.irl_cloner import ClonerPolicy
from rollscope.policies.layered import LayeredPolicy
from rollscope.policies.mission_policy import MissionPolicy
from rollscope.policies.normalised import NormalisedPolicy
from rollscope.policies.protocol import Policy
from rollscope.specs import PolicySpec


def _load_own(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    """At the option `temperature` T, actions are drawn in proportion to π^(1/T)."""
    path = spec.files["weights"].verified_path()
    record, weights = read_policy_record(path), read_tensors(path)
    network, temperature = record.network, np.float32(spec.options.get("temperature", 1))
    if network is not None and network.log_deviation:
        weights[network.log_deviation] = weights[network.log_deviation] + np.log(temperature) / 2
    else:
        last = (
            (network.actor[-1].weight, network.actor[-1].bias)
            if network
            else ("head.2.weight", "head.2.bias")
        )
        weights.update({name: weights[name] / temperature for name in last if name})
    if network is not None:
        return LayeredPolicy(network, weights, observations, actions)
    assert isinstance(observations, spaces.Dict)
    decoys = record.missions if spec.options.get("wrong_mission") else ()
    try:
        return MissionPolicy(weights, record.vocabulary, (observations["image"].shape or (0,))[0], decoys)
    except RuntimeError as error:
        raise FormatError(f"{path} does not hold the layers of a BabyAI clone. Copy it again.") from error


def _load_actor_critic(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    policy = LayeredPolicy(
        *atari_irl.read_actor_critic(spec.files["weights"].verified_path()), observations, actions
    )
    moments = (
        atari_irl.read_moments(spec.files["wrapper"].verified_path()) if "wrapper" in spec.files else None
    )
    return policy if moments is None else NormalisedPolicy(policy, moments)


def _load_cloner(spec: PolicySpec, _observations: Space, _actions: Space) -> Policy:
    return ClonerPolicy(atari_irl.read_cloner(spec.files["weights"].verified_path()))


LOADERS: Mapping[str, Callable[[PolicySpec, Space, Space], Policy]] = {
    OWN: _load_own,
    IRL_EXPERT: _load_actor_critic,
    IRL_CLONER: _load_cloner,
}
