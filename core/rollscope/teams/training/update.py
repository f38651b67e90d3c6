"""One update of a team: which loss moves which networks, and by how much."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from rollscope.teams.options import CoachRegConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training import losses
from rollscope.teams.training.networks import Team
from rollscope.teams.training.stacks import Stack

LOSS_NAMES = {
    "critic_loss": "Critic loss",
    "actor_loss": "Actor loss",
    "ts_loss": "Prediction loss",
    "JE_loss": "Mask loss",
    "JPGE_loss": "Coached value loss",
}


def update(team: Team, batch: losses.Batch, config: TeamConfig) -> dict[str, Tensor]:
    """The losses, under the names that the recorder gives them."""
    found = {}

    def descend(name: str, loss: Tensor, scales: Mapping[Stack, float]) -> None:
        """Each network steps on the loss's gradient times its scale, clipped to a norm of its own."""
        found[name] = loss.detach()
        # A network that all agents share descends on the mean of their losses.
        (loss.mean() if team.algorithm.shared else loss.sum()).backward()
        for stack, scale in scales.items():
            gradient = stack.weights.grad
            assert gradient is not None
            norms = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
            gradient *= (config.grad_clip_value / (norms + 1e-12)).clamp_(max=scale)
            stack.optimizer.step()
            stack.weights.grad = None

    seen = losses.encode(team, batch.observations)
    descend("critic_loss", losses.critic_losses(team, batch, seen, config.gamma), {team.critic: 1})
    if team.encoder_optimizer:
        for encoder in team.encoders.values():
            clip_grad_norm_(encoder.parameters(), config.grad_clip_value)
        team.encoder_optimizer.step()
        team.encoder_optimizer.zero_grad()
    seen = seen.detach()
    descend("actor_loss", losses.actor_losses(team, seen, config.output_penalty), {team.policy: 1})

    if isinstance(config, TeamRegConfig):
        errors = losses.prediction_losses(team, seen, config.lambdat_1, config.lambdat_2)
        descend("ts_loss", errors, {team.policy: 1})
    if isinstance(config, CoachRegConfig) and team.coach:
        matching = {team.policy: config.lambdac_1 * team.size, team.coach: config.lambdac_3}
        descend("JE_loss", losses.mask_loss(team, seen), matching)
        obeying = {team.policy: config.lambdac_2 * team.size, team.coach: 1}
        descend("JPGE_loss", losses.coached_value_loss(team, seen), obeying)

    for stack in (team.policy, team.critic):
        stack.targets.lerp_(stack.weights.detach(), config.tau)
    return found
