"""The policy that AIRL trains: its [time, env] batches, their advantages, and PPO's update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rollscope.engine.probe import make_training_env
from rollscope.episode import Array
from rollscope.errors import EpisodeError, describe_error
from rollscope.imitation.options import AirlOptions
from rollscope.learning.cloning import CloneNet
from rollscope.policies.layers import Network
from rollscope.specs import EnvSpec


def to_training_order(values: Array) -> Array:
    """[T, E, ...] to [E * T, ...], one env's steps after another's.

    >>> to_training_order(np.array([[0, 10], [1, 11], [2, 12]])).tolist()
    [0, 1, 2, 10, 11, 12]
    """
    return values.swapaxes(0, 1).reshape(-1, *values.shape[2:])


def from_training_order(values: Array, envs: int) -> Array:
    return values.reshape(envs, -1, *values.shape[1:]).swapaxes(0, 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class RolloutBatch:
    """Every field is [time, env, ...]; in training order, and in one episode, it is [steps, ...]."""

    observations: Array
    actions: Array
    next_observations: Array
    """Where an episode ends, its own last observation and not the next episode's first."""
    negative_log_probabilities: Array
    """Of each action, under the policy that took it."""
    terminated: Array
    truncated: Array

    @classmethod
    def stacked(cls, steps: Sequence[Self]) -> Self:
        """From one entry for each time, whose fields are [env, ...]."""
        return cls._joined(steps, np.stack)

    @classmethod
    def from_episodes(cls, episodes: Sequence[Self], envs: int) -> Self:
        return cls._joined(episodes, lambda parts: from_training_order(np.concatenate(parts), envs))

    def in_training_order(self) -> Self:
        return self._each(to_training_order)

    def episodes(self) -> list[Self]:
        """Env by env. An env's first may have begun before the batch, and its last may go on after it."""
        ends = self.terminated | self.truncated
        ends[-1] = True
        stops = np.flatnonzero(to_training_order(ends)) + 1
        flat = self.in_training_order()
        return [flat.take(slice(start, stop)) for start, stop in zip([0, *stops], stops, strict=False)]

    def take(self, rows: Array | slice) -> Self:
        return self._each(lambda values: values[rows])

    def _each(self, change: Callable[[Array], Array]) -> Self:
        return type(self)(**{field.name: change(getattr(self, field.name)) for field in fields(self)})

    @classmethod
    def _joined(cls, parts: Sequence[Self], join: Callable[[list[Array]], Array]) -> Self:
        return cls(
            **{field.name: join([getattr(part, field.name) for part in parts]) for field in fields(cls)}
        )


def generalised_advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    *,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """GAE (Schulman et al., 2016) over [time, ...] arrays.

    Nothing follows a termination, so its next value counts as zero. A truncated episode would have
    gone on, so it keeps the value of its last observation. Neither lets the next episode's errors in.
    """
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | truncated)
    advantages = np.array(deltas, dtype=np.float64)
    for time in reversed(range(len(deltas) - 1)):
        advantages[time] += carried[time] * advantages[time + 1]
    return advantages


# Far above the seeds that evaluations start from.
_FIRST_SEED = 2**30


class Sampler:
    """The envs' rewards are thrown away, so AIRL cannot see them."""

    def __init__(
        self,
        env: EnvSpec,
        count: int,
        *,
        prepare: Callable[[Array], Array],
        max_steps: int,
        rng: np.random.Generator,
    ) -> None:
        """`prepare` turns a batch of the env's observations into the networks' inputs."""
        self._name, self._prepare, self._max_steps = env.id, prepare, max_steps
        self._envs = [make_training_env(env) for _ in range(count)]
        seeds = _FIRST_SEED + rng.choice(_FIRST_SEED, count, replace=False)
        starts = [one.reset(seed=int(seed))[0] for one, seed in zip(self._envs, seeds, strict=True)]
        self._observations = prepare(np.array(starts))
        self._elapsed = np.zeros(count, dtype=int)

    def collect(self, sample: Callable[[Array], tuple[Array, Array]], steps: int) -> RolloutBatch:
        """`sample` gives actions and their negative log-probabilities. Episodes carry on across calls."""
        return RolloutBatch.stacked([self._step(*sample(self._observations)) for _ in range(steps)])

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _step(self, actions: Array, costs: Array) -> RolloutBatch:
        try:
            outcomes = [env.step(self._for_env(one)) for env, one in zip(self._envs, actions, strict=True)]
        except Exception as error:
            raise EpisodeError(f"{self._name} failed during training: {describe_error(error)}") from error
        seen, _, terminated, truncated, _ = zip(*outcomes, strict=True)
        self._elapsed += 1
        ended = np.array(terminated, dtype=bool)
        step = RolloutBatch(
            observations=self._observations,
            actions=actions,
            next_observations=self._prepare(np.array(seen)),
            negative_log_probabilities=costs,
            terminated=ended,
            truncated=np.logical_or(truncated, self._elapsed >= self._max_steps) & ~ended,
        )
        self._observations = step.next_observations.copy()
        for row in np.flatnonzero(step.terminated | step.truncated):
            self._observations[row] = self._prepare(np.array([self._envs[row].reset()[0]]))[0]
            self._elapsed[row] = 0
        return step

    def _for_env(self, action: Array) -> Any:
        space = self._envs[0].action_space
        if isinstance(space, spaces.Discrete):
            return int(action + space.start)
        return action.reshape(space.shape or ()).astype(space.dtype)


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
    columns = (batch.observations, batch.actions, batch.negative_log_probabilities, advantages)
    observations, actions, old_costs, all_advantages, targets = (
        torch.from_numpy(to_training_order(array)) for array in (*columns, advantages + values)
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
