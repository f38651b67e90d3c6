"""Trains one reward network on ranked pairs, with the Bradley-Terry loss of T-REX."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.formats.reward_files.fitted import Weights
from rollscope.rewards.fitting.brex import SelfSupervision
from rollscope.rewards.fitting.training_steps import PieceBatch, TrainingSteps, draw_pieces
from rollscope.rewards.models.networks import RewardNet
from rollscope.rewards.options import FitOptions

CHECKS = 30
_DREX_PATIENCE = 6
_CHANNELS = {"drex": (32, 16, 16, 16), "brex": (16, 32, 32, 16)}
# Pairs in a held-out batch, and batches; frames come one pair at a time to bound memory.
_HELD_OUT = {False: (32, 8), True: (1, 100)}


@dataclass(frozen=True, kw_only=True)
class TrainedNet:
    weights: Weights
    held_out_accuracy: float


def train_network(
    steps: TrainingSteps,
    training: Array,
    held_out: Array,
    options: FitOptions,
    rng: np.random.Generator,
    report: Callable[[int, dict[str, float]], None],
) -> TrainedNet:
    """Returns the weights of the check with the best held-out accuracy, the latest among equals.

    `options` must be completed. `report` gets each update's number, with metrics at a check.
    """
    assert options.updates and options.pairs_per_update and options.learning_rate
    torch.manual_seed(int(rng.integers(2**31)))
    net = _new_network(steps, options)
    uses_extras = options.method == "brex" and "ss" in options.pretraining
    extras = SelfSupervision(net, steps) if uses_extras else None
    ranks = not uses_extras or "trex" in options.pretraining
    parameters = [*net.parameters(), *(extras.parameters() if extras else ())]
    optimiser = torch.optim.AdamW(parameters, options.learning_rate, weight_decay=options.weight_decay or 0.0)
    size, batches = _HELD_OUT[steps.on_frames]
    tests = [draw_pieces(steps, held_out, size, options, rng) for _ in range(batches)]

    best, stale, losses = TrainedNet(weights={}, held_out_accuracy=-1), 0, []
    for update in range(1, options.updates + 1):
        batch = draw_pieces(steps, training, options.pairs_per_update, options, rng)
        inputs = torch.from_numpy(steps.inputs[batch.rows])
        hidden = net.hidden(inputs)
        features = hidden if net.fc_mu is None else net.fc_mu(hidden)
        loss = extras.loss(net.scaled(inputs), hidden, features, batch) if extras else torch.zeros(())
        if ranks:
            flips = torch.from_numpy(rng.random(batch.pairs) < options.label_noise)
            lead = _lead_of_better(net, features, batch, dropout=options.method == "dropout")
            loss = loss + functional.softplus(torch.where(flips, lead, -lead)).mean()
        if not torch.isfinite(loss):
            raise UsageError(f"The fit diverged at update {update}. Lower the learning rate.")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

        if update % -(-options.updates // CHECKS) and update < options.updates:
            report(update, {})
            continue
        accuracy = _accuracy(net, steps, tests)
        report(update, {"loss": float(np.mean(losses)), "held_out_accuracy": accuracy})
        losses.clear()
        stale = 0 if accuracy > best.held_out_accuracy else stale + 1
        # Without the ranking loss the head is untrained, so its accuracy says nothing of the features.
        if accuracy >= best.held_out_accuracy or not ranks:
            best = TrainedNet(weights=net.weights(), held_out_accuracy=accuracy)
        if options.method == "drex" and steps.on_frames and stale >= _DREX_PATIENCE:
            break
    return best


def _new_network(steps: TrainingSteps, options: FitOptions) -> RewardNet:
    bayesian = options.method == "brex"
    if steps.on_frames:
        channels = _CHANNELS.get(options.method, (16, 16, 16, 16))
        return RewardNet(channels=channels, width=128 if bayesian else 64, embedding=64 if bayesian else None)
    net = RewardNet(inputs=steps.inputs.shape[1], width=options.width, embedding=16 if bayesian else None)
    spread = steps.inputs.std(axis=0, dtype=np.float64)
    net.input_mean.copy_(torch.from_numpy(steps.inputs.mean(axis=0, dtype=np.float64)))
    net.input_scale.copy_(torch.from_numpy(np.where(spread > 1e-6, spread, 1.0)))
    return net


def _lead_of_better(net: RewardNet, features: Tensor, batch: PieceBatch, *, dropout: bool = False) -> Tensor:
    """J(better) - J(worse) for each pair. The head is linear, so it can follow the sum over steps."""
    pieces = torch.from_numpy(batch.pieces)
    sums = torch.zeros(2 * batch.pairs, features.shape[1]).index_add(0, pieces, features)
    lengths = torch.bincount(pieces)
    # Dropping units of the difference gives both pieces of a pair one mask, for all of their steps.
    difference = functional.dropout(sums[1::2] - sums[::2], 0.5, training=dropout)
    lead = difference @ net.fc2.weight[0]
    return lead + (lengths[1::2] - lengths[::2]) * net.fc2.bias[0]


@torch.no_grad()
def _accuracy(net: RewardNet, steps: TrainingSteps, batches: list[PieceBatch]) -> float:
    leads = [_lead_of_better(net, net.features(torch.from_numpy(steps.inputs[b.rows])), b) for b in batches]
    return float((torch.cat(leads) > 0).float().mean())
