"""AIRL's discriminator (Fu et al., 2018): D = exp f / (exp f + π), with f = g(s, a) + γ·h(s') - h(s)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array
from rollscope.imitation.batches import RolloutBatch
from rollscope.rewards.models.networks import RewardNet

_LARGEST_LOGIT = math.log((1 - 1e-7) / 1e-7)
_REWARD_CLIP = 3.0
_STEPS_AT_ONCE = 256


class Transitions(NamedTuple):
    """B transitions."""

    states: Tensor
    actions: Tensor
    next_states: Tensor

    @classmethod
    def of(cls, steps: RolloutBatch) -> "Transitions":
        """From a batch in training order."""
        return cls(*map(torch.from_numpy, (steps.observations, steps.actions, steps.next_observations)))

    def take(self, rows: Array) -> "Transitions":
        return Transitions(*(part[torch.from_numpy(rows)] for part in self))

    def join(self, other: "Transitions") -> "Transitions":
        return Transitions(*map(torch.cat, zip(self, other, strict=True)))

    def blocks(self) -> list["Transitions"]:
        return [
            Transitions(*parts) for parts in zip(*(part.split(_STEPS_AT_ONCE) for part in self), strict=True)
        ]


class VectorReward(RewardNet):
    """g or h on vectors. Its weights are those of any other reward that is fitted here."""

    def __init__(self, examples: Transitions, action_size: int, width: int) -> None:
        """`examples` set the inputs' scale. With an `action_size` of 0 it reads the state alone."""
        super().__init__(inputs=examples.states.shape[1] + action_size, width=width)
        self._action_size = action_size
        spread, mean = torch.std_mean(self._inputs(examples.states, examples.actions), dim=0)
        self.input_mean.copy_(mean)
        self.input_scale.copy_(torch.where(spread > 1e-6, spread, 1))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        rewards: Tensor = self.fc2(self.features(self._inputs(states, actions)))
        return rewards[:, 0]

    def _inputs(self, states: Tensor, actions: Tensor) -> Tensor:
        if not self._action_size:
            return states
        encoded = actions if actions.ndim == 2 else functional.one_hot(actions, self._action_size)
        return torch.cat([states, encoded], dim=1)


class Discriminator:
    def __init__(
        self, g: nn.Module, h: nn.Module, *, gamma: float, learning_rate: float, device: str = "cpu"
    ) -> None:
        """g and h are called with states and actions; h ignores the actions. Only they are on `device`."""
        self.g, self.h, self._gamma, self._device = g.to(device), h.to(device), gamma, device
        # As one module, so that an encoder which they share is listed once.
        self.optimiser = torch.optim.Adam(nn.ModuleList([g, h]).parameters(), learning_rate, fused=True)

    def unshaped(self, transitions: Transitions) -> Tensor:
        return self._apply(self.g, transitions.states, transitions.actions)

    def shaped(self, transitions: Transitions) -> Tensor:
        after, before = (
            self._apply(self.h, states, transitions.actions)
            for states in (transitions.next_states, transitions.states)
        )
        return self.unshaped(transitions) + self._gamma * after - before

    def learn(self, transitions: Transitions, log_probabilities: Tensor) -> tuple[float, Array]:
        """One step on the policy's transitions, then as many of the expert's. Gives the loss and logit D."""
        logits = self.shaped(transitions) - log_probabilities
        is_expert = torch.arange(len(logits)) >= len(logits) // 2
        loss = functional.binary_cross_entropy_with_logits(logits, is_expert.float())
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item(), logits.detach().numpy()

    def _apply(self, net: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
        rewards: Tensor = net(states.to(self._device), actions.to(self._device))
        return rewards.cpu()


def policy_rewards(logits: Array, reference: Array) -> Array:
    """Logit D, with D kept 1e-7 from 0 and 1, standardised by the `reference` logits and clipped to ±3.

    >>> policy_rewards(np.array([2.0, 4.0, 99.0]), np.array([0.0, 4.0])).tolist()
    [0.0, 1.0, 3.0]
    """
    logits, reference = (np.clip(values, -_LARGEST_LOGIT, _LARGEST_LOGIT) for values in (logits, reference))
    rewards: Array = np.clip(
        (logits - reference.mean()) / max(reference.std(), 1e-8), -_REWARD_CLIP, _REWARD_CLIP
    )
    return rewards
