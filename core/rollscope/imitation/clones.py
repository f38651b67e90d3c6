"""Behaviour cloning on vectors, Atari frames, or BabyAI's views and missions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from rollscope.episode import Array
from rollscope.formats.reward_files.fitted import Weights
from rollscope.imitation.dataset import Dataset
from rollscope.imitation.options import CloneOptions
from rollscope.learning.cloning import CloneNet, Keeping, action_targets, clone_behaviour, train_keeping_best
from rollscope.learning.saved_state import Fields, SavedRun
from rollscope.policies.layers import Network
from rollscope.policies.mission_network import MissionNet, encode_missions, vocabulary_of
from rollscope.progress import Progress
from rollscope.rewards.fitting.training_steps import TrainingSteps

_MOST_VALIDATION_EPISODES = 1024
_MOST_KEPT_MISSIONS = 256
_WEIGHT_DECAY = 0.05
_WARM_UP_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class FittedClone:
    weights: Weights
    network: Network | None = None
    vocabulary: list[str] = field(default_factory=list)
    missions: list[str] = field(default_factory=list)


def fit_clone(
    dataset: Dataset,
    steps: TrainingSteps,
    options: CloneOptions,
    rng: np.random.Generator,
    progress: Progress,
    saved: SavedRun,
    write: Callable[[FittedClone, bool], None],
) -> None:
    """At each check, `write` gets the weights with the lowest held-out loss, and whether it is the last."""
    if dataset.input_kind == "missions":
        _fit_on_missions(dataset, steps, options, rng, progress, saved, write)
        return
    clone_behaviour(
        steps.inputs,
        steps.actions,
        dataset.action_space,
        prepare=dataset.prepare,
        updates=options.steps,
        rng=rng,
        width=options.width,
        split=dataset.split(steps, options.validation_share, rng),
        batch_size=options.batch_size,
        learning_rate=options.learning_rate,
        device=options.device,
        keeping=Keeping(saved=saved, write=lambda net, loss, last: write(_fitted(dataset, net, loss), last)),
        progress=progress,
    )


def _fitted(dataset: Dataset, net: CloneNet, validation_loss: float) -> FittedClone:
    layers, weights = net.as_layers()
    background = "background" if dataset.input_kind == "frames" else None
    network = Network(actor=layers, head="categorical", blank_rows=dataset.masked_rows, background=background)
    if isinstance(space := dataset.action_space, spaces.Box):
        # The likeliest Gaussian around its mean has the spread of its held-out errors.
        weights["log_deviation"] = np.full(space.low.size, np.log(max(validation_loss, 1e-12)) / 2)
        network = replace(network, head="gaussian", log_deviation="log_deviation")
    return FittedClone(weights=weights, network=network)


def _fit_on_missions(
    dataset: Dataset,
    steps: TrainingSteps,
    options: CloneOptions,
    rng: np.random.Generator,
    progress: Progress,
    saved: SavedRun,
    write: Callable[[FittedClone, bool], None],
) -> None:
    """Whole episodes at a time, so that the memory is trained from its start."""
    held_out = dataset.held_out_episodes(options.validation_share, rng)
    training, validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)[:_MOST_VALIDATION_EPISODES]
    vocabulary = vocabulary_of(dataset.missions[episode] for episode in training.tolist())
    missions, starts = encode_missions(dataset.missions, vocabulary), steps.starts
    targets, outputs = action_targets(steps.actions, dataset.action_space)
    torch.manual_seed(int(rng.integers(2**31)))
    net = MissionNet(len(vocabulary), steps.inputs.shape[1], outputs).to(options.device)
    rate = options.learning_rate
    optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True)
    rising = _WARM_UP_SHARE * options.steps
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: min((done + 1) / max(rising, 1), 1 - done / options.steps)
    )

    def total_loss(episodes: Array) -> Tensor:
        lengths = steps.lengths[episodes]
        rows = np.concatenate([starts[one] + np.arange(steps.lengths[one]) for one in episodes])
        inputs = (missions[episodes], steps.inputs[rows], lengths)
        # The net makes tensors of its own, which this puts beside its weights.
        with torch.device(options.device):
            logits = net(*map(torch.as_tensor, inputs)).cpu()
        return functional.cross_entropy(logits, targets[torch.from_numpy(rows)], reduction="sum")

    def learn() -> float:
        episodes = rng.choice(training, options.batch_size)
        loss = total_loss(episodes) / int(steps.lengths[episodes].sum())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        return loss.item()

    def validate() -> float:
        parts = np.array_split(validation, len(validation) // 128 + 1)
        return sum(total_loss(part).item() for part in parts) / int(steps.lengths[validation].sum())

    def write_best(best: MissionNet, loss: float, is_last: bool) -> None:
        weights = {name: tensor.cpu().numpy() for name, tensor in best.state_dict().items()}
        kept = sorted(list(dict.fromkeys(dataset.missions))[:_MOST_KEPT_MISSIONS])
        write(FittedClone(weights=weights, vocabulary=vocabulary, missions=kept), is_last)

    saved.keep(optimiser=optimiser, schedule=schedule, rng=Fields(rng.bit_generator, "state"))
    train_keeping_best(net, learn, validate, options.steps, progress, Keeping(saved=saved, write=write_best))
