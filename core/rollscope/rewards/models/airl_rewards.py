"""AIRL's reward files as rewards. One holds g; the other holds g and h, and pays g + γ·h(s') - h(s)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, MismatchError
from rollscope.formats.reward_files.fitted import SUFFIX, FittedReward, Weights
from rollscope.learning.episode_sets import Transitions
from rollscope.rewards.models.reward import NetworkInputs, Reward, Trunks, head_of

METHOD = "AIRL"
FILE_NAMES = {name: f"airl-{name}{SUFFIX}" for name in ("unshaped", "shaped")}
_PAIRS = "Its held-out pairs are of single steps: a demonstrator's and a random policy's."
NOTES = {
    "unshaped": f"This is AIRL's g, without its shaping term. {_PAIRS}",
    "shaped": f"This is AIRL's f = g + γ·h(s′) − h(s), which its discriminator uses. {_PAIRS}",
}
_Features = Callable[[Transitions], Array]


def as_airl_reward(reward: Reward, fitted: FittedReward, path: Path) -> Reward:
    """`reward` is the file as any fitted reward is opened."""
    assert reward.inputs is not None
    try:
        features = _AirlFeatures(fitted, reward.inputs, reward.name)
        heads = [head_of(weights) for weights in fitted.members]
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise FormatError(f"{path} is a damaged reward file ({error}). Copy it again.") from error
    head = np.concatenate([*(part[:-1] for part in heads), heads[0][-1:]])
    head[-1] += sum((features.gamma - 1) * part[-1] for part in heads[1:])
    # Other nets on frames read the frames after a step alone. This one takes the whole transition.
    inputs = None if reward.inputs.on_frames else features.of_g if len(heads) == 1 else reward.inputs
    return replace(reward, features=features, head=head, inputs=inputs)


class _AirlFeatures:
    """g's features, then those of h as γ·h(s') - h(s)."""

    def __init__(self, fitted: FittedReward, inputs: NetworkInputs, name: str) -> None:
        options = fitted.record.options
        self.gamma, self._design = float(options["gamma"]), options["design"]
        self._of_h = replace(inputs, action_size=0)
        self.of_g = self._of_h if options["state_only"] else inputs
        self._members, self._name = fitted.members, name

    def __call__(self, steps: Transitions) -> Array:
        self.of_g.check(steps.states.shape[1:], self._name, "the episode")
        g, *shaping = self._networks
        later = replace(steps, states=steps.next_states)
        return np.concatenate([g(steps), *(self.gamma * h(later) - h(steps) for h in shaping)], axis=1)

    @cached_property
    def _networks(self) -> list[_Features]:
        parts = zip(self._members, (self.of_g, self._of_h), strict=False)
        return [self._on_frames(*part) if self._design else Trunks([part[0]], part[1]) for part in parts]

    def _on_frames(self, weights: Weights, inputs: NetworkInputs) -> _Features:
        import torch

        from rollscope.rewards.models.networks import FrameDesign, FrameReward

        count = inputs.action_size
        net = FrameReward.from_weights(FrameDesign(**{**self._design, "actions": count}), weights)

        def features(steps: Transitions) -> Array:
            actions = steps.actions.reshape(-1)
            if count and (len(actions) != len(steps) or not np.isin(actions, range(count)).all()):
                raise MismatchError(
                    f"{self._name} reads one of {count} actions, but the episode has others. "
                    "Use episodes of the game that the reward was made for."
                )
            with torch.inference_mode():
                found = net.features(torch.tensor(steps.states), torch.tensor(actions).long())
            return found.numpy().astype(np.float64)

        return features
