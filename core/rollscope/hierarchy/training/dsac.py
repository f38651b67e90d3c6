"""Discriminator imitation: SAC or PPO with a bonus for moving as a simpler body's low level does.

From Hejna, Abbeel and Pinto (2020), "Hierarchically Decoupled Imitation for Morphological Transfer".
"""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn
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


class Motions:
    """Rings of how the learner and the expert moved at each step, and the discriminator between them."""

    def __init__(self, batch: DiscriminatorBatch, rows: int, device: torch.device | str) -> None:
        self._batch, self._device = batch, device
        size = batch.learner_motions.shape[1]
        self.learner, self.expert = np.zeros((2, rows, batch.count, size), "f4")
        self.discriminator = nn.Sequential(
            nn.Linear(size, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1), nn.Sigmoid()
        ).to(device)
        self.weight = 0.0

    def record(self, row: int) -> None:
        self.learner[row], self.expert[row] = self._batch.learner_motions, self._batch.expert_motions

    def judge(self, motions: Array) -> Tensor:
        verdicts: Tensor = self.discriminator(torch.from_numpy(motions).to(self._device))
        return verdicts

    def recent(self, env_steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A batch of each side's, from the last of the `env_steps` that have been recorded."""
        rows, envs, _ = self.learner.shape
        depth = min(recorded := env_steps // envs, rows, _memory_rows(envs))
        steps = (recorded - 1 - rng.integers(depth, size=(2, _BATCH_SIZE))) % rows
        columns = rng.integers(envs, size=(2, _BATCH_SIZE))
        return self.learner[steps[0], columns[0]], self.expert[steps[1], columns[1]]

    @torch.no_grad()
    def with_bonus(self, rewards: Array, at: int | tuple[Array, Array]) -> Array:
        bonus: Array = imitation_bonus(self.judge(self.learner[at]))[:, 0].cpu().numpy()
        return (1 - self.weight) * rewards + self.weight * bonus


def _memory_rows(envs: int) -> int:
    return max(1, _MEMORY // envs)


class MotionBuffer(ReplayBuffer):
    """For SAC: the bonus comes from the discriminator as it is when a step is drawn."""

    def __init__(self, *args: Any, batch: DiscriminatorBatch, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.motions = Motions(batch, self.buffer_size, self.device)
        # A buffer's own arrays are saved with it.
        self.learner_motions, self.expert_motions = self.motions.learner, self.motions.expert

    def add(self, *args: Any, **kwargs: Any) -> None:
        self.motions.record(self.pos)
        super().add(*args, **kwargs)

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> ReplayBufferSamples:
        at = (batch_inds, torch.randint(self.n_envs, (len(batch_inds),)).numpy())
        return ReplayBufferSamples(
            observations=self.to_torch(self.observations[at]),
            actions=self.to_torch(self.actions[at]),
            next_observations=self.to_torch(self.next_observations[at]),
            dones=self.to_torch((self.dones[at] * (1 - self.timeouts[at]))[:, None]),
            rewards=self.to_torch(self.motions.with_bonus(self.rewards[at], at)[:, None]),
        )


class PayBonus(VecEnvWrapper):
    """For PPO, which learns from each step once: the bonus is paid as the step is taken."""

    def __init__(self, venv: VecEnv, batch: DiscriminatorBatch, saved: SavedRun, seed: int) -> None:
        super().__init__(venv)
        torch.manual_seed(seed)
        self.motions = Motions(batch, _memory_rows(batch.count), "cpu")
        self._recorded = saved.step // batch.count
        saved.keep(motions=Fields(self.motions, "learner", "expert", "weight"))

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, done, infos = self.venv.step_wait()
        self.motions.record(row := self._recorded % len(self.motions.learner))
        self._recorded += 1
        return observations, self.motions.with_bonus(rewards, row), done, infos


class TrainDiscriminator(BaseCallback):
    """Gives the discriminator as many updates as the learner is about to take, and keeps both schedules."""

    def __init__(self, model: PPO | SAC, total_steps: int, *, decay: bool, stop: float, seed: int) -> None:
        super().__init__()
        holder: Any
        if isinstance(model, PPO):
            holder = model.env
            self._updates = model.n_epochs * math.ceil(model.n_steps * model.n_envs / model.batch_size)
        else:
            holder, self._updates = model.replay_buffer, max(1, model.gradient_steps)
        self._motions: Motions = holder.motions
        self._total_steps, self._decay, self._stop = total_steps, decay, stop
        self._optimiser = torch.optim.Adam(self._motions.discriminator.parameters(), fused=True)
        self._rng = np.random.default_rng(seed)

    def keep_in(self, saved: SavedRun) -> None:
        saved.keep(
            discriminator=self._motions.discriminator,
            discriminator_optimiser=self._optimiser,
            discriminator_rng=Fields(self._rng.bit_generator, "state"),
        )

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        elapsed = self.num_timesteps / self._total_steps
        if self.num_timesteps >= _FIRST_BONUS_STEP:
            self._motions.weight = bonus_weight(elapsed, self._decay)
        self._optimiser.param_groups[0]["lr"] = rate = discriminator_learning_rate(elapsed, self._stop)
        for _ in range(self._updates if rate > 0 else 0):
            learner, expert = map(self._motions.judge, self._motions.recent(self.num_timesteps, self._rng))
            loss = discriminator_loss(learner, expert)
            if not loss.isfinite():
                raise DivergedError("The discriminator's loss", self.num_timesteps)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
