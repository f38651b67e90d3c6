"""The policy that AIRL trains, and PPO's update of it."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rollscope.episode import Array
from rollscope.imitation.batches import (
    RolloutBatch,
    from_training_order,
    generalised_advantages,
    to_training_order,
)
from rollscope.imitation.options import AirlOptions
from rollscope.learning.cloning import CloneNet
from rollscope.policies.layers import Network

ActionSpace = spaces.Box | spaces.Discrete[np.int64]
_VALUE_WEIGHT = 0.5
_LARGEST_GRADIENT = 0.5
_STEPS_AT_ONCE = 256
_HALF_LOG_TWO_PI = 0.5 * float(np.log(2 * np.pi))


class ActorCritic(nn.Module):
    """Actions are indices from 0, or flat vectors inside the box. On frames the two share their CNN."""

    def __init__(self, examples: Array, space: ActionSpace, width: int, device: str = "cpu") -> None:
        """`examples` are observations, which set the scale of vector inputs. The nets go on `device`."""
        super().__init__()
        self._on_frames = examples.ndim > 2
        self.actor = CloneNet(examples, spaces.flatdim(space), width)
        self.critic = nn.Linear(512, 1) if self._on_frames else CloneNet(examples, 1, width)
        # It starts out undecided: uniform over discrete actions, or centred in the box.
        _, bias = (parameter.data.mul_(0.01) for parameter in self.actor.layers[-1].parameters())
        self.log_deviation: nn.Parameter | None = None
        if isinstance(space, spaces.Box):
            self._low, self._high = (torch.tensor(side.ravel()).float() for side in (space.low, space.high))
            self.log_deviation = nn.Parameter(((self._high - self._low) / 4).nan_to_num(posinf=1).log())
            bias += ((self._low + self._high) / 2).nan_to_num(0, 0, 0)
        self.actor.to(device)
        self.critic.to(device)

    def outputs_and_values(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.actor.hidden(observations)
        values = self.critic(hidden if self._on_frames else observations)
        return self.actor.layers[-1](hidden).cpu(), values[:, 0].cpu()

    def log_probabilities(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """An action on a bound has the mass of the whole tail that is clipped onto it.

        With the density in its place, a policy could earn -log π without limit by aiming far outside.
        """
        if self.log_deviation is None:
            return outputs.log_softmax(dim=1).gather(1, actions[:, None])[:, 0]
        z = (actions - outputs) / self.log_deviation.exp()
        density = -0.5 * z**2 - self.log_deviation - _HALF_LOG_TWO_PI
        tail = torch.special.log_ndtr(torch.where(actions >= self._high, -z, z))
        return torch.where((actions <= self._low) | (actions >= self._high), tail, density).sum(dim=1)

    def entropy(self, outputs: Tensor) -> Tensor:
        """The batch's mean; for a Gaussian, that of before clipping."""
        if self.log_deviation is None:
            return -(outputs.softmax(dim=1) * outputs.log_softmax(dim=1)).sum(dim=1).mean()
        return (self.log_deviation + _HALF_LOG_TWO_PI + 0.5).sum()

    @torch.no_grad()
    def sample(self, observations: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Actions, and their negative log-probabilities."""
        outputs = self.actor(torch.from_numpy(observations))
        if self.log_deviation is None:
            actions = (outputs + torch.from_numpy(rng.gumbel(size=outputs.shape))).argmax(dim=1)
        else:
            noise = torch.from_numpy(rng.standard_normal(outputs.shape, dtype=np.float32))
            actions = (outputs + self.log_deviation.exp() * noise).clamp(self._low, self._high)
        return actions.numpy(), -self.log_probabilities(outputs, actions).numpy()

    @torch.no_grad()
    def score(self, observations: Tensor, actions: Tensor) -> Tensor:
        """log π(a|s) under the present weights."""
        return self.log_probabilities(self.actor(observations), actions)

    @torch.no_grad()
    def values(self, observations: Array) -> Array:
        """[time, env] from [time, env, ...]."""
        blocks = torch.from_numpy(to_training_order(observations)).split(_STEPS_AT_ONCE)
        flat = torch.cat([self.outputs_and_values(block)[1] for block in blocks]).numpy()
        return from_training_order(flat, observations.shape[1])

    def as_network(self) -> tuple[Network, dict[str, Array]]:
        """The actor alone. The critic values a reward that keeps changing, so it means nothing later."""
        layers, weights = self.actor.as_layers()
        if self.log_deviation is None:
            return Network(actor=layers, head="categorical"), weights
        weights["log_deviation"] = self.log_deviation.detach().numpy().copy()
        return Network(actor=layers, head="gaussian", log_deviation="log_deviation"), weights


def ppo_update(
    policy: ActorCritic,
    optimiser: torch.optim.Optimizer,
    batch: RolloutBatch,
    rewards: Array,
    options: AirlOptions,
    rng: np.random.Generator,
) -> None:
    """PPO's clipped objective (Schulman et al., 2017). `rewards` are [time, env]."""
    values = policy.values(batch.observations)
    advantages = generalised_advantages(
        rewards,
        values,
        policy.values(batch.next_observations),
        terminated=batch.terminated,
        truncated=batch.truncated,
        gamma=options.gamma,
        gae_lambda=options.gae_lambda,
    ).astype(np.float32)
    observations, actions, old_costs, all_advantages, targets = (
        torch.from_numpy(to_training_order(array))
        for array in (
            *(batch.observations, batch.actions, batch.negative_log_probabilities),
            *(advantages, advantages + values),
        )
    )
    for _ in range(options.epochs):
        for rows in torch.from_numpy(rng.permutation(len(actions))).tensor_split(options.minibatches):
            outputs, estimates = policy.outputs_and_values(observations[rows])
            ratio = (policy.log_probabilities(outputs, actions[rows]) + old_costs[rows]).exp()
            advantage = all_advantages[rows]
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            clipped = ratio.clamp(1 - options.clip_range, 1 + options.clip_range)
            loss = (
                -torch.minimum(ratio * advantage, clipped * advantage).mean()
                + _VALUE_WEIGHT * (estimates - targets[rows]).square().mean()
                - options.entropy_bonus * policy.entropy(outputs)
            )
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(policy.parameters(), _LARGEST_GRADIENT)
            optimiser.step()
