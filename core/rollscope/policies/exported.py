"""Runs a network that was exported whole, as a graph of operations."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.policies import distributions
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.policies.reading import Reading, Scaler, scaled_actions

Arrays = Mapping[str, Array]
Ending = Literal["index", "softmax", "tanh", "scaled", "linear"]
"""What follows the last layer. `scaled` is any other arithmetic, such as a bound times tanh."""


class Node(NamedTuple):
    operation: str
    """In lower case."""
    inputs: Sequence[str]
    outputs: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Graph:
    inputs: Arrays
    """Zeros for a batch of one. The observation comes first."""
    outputs: Sequence[str]
    nodes: Sequence[Node]
    """Each comes after those that it reads."""
    compile: Callable[[Sequence[str]], Callable[[Arrays], Sequence[Array]]]
    """Gives the function from the inputs to the named values, which need not be outputs."""
    memory: Mapping[str, str] = field(default_factory=dict)
    """The value that each recurrent input takes at the next step, where the file says so."""
    origin: str = ""
    """The name of the class that was exported."""

    @property
    def observation(self) -> str:
        return next(iter(self.inputs))

    @property
    def sees_images(self) -> bool:
        shape = self.inputs[self.observation].shape
        return len(shape) == 4 and sorted(shape[1:])[1] > 4


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """What a graph's values mean to an agent."""

    action: str
    ending: Ending
    value: str | None
    memory: Mapping[str, str]


class ExportedPolicy:
    """Many exports have a fixed batch of one. Rows go in one by one, unless a batch gives the same."""

    def __init__(
        self,
        graph: Graph,
        wiring: Wiring,
        observations: Space,
        actions: Space,
        *,
        reading: Reading,
        scaler: Scaler | None = None,
    ) -> None:
        self._graph, self._wiring, self._reading, self._scaler = graph, wiring, reading, scaler
        self._observations, self._actions = observations, actions
        self._run = graph.compile([wiring.action, wiring.value or wiring.action, *wiring.memory.values()])
        example = graph.inputs[graph.observation]
        probes = np.random.default_rng(0).uniform(0, 2, (3, *example.shape)).astype(example.dtype)
        expected = np.array([self._alone(probe, {})[0] for probe in probes])
        self._width, self._takes_batches = expected.shape[1], False
        # An index could agree by chance. A batch that is refused raises almost any type.
        if not wiring.memory and (wiring.ending != "index" or wiring.value):
            with suppress(Exception):
                self._takes_batches = np.allclose(self._together(probes), expected, atol=1e-5)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        wiring, seen = self._wiring, self._prepare(np.asarray(step.observations))
        memories = dict(step.state or {})
        if self._takes_batches:
            table = self._together(seen)
        else:
            table = np.ones((len(seen), self._width), np.float32)
            for row in range(len(seen)) if step.live is None else np.flatnonzero(step.live).tolist():
                table[row], memories[row] = self._alone(seen[row], {} if step.starts[row] else memories[row])
        actions, signals = self._choose(table[:, :-1], step)
        signals |= {"value": table[:, -1]} if wiring.value else {}
        actions = distributions.inside(actions, self._actions)
        return PolicyOutput(actions=actions, signals=signals, state=memories)

    def _alone(self, seen: Array, memory: Arrays) -> tuple[Array, Arrays]:
        """The outputs for the action followed by the value, and the next memory."""
        action, value, *kept = self._run({**self._graph.inputs, **memory, self._graph.observation: seen})
        return np.append(action, value.flat[0]), dict(zip(self._wiring.memory, kept, strict=True))

    def _together(self, seen: Array) -> Array:
        action, value = (
            one.reshape(len(seen), -1) for one in self._run({self._graph.observation: seen[:, 0]})
        )
        return np.hstack([action, value[:, :1]], dtype=np.float32, casting="unsafe")

    def _prepare(self, seen: Array) -> Array:
        wanted = self._graph.inputs[self._graph.observation]
        if isinstance(self._observations, spaces.Discrete):
            seen = (seen - self._observations.start).reshape(-1, 1) == np.arange(self._observations.n)
        if self._scaler is not None:
            seen = self._scaler.apply(seen.reshape(len(seen), -1), self._reading)
        if self._graph.sees_images and seen.shape[1:] != wanted.shape[1:]:
            seen = np.moveaxis(seen, 3, 1) if seen.shape[3] == wanted.shape[1] else np.moveaxis(seen, 1, 3)
        if self._reading.pixels == "unit":
            seen = seen / 255
        return seen.astype(wanted.dtype, order="C").reshape(len(seen), *wanted.shape)

    def _choose(self, outputs: Array, step: PolicyInput) -> distributions.Choice:
        ending, space, reading = self._wiring.ending, self._actions, self._reading
        if not step.greedy and (ending == "index" or isinstance(space, spaces.Box)):
            raise UsageError("This export gives one action and no distribution. Run it with greedy actions.")
        if isinstance(space, spaces.MultiBinary):
            raise UsageError(
                "Exports with MultiBinary actions are not read. Roll out the trainer's checkpoint."
            )
        if ending == "index":
            return outputs.astype(np.int64), {}
        if isinstance(space, spaces.Box):
            squashed = np.tanh(outputs) if reading.squash == "tanh" and ending != "tanh" else outputs
            return scaled_actions(squashed, reading, space, None), {}
        if reading.outputs == "values":
            return distributions.epsilon_greedy(outputs, 0.0, step)
        logits = np.log(outputs.clip(min=1e-30)) if ending == "softmax" else outputs
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.multi_categorical(logits, space.nvec, step)
        indices, signals = distributions.categorical(logits, step)
        return indices, signals if ending == "softmax" or reading.outputs == "logits" else {}
