"""Any high level over any low levels, on any env: the one sets subgoals for the other, or picks a skill."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import MismatchError
from rollscope.policies.normalised import NormalisedPolicy
from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput

TARGET = "desired_goal"
Parts = dict[str, Any]
"""What a level may be shown at one step, by name: the `state`, each key of a dict state, and `achieved`;
for a low level also the `subgoal` and the `offset` left to it, or the one-hot `skill` and its `index`."""
PART = re.compile(r"([^\[\]=]+)(?:\[(-?\d+)?:(-?\d+)?\])?")
"""A name, perhaps with a slice."""


@dataclass(frozen=True)
class Feed:
    """What a level is given: one part as it is, or several end to end."""

    parts: tuple[str, ...]
    keys: tuple[str, ...] = ()
    """With these, a dict that has a part under each."""
    apart: bool = False
    """Each part is an argument of a function."""

    @property
    def name(self) -> str:
        pairs = zip(self.keys or self.parts, self.parts, strict=True)
        return ",".join(f"{key}={part}" if self.keys else part for key, part in pairs)

    def arguments(self, parts: Parts, state_space: Space) -> list[Any]:
        def flat(name: str) -> Array:
            values = spaces.flatten(state_space, parts[name]) if name == "state" else parts[name]
            return np.asarray(values).ravel()

        def value(part: str) -> Any:
            if part in parts:
                return parts[part]
            name, *ends = PART.findall(part)[0]
            return flat(name)[slice(*(int(end) if end else None for end in ends))]

        if self.keys:
            return [dict(zip(self.keys, map(value, self.parts), strict=True))]
        if self.apart or len(self.parts) == 1:
            return list(map(value, self.parts))
        return [np.concatenate([flat(part) if part in parts else value(part) for part in self.parts])]


@dataclass(frozen=True, kw_only=True)
class Link:
    """How the high level's action reaches the low level."""

    k: int
    skills: int | None = None
    """How many there are to choose among. None for subgoals."""
    goal_from: str | None = None
    relative: bool = False
    stretch: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """A factor on the high level's action, and what is then added."""
    unit_actions: bool = False
    """Nothing but the stretch says that the high level acts in [-1, 1], so that is checked."""
    arrival: float | None = None
    """The high level decides again as soon as the subgoal is this near."""
    low_memory: Literal["episode", "decision"] = "episode"


class Level:
    """One network or function, called for one observation at a time."""

    def __init__(self, actor: Policy | Callable[..., Any], feed: Feed, state_space: Space, view: Any) -> None:
        """`view` is a `StandIn` inside the level's own wrappers, if it has any. They keep no state."""
        self._actor, self._feed, self._state_space, self._view = actor, feed, state_space, view
        self._rows = getattr(actor, "batch_size", 1) if getattr(actor, "takes_blocks", False) else 1

    def act(self, parts: Parts, memory: dict[str, Any], rng: np.random.Generator | None) -> Array:
        """`memory` is this level's own, and empty where it is to begin afresh."""
        arguments = self._feed.arguments(parts, self._state_space)
        if callable(self._actor):
            action = self._actor(*deepcopy(arguments))
            return np.asarray(action.detach().cpu() if hasattr(action, "detach") else action)
        (seen,), view = arguments, self._view
        if view is not None:
            view.unwrapped.observation = seen
            seen = view.reset()[0]
        step = PolicyInput(
            observations=_each(lambda part: np.repeat(np.asarray(part)[None], self._rows, axis=0), seen),
            starts=np.full(self._rows, not memory),
            rngs=[rng] * self._rows,
            greedy=True,
            state=memory.get("state"),
        )
        output = self._actor.act(step)
        memory["state"] = output.state
        if view is None:
            return np.asarray(output.actions[0])
        view.step(output.actions[0])
        return np.asarray(view.unwrapped.action)

    def has_memory(self, example: Parts) -> bool:
        """False for a function, whose memory is its own affair."""
        if callable(self._actor):
            return False
        self.act(example, memory := dict[str, Any](), None)
        return _holds_arrays(memory["state"][1] if type(self._actor) is NormalisedPolicy else memory["state"])


@dataclass
class _Course:
    """Of one episode."""

    command: Any = None
    age: int = 0
    high_memory: dict[str, Any] = field(default_factory=dict)
    low_memories: dict[int, dict[str, Any]] = field(default_factory=dict)


class LinkedPolicy:
    """Signals: `decision`, true where the high level has just acted; and the `skill`, or else the `subgoal`,
    the goal `achieved` so far and any `target` that the env shows. Both levels act greedily.

    It plays one episode at a time, so that a level is called, and its memory moves on, only when it acts.
    """

    batch_size = 1

    def __init__(
        self, high: Level | None, lows: Sequence[Level], link: Link, read_goal: Callable[[Any], Any] | None
    ) -> None:
        """With no high level, the env's own target is the subgoal."""
        self._high, self._lows, self._link, self._read_goal = high, lows, link, read_goal

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        link, rng = self._link, step.rngs[0]
        course = _Course() if step.starts[0] else step.state
        parts = state_parts(_each(lambda rows: rows[0], step.observations), self._read_goal)
        decides = course.command is None or course.age >= link.k or self._has_arrived(course.command, parts)
        if decides:
            course.age = 0
            if link.low_memory == "decision":
                course.low_memories.clear()
        if self._high is None:
            course.command = np.array(parts[TARGET], dtype=float).ravel()
        elif decides:
            action = self._high.act(parts, course.high_memory, rng)
            course.command = self._skill(action) if link.skills else self._subgoal(action, parts["achieved"])
        course.age += 1

        parts |= command_parts(course.command, parts, link.skills)
        place = course.command if len(self._lows) > 1 else 0
        action = self._lows[place].act(parts, course.low_memories.setdefault(place, {}), rng)
        shown = (
            {"skill": "index"}
            if link.skills
            else {"subgoal": "subgoal", "achieved": "achieved", "target": TARGET}
        )
        signals = {name: np.array(parts[part])[None] for name, part in shown.items() if part in parts}
        return PolicyOutput(
            actions=action[None], signals={**signals, "decision": np.array([decides])}, state=course
        )

    def _has_arrived(self, subgoal: Array, parts: Parts) -> bool:
        near = self._link.arrival
        return near is not None and bool(np.linalg.norm(subgoal - parts["achieved"]) < near)

    def _skill(self, action: Array) -> int:
        if action.size != 1 or action.item() not in range(self._link.skills or 0):
            raise MismatchError(
                f"The high level chose {action}, and there are {self._link.skills} skills. "
                "Have it return one of their numbers, counted from 0."
            )
        return int(action.item())

    def _subgoal(self, action: Array, achieved: Array) -> Array:
        link, subgoal = self._link, action.astype(float).ravel()
        if subgoal.shape != achieved.shape or not np.isfinite(subgoal).all():
            raise MismatchError(
                f"The high level gave {action}, and a goal is {achieved.size} finite numbers. "
                "Check --goal-from, or give --skills N if it chooses among skills."
            )
        if link.unit_actions and (np.abs(subgoal) > 1 + 1e-6).any():
            raise MismatchError(
                f"The high level gave {action}, and --goal-scale stretches actions in [-1, 1]. "
                "Leave it out if these are subgoals as they stand."
            )
        if link.stretch is not None:
            subgoal = subgoal * link.stretch[0] + link.stretch[1]
        return subgoal + achieved if link.relative else subgoal


def state_parts(state: Any, read_goal: Callable[[Any], Any] | None) -> Parts:
    parts = {**(state if isinstance(state, dict) else {}), "state": state}
    if read_goal is not None:
        parts["achieved"] = np.array(read_goal(state), dtype=float).ravel()
    return parts


def command_parts(command: Any, parts: Parts, skills: int | None) -> Parts:
    if skills:
        return {"skill": (np.arange(skills) == command).astype(np.float32), "index": command}
    return {"subgoal": command, "offset": command - parts["achieved"]}


def _each(change: Callable[[Any], Any], values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _each(change, part) for key, part in values.items()}
    return change(values)


def _holds_arrays(state: Any) -> bool:
    if isinstance(state, Mapping | list | tuple):
        return any(map(_holds_arrays, state.values() if isinstance(state, Mapping) else state))
    return state is not None
