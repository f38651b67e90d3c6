"""KL fine-tuning: SAC whose actor is held near the high level that it started from.

From Hejna, Abbeel and Pinto (2020), "Hierarchically Decoupled Imitation for Morphological Transfer".
"""

from copy import deepcopy
from typing import Any

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from rollscope.hierarchy.options import KlConfig, KlForm

_MAX_GRADIENT_NORM = 20.0

Gaussian = tuple[Tensor, Tensor]
"""The mean and the log of the standard deviation before tanh, [batch, actions] each."""


def kl_term(form: KlForm, learner: Gaussian, source: Gaussian) -> Tensor:
    """Summed over action dimensions and averaged over the batch. `regular` is KL(learner ‖ source)."""
    first, second = (source, learner) if form == "backwards" else (learner, source)
    (mean, log_std), (other_mean, other_log_std) = first, second
    terms = (mean - other_mean).square()
    if form != "mean":
        ratio = ((2 * log_std).exp() + terms) / (2 * (2 * other_log_std).exp())
        terms = other_log_std - log_std + ratio - 0.5
    return terms.sum(dim=1).mean()


def kl_coefficient(elapsed: float, config: KlConfig) -> float:
    """`elapsed` is the share of the run that has passed."""
    if config.kl_decay:
        return config.kl_coef * max(1e-5, 1 - elapsed / config.kl_stop)
    return config.kl_coef if elapsed < config.kl_stop else 0.0


class RememberingBuffer(ReplayBuffer):
    last_sample: ReplayBufferSamples

    def sample(self, *args: Any, **kwargs: Any) -> ReplayBufferSamples:
        self.last_sample = super().sample(*args, **kwargs)
        return self.last_sample


def hold_actor_near_start(model: SAC, config: KlConfig) -> None:
    """Add the KL term to the actor's loss, against a frozen copy of the actor as it is now.

    Its gradient joins SAC's own just before each optimiser step, so SAC's update need not be copied.
    """
    buffer, actor = model.replay_buffer, model.actor
    assert isinstance(buffer, RememberingBuffer)
    source = deepcopy(actor).requires_grad_(False)

    def add_gradient(*_: object) -> None:
        if coefficient := kl_coefficient(model.num_timesteps / config.steps, config):
            observations = buffer.last_sample.observations
            learner, start = (net.get_action_dist_params(observations)[:2] for net in (actor, source))
            (coefficient * kl_term(config.kl_type, learner, start)).backward()
        torch.nn.utils.clip_grad_norm_(actor.parameters(), _MAX_GRADIENT_NORM)

    actor.optimizer.register_step_pre_hook(add_gradient)
