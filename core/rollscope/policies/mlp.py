"""Plain multilayer perceptrons in NumPy. Several of one design run as one batched product."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.dense import ACTIVATIONS, Dense, run_layers
from rollscope.policies.distributions import Choice
from rollscope.policies.normalised import Moments
from rollscope.policies.protocol import CRITIC_INPUTS, PolicyInput, PolicyOutput
from rollscope.policies.sb3_weights import LOG_DEVIATION_RANGE

BLOCK_ROWS = 20
"""The default number of episodes, so that the usual request has no padding."""
_EVERY_BLOCK = slice(None)
Head = Literal["categorical", "gaussian", "squashed_gaussian", "tanh", "action_values"]


@dataclass(frozen=True, kw_only=True)
class MlpDesign:
    head: Head
    activation: str
    depths: Mapping[str, int]
    """The number of layers in each chain: `hidden`, then `output` and perhaps `log_deviation`; the
    critic `value`, or the critics `q0`, `q1` and so on."""
    shapes: Mapping[str, tuple[int, ...]]
    trained_actions: Space
    env_actions: Space
    block_rows: int


class MlpPolicy:
    """A batch is any number of blocks of `batch_size` rows, and each block is a product of its own. So a
    row's rounding depends neither on how many blocks there are, nor on whose weights the others hold.

    Args:
        arrays: [blocks, ...] each, or [1, ...] for all blocks. Layer i of a chain is `chain.i.weight`,
            [in, out], and `chain.i.bias`, [1, out]. The rest are optional: `deviation`; gSDE's
            `noise_variance` and `mean_limit`; `exploration_rate`; `input_mean`, `input_deviation` and
            `input_clip`.
    """

    takes_blocks = True

    def __init__(self, design: MlpDesign, arrays: Mapping[str, Array]) -> None:
        self.design = design
        self.batch_size = design.block_rows
        self.arrays = arrays
        self._chains = {chain: self._layers(chain) for chain in design.depths}
        self._critics = [chain for chain in design.depths if chain == "value" or chain.startswith("q")]
        self._live_part: tuple[bytes, MlpPolicy] | None = None

    @classmethod
    def side_by_side(cls, blocks: Sequence[Self]) -> Self:
        """Block i acts as `blocks[i]` does. They share one design."""
        arrays = {name: np.concatenate([one.arrays[name] for one in blocks]) for name in blocks[0].arrays}
        return cls(blocks[0].design, arrays)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        observations = np.asarray(step.observations)
        if step.live is None or (live := step.live.reshape(-1, self.batch_size).any(axis=1)).all():
            actions, signals = self.decide(observations, step)
            return PolicyOutput(actions=actions, signals=signals)
        rows = np.flatnonzero(live.repeat(self.batch_size))
        rngs = () if step.greedy else [step.rngs[row] for row in rows.tolist()]
        actions, signals = self._only(np.asarray(live)).decide(observations[rows], replace(step, rngs=rngs))
        return PolicyOutput(
            actions=_spread(actions, rows, len(observations)),
            signals={name: _spread(part, rows, len(observations)) for name, part in signals.items()},
        )

    def values(self, row: int, inputs: Array) -> Array:
        """[T], from the `CRITIC_INPUTS` of one row's episode. A Q network values the policy's own action."""
        block = row // self.batch_size % len(self.arrays["output.0.bias"])
        with np.errstate(all="ignore"):
            critics = [self._layers(chain, block) for chain in self._critics]
            estimates = np.concatenate([run_layers(layers, inputs) for layers in critics], axis=1)
            # TQC's actor maximises the mean of its quantiles; the others' targets take the lower critic.
            has_quantiles = estimates.shape[1] > len(self._critics)
            values: Array = estimates.mean(axis=1) if has_quantiles else estimates.min(axis=1)
        return values

    def _layers(self, chain: str, blocks: int | slice = _EVERY_BLOCK) -> list[Dense]:
        depth, activate = self.design.depths[chain], ACTIVATIONS[self.design.activation]
        return [
            (
                self.arrays[f"{chain}.{i}.weight"][blocks],
                self.arrays[f"{chain}.{i}.bias"][blocks],
                activate if chain == "hidden" or i < depth - 1 else None,
            )
            for i in range(depth)
        ]

    def _only(self, blocks: Array) -> "MlpPolicy":
        if self._live_part is None or self._live_part[0] != blocks.tobytes():
            arrays = {name: one if len(one) == 1 else one[blocks] for name, one in self.arrays.items()}
            self._live_part = blocks.tobytes(), MlpPolicy(self.design, arrays)
        return self._live_part[1]

    def decide(self, observations: Array, step: PolicyInput) -> Choice:
        design, arrays = self.design, self.arrays
        inputs = observations.reshape(-1, self.batch_size, observations.shape[1])
        # A diverged network is reported by the engine, with the episode's seed.
        with np.errstate(all="ignore"):
            if "input_mean" in arrays:
                moments = Moments(
                    mean=arrays["input_mean"], deviation=arrays["input_deviation"], clip=arrays["input_clip"]
                )
                inputs = moments.normalise(inputs)
            inputs = np.ascontiguousarray(inputs, np.float32)
            actions, signals = self._choose(run_layers(self._chains["hidden"], inputs), step)
            if self._critics:
                parts = [_as_rows(inputs)] if "value" in self._critics else [_as_rows(inputs), actions]
                signals[CRITIC_INPUTS] = np.concatenate(parts, axis=1)
            if design.head in ("squashed_gaussian", "tanh"):
                assert isinstance(design.trained_actions, spaces.Box)
                actions = distributions.from_unit_box(actions, design.trained_actions)
            elif design.head == "gaussian":
                actions = distributions.inside(actions, design.trained_actions)
            return distributions.inside(actions, design.env_actions), signals

    def _choose(self, hidden: Array, step: PolicyInput) -> Choice:
        head, arrays, outputs = self.design.head, self.arrays, run_layers(self._chains["output"], hidden)
        if head == "categorical":
            return distributions.categorical(_as_rows(outputs), step)
        if head == "tanh":
            return np.tanh(_as_rows(outputs)), {}
        if head == "action_values":
            actions = spaces.flatdim(self.design.trained_actions)
            # QR-DQN has many quantiles for each action, and DQN one.
            values = outputs.reshape(len(outputs) * self.batch_size, -1, actions).mean(axis=1)
            rates = np.broadcast_to(arrays["exploration_rate"], (*outputs.shape[:2], 1))
            return distributions.epsilon_greedy(values, rates.reshape(-1), step)
        if "mean_limit" in arrays:
            outputs = outputs.clip(-arrays["mean_limit"], arrays["mean_limit"])
        if "noise_variance" in arrays:
            deviation = np.sqrt(np.square(hidden) @ arrays["noise_variance"] + 1e-6)
        elif "deviation" in arrays:
            deviation = arrays["deviation"] + np.zeros_like(outputs)
        else:
            deviation = np.exp(run_layers(self._chains["log_deviation"], hidden).clip(*LOG_DEVIATION_RANGE))
        squash = head == "squashed_gaussian"
        return distributions.gaussian(_as_rows(outputs), _as_rows(deviation), step, squash=squash)


def _as_rows(blocks: Array) -> Array:
    return blocks.reshape(-1, blocks.shape[2])


def _spread(values: Array, rows: Array, size: int) -> Array:
    spread = np.zeros((size, *values.shape[1:]), values.dtype)
    spread[rows] = values
    return spread
