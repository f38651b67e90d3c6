"""A reward that can be asked about transitions: features, and linear heads on top of them.

Every kind takes this shape. Dropout masks and posterior samples are further heads on the same
features, and an ensemble lays its members' features side by side. So one pass serves them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import MismatchError, describe_error
from rollscope.formats.reward_files.fitted import FitRecord, Weights
from rollscope.learning.episode_sets import EpisodeSet, Transitions
from rollscope.policies.dense import run_layers
from rollscope.policies.devices import chosen_device, prepare_cuda
from rollscope.rewards.options import RewardSpec, Transform
from rollscope.specs import digest


@dataclass(frozen=True, kw_only=True)
class NetworkInputs:
    """A net on frames reads the frames after the step, as the published ones do. A net on vectors
    reads the observation before the step, and the action if it was fitted with it."""

    observation_shape: tuple[int, ...]
    action_size: int = 0
    one_hot_actions: bool = False
    masked_rows: Sequence[Sequence[int]] = ()
    reads_next_state: bool = False
    """A net on vectors may read the observation after the step too."""

    @property
    def on_frames(self) -> bool:
        return self.observation_shape == FRAME_SHAPE

    def of(self, steps: Transitions) -> Array:
        """Masked uint8 [B, 84, 84, 4], or float32 [B, observation + action]."""
        if self.on_frames:
            return self.masked(steps.next_states)
        states = np.asarray(steps.states, dtype=np.float32)
        if not self.action_size:
            return states
        return np.concatenate([states, self.encoded(steps.actions)], axis=1)

    def masked(self, frames: Array) -> Array:
        frames = np.array(frames, order="C")
        for start, stop in self.masked_rows:
            frames[:, start:stop] = 0
        return frames

    def check(self, observation_shape: tuple[int, ...], reward: str, source: str) -> None:
        if observation_shape != self.observation_shape:
            raise MismatchError(
                f"{reward} reads {describe_shape(self.observation_shape)}, but {source} has "
                f"{describe_shape(observation_shape)}. Use episodes of the env that the reward was made for."
            )

    def encoded(self, actions: Array) -> Array:
        columns = actions.reshape(len(actions), -1)
        if self.one_hot_actions:
            if columns.dtype.kind in "iu" and columns.shape[1] == 1 and columns.max() < self.action_size:
                return np.eye(self.action_size, dtype=np.float32)[columns[:, 0]]
        elif columns.shape[1] == self.action_size:
            return columns.astype(np.float32)
        wanted = "one of {} actions" if self.one_hot_actions else "actions of {} numbers"
        raise MismatchError(
            f"The reward reads {wanted.format(self.action_size)}, but the episodes have actions such as "
            f"{columns.max(axis=0).tolist()}. Use episodes of the env that the reward was made for."
        )


def describe_shape(shape: tuple[int, ...]) -> str:
    if shape == FRAME_SHAPE:
        return "84x84x4 Atari frames"
    return f"vectors of {shape[0]} numbers" if len(shape) == 1 else f"observations of shape {list(shape)}"


Uncertainty = Literal["ensemble", "dropout", "posterior"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reward:
    """Call it with batches of states, actions and next states to get a reward for each."""

    name: str
    features: Callable[[Transitions], Array]
    """[B, F] for B transitions."""
    head: Array
    """[F + 1]: weights, then a bias."""
    transform: Transform = "raw"
    uncertainty: Uncertainty | None = None
    sample_heads: Array | None = None
    """[K, F + 1]: a head for each member, dropout mask or posterior sample."""
    inputs: NetworkInputs | None = None
    """None for a Python callable, which is handed whole transitions of any shape."""
    env: str | None = None
    spec: RewardSpec | None = None
    """How to open it again in a worker; None for a callable that was handed over directly."""
    content: str | None = None
    """A hash of its files or its module, the same under any transform."""
    record: FitRecord | None = None
    notes: tuple[str, ...] = ()

    def __call__(
        self, states: Array, actions: Array, next_states: Array, dones: Array | None = None
    ) -> Array:
        states, actions, next_states = map(np.asarray, (states, actions, next_states))
        steps = Transitions(states, actions, next_states, None if dones is None else np.asarray(dones))
        if self.inputs is not None:
            self.inputs.check(steps.states.shape[1:], self.name, "the batch")
        return self.of(steps)

    def of(self, steps: Transitions) -> Array:
        return self.from_features(self.features(steps))

    def from_features(self, features: Array) -> Array:
        if self.uncertainty == "ensemble" and self.sample_heads is not None:
            return np.asarray(self.under_heads(features, self.sample_heads).mean(axis=1))
        return self.under_heads(features, self.head[None])[:, 0]

    def under_heads(self, features: Array, heads: Array) -> Array:
        """[B, K] rewards after the transform."""
        raw = features @ heads[:, :-1].T + heads[:, -1]
        return np.asarray(raw if self.transform == "raw" else 0.5 + 0.5 * np.tanh(raw / 2))

    def check_fits(self, episodes: EpisodeSet) -> None:
        if not episodes.episodes:
            raise MismatchError(f"{episodes.name} holds no finished episode. Roll it out first.")
        if self.inputs is not None:
            self.inputs.check(episodes.observation_shape, self.name, episodes.name)

    @property
    def key(self) -> str:
        """Names its scores in the cache."""
        options = self.spec and asdict(replace(self.spec, source="", chain=None, env=None))
        if options and not options["built_with"]:
            del options["built_with"]  # Scores that were stored without this option keep their names.
        device = ["cuda"] if self.inputs and self.inputs.on_frames and chosen_device() == "cuda" else []
        return digest([self.content, options, self.inputs and self.inputs.masked_rows, *device])

    @property
    def source(self) -> str:
        """Its path or `module:function`, or failing those its name."""
        return self.spec.source if self.spec else self.name

    @property
    def label(self) -> str:
        """The name with the transform, as every result shows it."""
        return f"{self.name} ({self.transform})"


RewardFunction = Callable[[Any, Any, Any], Any]
"""Takes one transition and returns a number. With the attribute `batched = True`, it takes arrays
of B transitions and returns B numbers."""


def callable_reward(
    function: RewardFunction, *, name: str | None = None, transform: Transform = "raw"
) -> Reward:
    name = name or getattr(function, "__name__", type(function).__name__)

    def features(steps: Transitions) -> Array:
        columns = [_read_only(column) for column in (steps.states, steps.actions, steps.next_states)]
        try:
            batched = getattr(function, "batched", False)
            values = _plain(function(*columns)) if batched else list(map(_plain, map(function, *columns)))
            rewards = np.asarray(values, dtype=np.float64).reshape(len(steps), 1)
        except Exception as error:
            raise MismatchError(
                f"The reward {name} failed on observations of shape {list(steps.states.shape[1:])}: "
                f"{describe_error(error)}. It must take one (state, action, next state) and return a "
                "number. If it takes whole batches, set its attribute `batched = True`."
            ) from error
        if not np.isfinite(rewards).all():
            raise MismatchError(f"The reward {name} returned NaN, infinity or None. Return a finite number.")
        return rewards

    return Reward(name=name, features=features, head=np.array([1.0, 0.0]), transform=transform)


def _plain(value: Any) -> Any:
    """NumPy cannot read a torch tensor that has a gradient or lies on a GPU."""
    return value.tolist() if hasattr(value, "detach") else value


def _read_only(array: Array) -> Array:
    """States and next states share memory, so a function that edited one would spoil the other."""
    view = array.view()
    view.flags.writeable = False
    return view


_LEAK = np.float32(0.01)


class Trunks:
    """The features of one or more networks, side by side."""

    def __init__(self, members: Sequence[Weights], inputs: NetworkInputs) -> None:
        self._members = members
        self._inputs = inputs

    def __call__(self, steps: Transitions) -> Array:
        inputs = self._inputs.of(steps)
        if self._inputs.on_frames:
            parts = [features(inputs) for features in self._convolutional]
        else:
            parts = [_vector_features(weights, inputs) for weights in self._members]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    @cached_property
    def _convolutional(self) -> list[Callable[[Array], Array]]:
        from rollscope.rewards.models.networks import RewardNet

        if (device := chosen_device()) == "cuda":
            prepare_cuda()
        return [RewardNet.from_weights(weights).to(device).numpy_features for weights in self._members]


def head_of(weights: Weights) -> Array:
    """`fc2` as weights followed by a bias."""
    return np.append(weights["fc2.weight"][0], weights.get("fc2.bias", 0.0)).astype(np.float64)


def _vector_features(weights: Weights, inputs: Array) -> Array:
    after = {"fc0": _leaky_relu, "fc1": _leaky_relu, **({"fc_mu": None} if "fc_mu.weight" in weights else {})}
    layers = [(weights[f"{name}.weight"].T, weights[f"{name}.bias"], after[name]) for name in after]
    return run_layers(layers, (inputs - weights["input_mean"]) / weights["input_scale"])


def _leaky_relu(values: Array) -> Array:
    np.maximum(values, _LEAK * values, out=values)
    return values
