"""What an algorithm cannot be trained on. Each is found before anything is written."""

import numpy as np
import psutil
from gymnasium import spaces

from rollscope.envs.spaces import describe_space
from rollscope.envs.teams.joint import JointSpaces
from rollscope.errors import MismatchError, UsageError
from rollscope.teams.options import Algorithm, TeamConfig, TeamRegConfig
from rollscope.teams.training.experience import transition_bytes


def check_trainable(algorithm: Algorithm, config: TeamConfig, task: str, joint: JointSpaces) -> None:
    agents = list(zip(joint.observation_spaces, joint.action_spaces, strict=True))
    for i, (observations, actions) in enumerate(agents):
        if isinstance(actions, spaces.Box) and not np.isfinite([actions.low, actions.high]).all():
            raise MismatchError(
                f"Agent {i} of {task} has unbounded actions, and {algorithm.name}'s actors end in tanh. "
                "Give its action space finite bounds."
            )
        if algorithm.shared and (observations.shape, actions) != (agents[0][0].shape, agents[0][1]):
            raise MismatchError(
                f"{algorithm.name} gives all agents one network, but in {task} agent 0 "
                f"{_describe(*agents[0])} and agent {i} {_describe(observations, actions)}. "
                "Train MADDPG, which gives each its own."
            )
    if isinstance(config, TeamRegConfig) and len(agents) < 2:
        raise UsageError(
            f"{algorithm.name} predicts teammates, and {task} has one agent. Train DDPG instead."
        )
    each, memory = transition_bytes(joint), psutil.virtual_memory().total
    if each * buffer_capacity(config) > memory:
        raise UsageError(
            f"A buffer of {buffer_capacity(config):,} steps of {task} takes "
            f"{each * buffer_capacity(config) / 2**30:,.0f} GB, and this machine has "
            f"{memory / 2**30:,.0f} GB. Lower buffer_length to {memory // 2 // each:,} or less."
        )


def buffer_capacity(config: TeamConfig) -> int:
    return min(config.buffer_length, config.steps)


def _describe(observations: spaces.Box, actions: spaces.Space[object]) -> str:
    return f"observes {describe_space(observations)} and acts in {describe_space(actions)}"
