"""The losses of MADDPG (Lowe et al., 2017), TeamReg and CoachReg (Roy et al., 2020), and one update.

Tensors are [N agents, B, size]. `seen` is the observations, after any encoders. Gumbel noise comes from
torch's global stream.

In the recorder, `ts_loss` is `prediction_losses`, `JE_loss` is `mask_loss` and `JPGE_loss` is
`coached_value_loss`.

The authors' code updates its agents one after another, and one random agent when they share weights. Here
all critics step together, then all actors, and shared weights step on the mean over agents. The options
`n_step`, `output_penalty` and `agent_ids` are not in their code.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import clip_grad_norm_

from rollscope.teams.options import CoachRegConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training.networks import Stack, Team, forward, linear

# A logit for padding. With -inf, a KL divergence would multiply 0 by infinity.
_NEVER = -1e9
LOSS_NAMES = {
    "critic_loss": "Critic loss",
    "actor_loss": "Actor loss",
    "ts_loss": "Prediction loss",
    "JE_loss": "Mask loss",
    "JPGE_loss": "Coached value loss",
}


class Batch(NamedTuple):
    observations: Sequence[Tensor]
    """[B, ...] for each agent."""
    actions: Sequence[Tensor]
    """[B, size] for each agent, in [-1, 1] or one-hot."""
    rewards: Tensor
    """[B, N]."""
    next_observations: Sequence[Tensor]
    continues: Tensor
    """[B, N]: 0 where the agent's episode terminated. At a time limit it is 1, so the value bootstraps.
    A transition that spans n steps has their discounted rewards, and here γ^(n-1)."""


def critic_losses(team: Team, batch: Batch, seen: Tensor, gamma: float) -> Tensor:
    """[N]: the mean of (Q_i(o, a) - r_i - γ Q'_i(o', π'(o')))², where ' marks the target networks."""
    with torch.no_grad():
        seen_next = encode(team, batch.next_observations)
        next_actions = _greedy(team, _own(team, _outputs(team, team.policy.targets, seen_next)))
        next_values = _values(team, team.critic.targets, _read(team, seen_next), _read(team, next_actions))
        targets = batch.rewards.T + gamma * batch.continues.T * next_values
    # An encoder learns from its own agent's critic alone.
    read = _read(team, seen.detach(), own=seen if seen.requires_grad else None)
    values = _values(team, team.critic.weights, read, _read(team, _padded(batch.actions)))
    return (values - targets).square().mean(dim=1)


def actor_losses(team: Team, seen: Tensor, penalty: float = 0.0) -> Tensor:
    """[N]: minus the mean of Q_i, when i's actor acts and the others' current actions are held fixed.

    `penalty` weighs the mean square of the actor's outputs before tanh or softmax.
    """
    own = _own(team, _outputs(team, team.policy.weights, seen))
    tried = _greedy(team, _with_gumbel_noise(own, team.discrete) if any(team.is_discrete) else own)
    actions = _read(team, _greedy(team, own.detach()), own=tried)
    values = _values(team, team.critic.weights.detach(), _read(team, seen), actions).mean(dim=1)
    if not penalty:
        return -values
    squares = (own.square() * team.real).sum(dim=2).mean(dim=1) / team.real.sum(dim=(1, 2))
    return penalty * squares - values


def prediction_losses(team: Team, seen: Tensor, lambda_1: float, lambda_2: float) -> Tensor:
    """TeamReg, [N]: i's error about each teammate j, summed and divided by N. It is the squared distance
    between the actions, or KL(j's choice ‖ i's prediction).

    The gradient is multiplied by λ1 on its way to the predictor, and by λ2 to the agent predicted.
    """
    outputs = _outputs(team, team.policy.weights, seen)
    predicted = _scale_gradient(outputs, lambda_1).permute(0, 3, 1, 2)  # [i, j, B, size]
    actual = _scale_gradient(_own(team, outputs), lambda_2)
    errors = ((predicted.tanh() - actual.tanh()).square() * team.real).sum(dim=3)
    if any(team.is_discrete):
        divergences = _divergence(_logits(team, actual), _logits(team, predicted))
        errors = torch.where(team.discrete[:, 0], divergences, errors)
    return (errors.mean(dim=2) * (1 - torch.eye(team.size, device=seen.device))).mean(dim=1)


def mask_loss(team: Team, seen: Tensor) -> Tensor:
    """CoachReg: the mean over agents of KL(the coach's choice of mask ‖ the agent's)."""
    agents = linear(team.policy.layers(team.policy.weights), "emb", seen)
    return _divergence(_coach_logits(team, seen), agents).mean()


def coached_value_loss(team: Team, seen: Tensor) -> Tensor:
    """CoachReg: minus the mean of all critics, when every actor uses one mask that the coach draws."""
    mask = _one_hot(_with_gumbel_noise(_coach_logits(team, seen)))
    actions = _greedy(team, _own(team, _outputs(team, team.policy.weights, seen, mask)))
    return -_values(team, team.critic.weights.detach(), _read(team, seen), _read(team, actions)).mean()


def encode(team: Team, observations: Sequence[Tensor]) -> Tensor:
    pairs = [(team.encoder(i), each) for i, each in enumerate(observations)]
    return _padded([encoder(each) if encoder else each.flatten(1).float() for encoder, each in pairs])


def _outputs(team: Team, weights: Tensor, seen: Tensor, mask: Tensor | None = None) -> Tensor:
    """[N, B, size, heads]. A CoachReg actor that is given no mask draws its own."""
    layers = team.policy.layers(weights)
    if mask is None and team.coach:
        mask = _one_hot(_with_gumbel_noise(linear(layers, "emb", seen)))
    return forward(layers, seen, mask).view(*seen.shape[:2], -1, team.heads)


def _own(team: Team, outputs: Tensor) -> Tensor:
    """Of a TeamReg actor's heads, the i-th is agent i's action."""
    return outputs.squeeze(3) if team.heads == 1 else outputs.diagonal(dim1=0, dim2=3).permute(2, 0, 1)


def _greedy(team: Team, own: Tensor) -> Tensor:
    if not any(team.is_discrete):
        return own.tanh() * team.real
    return torch.where(team.discrete, _one_hot(_logits(team, own)), own.tanh() * team.real)


def _logits(team: Team, outputs: Tensor) -> Tensor:
    return torch.where(team.real, outputs, _NEVER)


def _read(team: Team, values: Tensor, own: Tensor | None = None) -> Tensor:
    """What each critic reads of everyone's `values`, end to end, with its own agent's taken from `own`."""
    read = values[team.reads]
    if own is not None:
        is_own = team.reads == torch.arange(team.size, device=values.device)[:, None]
        read = torch.where(is_own[:, :, None, None], own[:, None], read)
    return read.transpose(1, 2).flatten(2)


def _values(team: Team, weights: Tensor, observations: Tensor, actions: Tensor) -> Tensor:
    return forward(team.critic.layers(weights), torch.cat([observations, actions], dim=2)).squeeze(2)


def _coach_logits(team: Team, seen: Tensor) -> Tensor:
    assert team.coach is not None
    return forward(team.coach.layers(team.coach.weights), seen.transpose(0, 1).flatten(1)[None])


def _with_gumbel_noise(logits: Tensor, where: Tensor | float = 1.0) -> Tensor:
    """The largest of these is a sample from the softmax of the logits."""
    return logits - where * torch.rand_like(logits).clamp_min_(1e-20).log_().neg_().log_()


def _one_hot(logits: Tensor) -> Tensor:
    """The largest, with the gradient of the softmax: the straight-through estimator."""
    hard = torch.zeros_like(logits).scatter_(2, logits.argmax(dim=2, keepdim=True), 1.0)
    if not logits.requires_grad:
        return hard
    soft = logits.softmax(dim=2)
    return hard + (soft - soft.detach())


def _divergence(logits: Tensor, other_logits: Tensor) -> Tensor:
    log_p, log_q = functional.log_softmax(logits, dim=-1), functional.log_softmax(other_logits, dim=-1)
    return (log_p.exp() * (log_p - log_q)).sum(dim=-1)


def _scale_gradient(values: Tensor, scale: float) -> Tensor:
    return values.detach() + scale * (values - values.detach())


def _padded(parts: Sequence[Tensor]) -> Tensor:
    size = max(part.shape[1] for part in parts)
    return torch.stack(
        [part if part.shape[1] == size else functional.pad(part, (0, size - part.shape[1])) for part in parts]
    )


def update(team: Team, batch: Batch, config: TeamConfig) -> dict[str, Tensor]:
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

    seen = encode(team, batch.observations)
    descend("critic_loss", critic_losses(team, batch, seen, config.gamma), {team.critic: 1})
    if team.encoder_optimizer:
        for encoder in team.encoders.values():
            clip_grad_norm_(encoder.parameters(), config.grad_clip_value)
        team.encoder_optimizer.step()
        team.encoder_optimizer.zero_grad()
    seen = seen.detach()
    descend("actor_loss", actor_losses(team, seen, config.output_penalty), {team.policy: 1})

    if isinstance(config, TeamRegConfig):
        errors = prediction_losses(team, seen, config.lambdat_1, config.lambdat_2)
        descend("ts_loss", errors, {team.policy: 1})
    if isinstance(config, CoachRegConfig) and team.coach:
        matching = {team.policy: config.lambdac_1 * team.size, team.coach: config.lambdac_3}
        descend("JE_loss", mask_loss(team, seen), matching)
        obeying = {team.policy: config.lambdac_2 * team.size, team.coach: 1}
        descend("JPGE_loss", coached_value_loss(team, seen), obeying)

    for stack in (team.policy, team.critic):
        stack.targets.lerp_(stack.weights.detach(), config.tau)
    return found
