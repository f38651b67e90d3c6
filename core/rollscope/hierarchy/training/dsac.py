"""Discriminator imitation: SAC with a bonus for moving as a simpler body's low level does.

From Hejna, Abbeel and Pinto (2020), "Hierarchically Decoupled Imitation for Morphological Transfer".
"""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from rollscope.envs.hierarchy.partner_views import DiscriminatorBatch
from rollscope.episode import Array
from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun

_LEARNER_LABEL, _EXPERT_LABEL = 0.95, 0.05
_LEARNING_RATE = 5e-4
_BATCH_SIZE = 64
_MEMORY = 250_000
_FIRST_BONUS_STEP = 200


def discriminator_loss(on_learner: Tensor, on_expert: Tensor) -> Tensor:
    """Mean squared error over both batches, against 0.95 for the learner and 0.05 for the expert."""
    return torch.cat([on_learner - _LEARNER_LABEL, on_expert - _EXPERT_LABEL]).square().mean()


def imitation_bonus(on_learner: Tensor) -> Tensor:
    return (-2 * torch.log(on_learner + 1e-6)).clamp(0, 10)


def bonus_weight(elapsed: float, decay: bool) -> float:
    """`elapsed` is the share of the run that has passed."""
    return max(0.5 * (1 - elapsed), 0.1) if decay else 0.5


def discriminator_learning_rate(elapsed: float, stop: float) -> float:
    return _LEARNING_RATE * max(0.0, 1 - elapsed / stop)


class MotionBuffer(ReplayBuffer):
    """Keeps each step's motions, so that the bonus comes from the discriminator as it is when drawn."""

    def __init__(self, *args: Any, batch: DiscriminatorBatch, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._batch = batch
        size = batch.learner_motions.shape[1]
        self.learner_motions, self.expert_motions = np.zeros((2, self.buffer_size, self.n_envs, size), "f4")
        self.discriminator = nn.Sequential(
            nn.Linear(size, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1), nn.Sigmoid()
        ).to(self.device)
        self.weight = 0.0

    def add(self, *args: Any, **kwargs: Any) -> None:
        self.learner_motions[self.pos] = self._batch.learner_motions
        self.expert_motions[self.pos] = self._batch.expert_motions
        super().add(*args, **kwargs)

    def recent_motions(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        depth = min(self.size(), max(1, _MEMORY // self.n_envs))
        steps = (self.pos - 1 - rng.integers(depth, size=(2, _BATCH_SIZE))) % self.buffer_size
        rows = rng.integers(self.n_envs, size=(2, _BATCH_SIZE))
        learner, expert = self.learner_motions[steps[0], rows[0]], self.expert_motions[steps[1], rows[1]]
        return self.to_torch(learner), self.to_torch(expert)

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> ReplayBufferSamples:
        at = (batch_inds, torch.randint(self.n_envs, (len(batch_inds),)).numpy())
        with torch.no_grad():
            bonus = imitation_bonus(self.discriminator(self.to_torch(self.learner_motions[at])))
        return ReplayBufferSamples(
            observations=self.to_torch(self.observations[at]),
            actions=self.to_torch(self.actions[at]),
            next_observations=self.to_torch(self.next_observations[at]),
            dones=self.to_torch((self.dones[at] * (1 - self.timeouts[at]))[:, None]),
            rewards=(1 - self.weight) * self.to_torch(self.rewards[at][:, None]) + self.weight * bonus,
        )


class TrainDiscriminator(BaseCallback):
    """Gives the discriminator as many updates as SAC is about to take, and keeps both schedules."""

    def __init__(self, model: SAC, total_steps: int, *, decay: bool, stop: float, seed: int) -> None:
        super().__init__()
        assert isinstance(model.replay_buffer, MotionBuffer)
        self._buffer = model.replay_buffer
        self._updates = max(1, model.gradient_steps)
        self._total_steps, self._decay, self._stop = total_steps, decay, stop
        self._optimiser = torch.optim.Adam(self._buffer.discriminator.parameters())
        self._rng = np.random.default_rng(seed)

    def keep_in(self, saved: SavedRun) -> None:
        saved.keep(
            discriminator=self._buffer.discriminator,
            discriminator_optimiser=self._optimiser,
            discriminator_rng=Fields(self._rng.bit_generator, "state"),
        )

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        elapsed = self.num_timesteps / self._total_steps
        if self.num_timesteps >= _FIRST_BONUS_STEP:
            self._buffer.weight = bonus_weight(elapsed, self._decay)
        self._optimiser.param_groups[0]["lr"] = rate = discriminator_learning_rate(elapsed, self._stop)
        for _ in range(self._updates if rate > 0 else 0):
            learner, expert = self._buffer.recent_motions(self._rng)
            loss = discriminator_loss(self._buffer.discriminator(learner), self._buffer.discriminator(expert))
            if not loss.isfinite():
                raise DivergedError("The discriminator's loss", self.num_timesteps)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
