"""The low level's view: move the body to a subgoal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.envs.batch import Outcome, SingleEnv, symmetric_box, unbounded_box
from rollscope.envs.hierarchy.parts import body_class
from rollscope.envs.hierarchy.protocol import NO_WALLS, Body, lengths, rotate
from rollscope.episode import Array

DELTA_MAX = 4.0
EPSILON_LOW = 0.27
_GOALS_IN_A_ROW = 10


@dataclass(frozen=True, kw_only=True)
class LowSettings:
    delta_max: float = DELTA_MAX
    """How far a subgoal may lie, on each axis."""
    epsilon_low: float = EPSILON_LOW
    """A subgoal is reached within this distance."""
    action_penalty: float = 0.5
    wobble_penalty: float = 0.0
    """Charged on the body's wobble at every step. Falls alone are too rare to teach a steady gait."""
    reset_prob: float = 0.25
    """The chance that a new episode also resets the body; otherwise it only gets a new subgoal."""
    early_low_termination: bool = False


def low_observations(states: Array, cos: Array, sin: Array, offsets: Array) -> Array:
    """The body's state, then the way to the subgoal in the frame of the body's heading."""
    return np.concatenate([states, rotate(offsets, cos, -sin)], axis=1, dtype=np.float32)


def observe_subgoals(body: Body, subgoals: Array) -> Array:
    offsets = subgoals - body.positions
    return low_observations(body.observe(), np.cos(body.headings), np.sin(body.headings), offsets)


def low_rewards(body: Body, before: Array, after: Array, actions: Array, settings: LowSettings) -> Array:
    """Speed towards the subgoal, less the cost of acting. `before` and `after` are offsets to it."""
    speed = ((before - after) * before).sum(axis=1) / ((lengths(before) + 1e-6) * body.dt)
    balance = body.upright_bonus * ~body.fallen - settings.wobble_penalty * body.wobble
    rewards: Array = speed - settings.action_penalty * (actions**2).sum(axis=1) + balance
    return rewards


class LowBatch:
    """An episode is a success once the body has come within `epsilon_low` of the subgoal."""

    def __init__(self, count: int, body: Body, settings: LowSettings) -> None:
        self.count = count
        self.body = body
        self.settings = settings
        self.observation_space = unbounded_box(body.state_size + body.goal_size)
        self.action_space = symmetric_box(body.action_size)
        self.subgoals = np.zeros((count, body.goal_size))
        self.deltas = np.zeros((count, body.goal_size))
        """Each subgoal's offset at the moment when it was set."""
        self._reached = np.zeros(count, dtype=bool)
        self._goals_in_a_row = np.zeros(count, dtype=int)
        self._rngs: dict[int, np.random.Generator] = {}

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._rngs[row] = rng
        self._goals_in_a_row[row] = 0
        self.body.place(row, np.zeros(self.body.goal_size), rng)
        self._draw_subgoal(row)

    def restart(self, row: int) -> None:
        rng = self._rngs[row]
        must_reset = self.body.fallen[row] or self._goals_in_a_row[row] >= _GOALS_IN_A_ROW
        if must_reset or rng.random() < self.settings.reset_prob:
            self.reset(row, rng)
        else:
            self._draw_subgoal(row)

    def _draw_subgoal(self, row: int) -> None:
        limit = self.settings.delta_max
        self.set_subgoal(row, self._rngs[row].uniform(-limit, limit, self.body.goal_size))

    def set_subgoal(self, row: int, delta: Array) -> None:
        self.deltas[row] = delta
        self.subgoals[row] = self.body.positions[row] + delta
        self._reached[row] = False
        self._goals_in_a_row[row] += 1

    def offsets(self) -> Array:
        offsets: Array = self.subgoals - self.body.positions
        return offsets

    def observe(self) -> Array:
        return observe_subgoals(self.body, self.subgoals)

    def step(self, actions: Array, active: Array) -> Outcome:
        actions = np.clip(actions, -1, 1)
        before = self.offsets()
        self.body.step(actions, active)
        after = self.offsets()
        arrived = active & (lengths(after) < self.settings.epsilon_low)
        self._reached |= arrived
        rewards = low_rewards(self.body, before, after, actions, self.settings)
        terminated = self.body.fallen | (arrived & self.settings.early_low_termination)
        return Outcome(rewards, terminated, self._reached.copy())


def make_low_batch(count: int, body: str, settings: LowSettings) -> LowBatch:
    return LowBatch(count, body_class(body)(count, NO_WALLS), settings)


class LowEnv(SingleEnv[LowBatch]):
    """Takes the fields of `LowSettings` as keyword arguments.

    Only the Full view draws. The others accept `render_mode` because training libraries pass it regardless.
    """

    def __init__(self, body: str, *, render_mode: str | None = None, **settings: Any) -> None:
        self._body = body
        self._settings = LowSettings(**settings)
        super().__init__()

    def make_batch(self, count: int) -> LowBatch:
        return make_low_batch(count, self._body, self._settings)
