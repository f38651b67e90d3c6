"""Adversarial inverse reinforcement learning (Fu et al., 2018): PPO and a discriminator take turns.

The discriminator is D = exp f / (exp f + π), with f = g(s, a) + γ·h(s') - h(s).

Each iteration samples the envs and discards their reward, updates the policy (except the first time), and
fits the discriminator with log π from the policy as it then is.

Unlike atari-irl, pixels are unsigned, the shaping term uses PPO's γ, and the numbers of actions and envs
are free. `ppo.py` says how episodes' ends and actions on a bound are treated. A terminated episode rests in
an absorbing state that is paid like any other, so the reward's offset favours neither living nor dying.
Without `score_discrim`, and in the saved rewards, there is no such state.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from rollscope.engine.running import run_episodes
from rollscope.envs.factory import view_of
from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.formats.reward_files.fitted import Weights
from rollscope.imitation.dataset import Dataset
from rollscope.imitation.options import AirlOptions
from rollscope.imitation.ppo import (
    ActorCritic,
    RolloutBatch,
    Sampler,
    from_training_order,
    ppo_update,
    to_training_order,
)
from rollscope.learning.cloning import action_targets
from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun
from rollscope.policies.layered import LayeredPolicy
from rollscope.policies.layers import Network
from rollscope.progress import Progress
from rollscope.rewards.fitting.training_steps import TrainingSteps
from rollscope.rewards.models.networks import FrameDesign, FrameReward, RewardNet, fit_encoder
from rollscope.specs import ActionMode, PolicySpec, RolloutSpec

_LARGEST_LOGIT = math.log((1 - 1e-7) / 1e-7)
_REWARD_CLIP = 3.0
_STEPS_AT_ONCE = 256


class Transitions(NamedTuple):
    """B transitions."""

    states: Tensor
    actions: Tensor
    next_states: Tensor

    @classmethod
    def of(cls, batch: RolloutBatch) -> "Transitions":
        columns = (batch.observations, batch.actions, batch.next_observations)
        return cls(*(torch.from_numpy(to_training_order(column)) for column in columns))

    def take(self, rows: Array) -> "Transitions":
        return Transitions(*(part[torch.from_numpy(rows)] for part in self))

    def join(self, other: "Transitions") -> "Transitions":
        return Transitions(*map(torch.cat, zip(self, other, strict=True)))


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
        after = self._apply(self.h, transitions.next_states, transitions.actions)
        before = self._apply(self.h, transitions.states, transitions.actions)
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
    standardised: Array = (logits - reference.mean()) / max(reference.std(), 1e-8)
    return standardised.clip(-_REWARD_CLIP, _REWARD_CLIP)


_MOST_MEASURED_STEPS = 512
_RANDOM_STEPS = 2048
_LONGEST_REST = 10_000
_FIRST_CHECK_SEED = 2**29


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A run at one of its checks."""

    step: int
    finished: bool
    network: Network
    weights: Weights
    g: Weights
    h: Weights
    design: FrameDesign | None
    """Of g, on frames."""
    pair_accuracy: dict[str, float]
    """How often the `unshaped` and the `shaped` reward put a held-out expert step above a random one."""


class _Expert:
    """The demonstrations' transitions. An episode's last step is left out: many files lack its outcome."""

    def __init__(self, dataset: Dataset, steps: TrainingSteps, split: tuple[Array, Array]) -> None:
        self.inputs = steps.inputs
        self._actions = action_targets(steps.actions, dataset.action_space)[0]
        last_rows = steps.starts + steps.lengths - 1
        self.training, self.held_out = (np.setdiff1d(rows, last_rows) for rows in split)
        if not (len(self.training) and len(self.held_out)):
            raise UsageError("AIRL needs episodes of two steps or more. Give longer demonstrations.")
        self._end_rate = (dataset.count_terminated() + 0.5) / steps.lengths.sum()

    def end_logit(self, ended: Array) -> Array:
        """The best discriminator's logit for the state after an end: the log ratio of how often it comes."""
        return np.log([self._end_rate / ((ended.sum() + 0.5) / len(ended))])

    def take(self, rows: Array) -> Transitions:
        before, after = (torch.from_numpy(self.inputs[rows + later]) for later in (0, 1))
        return Transitions(before, self._actions[torch.from_numpy(rows)], after)


def train_airl(
    dataset: Dataset,
    steps: TrainingSteps,
    options: AirlOptions,
    rng: np.random.Generator,
    progress: Progress,
    saved: SavedRun,
) -> Iterator[Snapshot]:
    """The true return is measured for the curves alone; nothing that is learned or kept depends on it."""
    torch.manual_seed(int(rng.integers(2**31)))
    expert = _Expert(dataset, steps, dataset.split(steps, options.validation_share, rng))
    unseen = expert.take(rng.permutation(expert.held_out)[:_MOST_MEASURED_STEPS])
    env, count = dataset.env, options.n_envs
    with closing(
        Sampler(env, count, prepare=dataset.prepare, max_steps=options.max_steps, rng=rng)
    ) as sampler:
        random = _random_transitions(dataset, sampler, options, rng)
        examples = random.join(expert.take(rng.choice(expert.training, len(random.actions))))
        policy = ActorCritic(examples.states.numpy(), dataset.action_space, options.width, options.device)
        optimiser = torch.optim.Adam(policy.parameters(), options.learning_rate, eps=1e-5, fused=True)
        g, h = _reward_networks(dataset, examples, options)
        if isinstance(g, FrameReward) and isinstance(h, FrameReward) and options.vae_steps:
            if not saved.step:
                g.to(options.device)
                fit_encoder(g, expert.inputs, expert.training, options.vae_steps, rng, progress)
            h.body = g.body
        rate = options.discriminator_learning_rate
        discriminator = Discriminator(g, h, gamma=options.gamma, learning_rate=rate, device=options.device)
        # The logits of the policy's samples at the discriminator's last fit, which scale its rewards.
        last = SimpleNamespace(logits=None)
        saved.keep(policy=policy, optimiser=optimiser, g=g, h=h, judge_optimiser=discriminator.optimiser)
        saved.keep(last=Fields(last, "logits"), rng=Fields(rng.bit_generator, "state"))

        def logits(transitions: Transitions) -> Tensor:
            return discriminator.shaped(transitions) - policy.score(transitions.states, transitions.actions)

        # An ended episode rests in one state for good (Kostrikov et al., 2019). That state is paid like any
        # other, so the mean that is taken off every reward cannot make ending early pay more or less.
        after_end = float(np.sum(options.gamma ** np.arange(1, min(options.max_steps, _LONGEST_REST) + 1)))
        size = options.n_envs * options.n_steps
        iterations = -(-options.steps // size)
        progress(saved.step, iterations * size)
        for iteration in range(saved.step // size + 1, iterations + 1):
            batch = sampler.collect(partial(policy.sample, rng=rng), options.n_steps)
            own, metrics = Transitions.of(batch), {}
            if last.logits is not None:
                # Neither side has been trained on yet, so this accuracy cannot come from memory.
                own_logits = _evaluate(logits, own)
                accuracy = (np.mean(own_logits < 0) + np.mean(_evaluate(logits, unseen) > 0)) / 2
                metrics["discriminator_accuracy"] = float(accuracy)
                if options.score_discrim:
                    ended = to_training_order(batch.terminated)
                    paid = policy_rewards(own_logits, last.logits)
                    paid += ended * after_end * policy_rewards(expert.end_logit(ended), last.logits)
                else:
                    paid = _evaluate(discriminator.unshaped, own)
                optimiser.param_groups[0]["lr"] = options.learning_rate * (1 - (iteration - 2) / iterations)
                ppo_update(policy, optimiser, batch, from_training_order(paid, options.n_envs), options, rng)
            loss, last.logits = _fit(discriminator, policy, own, expert, options, rng)
            metrics["discriminator_loss"] = loss
            weights_now = [*policy.parameters(), *g.parameters(), *h.parameters()]
            if not (np.isfinite(loss) and all(w.isfinite().all() for w in weights_now)):
                raise DivergedError("AIRL's loss", iteration * size)

            checks = options.checks
            is_check = iteration * checks // iterations > (iteration - 1) * checks // iterations
            if is_check or iteration == 1:
                network, weights = policy.as_network()
                network = replace(network, blank_rows=dataset.masked_rows)
                metrics["true_return"] = _true_return(dataset, network, weights, options)
            progress(iteration * size, iterations * size, **metrics)
            if is_check:
                rewards = {"unshaped": discriminator.unshaped, "shaped": discriminator.shaped}
                yield Snapshot(
                    step=iteration * size,
                    finished=iteration == iterations,
                    network=network,
                    weights=weights,
                    g=_weights(g),
                    h=_weights(h),
                    design=g.design if isinstance(g, FrameReward) else None,
                    pair_accuracy={
                        name: pair_accuracy(_evaluate(reward, unseen), _evaluate(reward, random))
                        for name, reward in rewards.items()
                    },
                )
                saved.save(iteration * size)


def pair_accuracy(better: Array, worse: Array) -> float:
    """The share of all pairs that are in the right order. A tie counts as half.

    >>> pair_accuracy(np.array([3, 1]), np.array([1, 2]))
    0.625
    """
    return float((1 + np.sign(better[:, None] - worse).mean()) / 2)


def _fit(
    discriminator: Discriminator,
    policy: ActorCritic,
    own: Transitions,
    expert: _Expert,
    options: AirlOptions,
    rng: np.random.Generator,
) -> tuple[float, Array]:
    """The mean loss, and logit D of the policy's samples. Both sides get the present policy's log π."""
    size, losses, logits = options.discriminator_batch_size, [], []
    for _ in range(options.discriminator_steps):
        samples = own.take(rng.integers(len(own.actions), size=size))
        transitions = samples.join(expert.take(rng.choice(expert.training, size)))
        loss, scores = discriminator.learn(transitions, policy.score(transitions.states, transitions.actions))
        losses.append(loss)
        logits.append(scores[:size])
    return float(np.mean(losses)), np.concatenate(logits)


def _reward_networks(
    dataset: Dataset, examples: Transitions, options: AirlOptions
) -> tuple[nn.Module, nn.Module]:
    actions = 0 if options.state_only else spaces.flatdim(dataset.action_space)
    if dataset.input_kind == "vectors":
        return VectorReward(examples, actions, options.width), VectorReward(examples, 0, options.width)
    design = FrameDesign(
        actions=actions,
        newest_frame=options.newest_frame,
        hidden_rows=dataset.rows_beside_score() if options.score_only else dataset.masked_rows,
        mlp=options.mlp,
        vae=bool(options.vae_steps),
        width=options.width,
    )
    return FrameReward(design), FrameReward(replace(design, actions=0))


def _random_transitions(
    dataset: Dataset, sampler: Sampler, options: AirlOptions, rng: np.random.Generator
) -> Transitions:
    """A yardstick for the reward, and half of the examples that set the inputs' scale."""
    space = dataset.action_space
    space.seed(int(rng.integers(2**31)))

    def sample(observations: Array) -> tuple[Array, Array]:
        actions = np.array([space.sample() for _ in observations])
        return action_targets(actions, space)[0].numpy(), np.zeros(len(actions))

    batch = sampler.collect(sample, -(-min(_RANDOM_STEPS, options.steps) // options.n_envs))
    transitions = Transitions.of(batch)
    return transitions.take(rng.permutation(len(transitions.actions))[:_MOST_MEASURED_STEPS])


def _true_return(dataset: Dataset, network: Network, weights: Weights, options: AirlOptions) -> float:
    view = view_of(env := dataset.env)
    mode: ActionMode = "sample" if dataset.input_kind == "frames" else "greedy"
    spec = RolloutSpec(policy=PolicySpec(kind="airl"), env=env, mode=mode, max_steps=options.max_steps)
    policy = LayeredPolicy(network, weights, view.observations, view.actions)
    played = run_episodes(policy, spec, range(_FIRST_CHECK_SEED, _FIRST_CHECK_SEED + options.check_episodes))
    return float(np.mean(np.array([episode.true_return for episode in played])))


@torch.no_grad()
def _evaluate(function: Callable[[Transitions], Tensor], transitions: Transitions) -> Array:
    blocks = zip(*(part.split(_STEPS_AT_ONCE) for part in transitions), strict=True)
    return torch.cat([function(Transitions(*block)) for block in blocks]).numpy()


def _weights(net: nn.Module) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in net.state_dict().items()}
