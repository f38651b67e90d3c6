"""What the particle tasks share: B worlds in one set of arrays, and the step that moves them."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

from rollscope.envs.batch import symmetric_box, unbounded_box
from rollscope.envs.teams.canvas import Canvas
from rollscope.envs.teams.options import ParticleOptions
from rollscope.envs.teams.physics import AGENT_RADIUS, ARENA, DAMPING, DT, TINY, capped, contact_forces
from rollscope.envs.teams.protocol import AgentActions, TeamStep
from rollscope.episode import Array

DENSE_WEIGHT = 0.1
_MOVES = np.array([0, 1, -1, 1j, -1j])
TaskOptions = TypeVar("TaskOptions", bound=ParticleOptions)


class Pose(NamedTuple):
    """One world, as it is drawn."""

    positions: Array
    landmarks: Array
    marks: Array


class Particles(Generic[TaskOptions]):
    """A `TeamBatch`. A task says how a world starts, what it pays and what its agents see.

    Attributes:
        positions, velocities: complex [B, M]. The agents come first, then anything scripted.
        landmarks: complex [B, L].
        marks: [B, K], whatever else a frame shows, such as which side is active.
        success: bool [B], kept up to date by `_pay`.
    """

    goal: ClassVar[str]
    """One sentence on what the agents are to do."""
    succeeds: ClassVar[str]
    """When an episode counts as a success."""
    has_dense_term: ClassVar[bool] = True
    collide: ClassVar[bool] = True

    def __init__(
        self,
        count: int,
        options: TaskOptions,
        agents: int | Sequence[str],
        *,
        scripted: int = 0,
        landmarks: int = 0,
        marks: int = 0,
    ) -> None:
        self.count, self.options = count, options
        self.episode_length: int | None = options.episode_length
        self.agents = tuple(f"agent_{i}" for i in range(agents)) if isinstance(agents, int) else tuple(agents)
        self.size = len(self.agents)
        movers = self.size + scripted
        self.radii, self.top_speeds = np.full(movers, AGENT_RADIUS), np.ones(movers)
        self.accel = 1.0
        self.dense_weight = DENSE_WEIGHT if options.use_dense_rewards else 0.0
        self.rngs: dict[int, np.random.Generator] = {}
        self._state: list[Array] = []
        self.positions, self.velocities = self._per_world(complex, movers), self._per_world(complex, movers)
        self.landmarks, self.marks = self._per_world(complex, landmarks), self._per_world(int, marks)
        self.elapsed, self.success = self._per_world(int), self._per_world(bool)
        self.ended = self._per_world(bool)
        self._others = np.array([np.delete(np.arange(movers), agent) for agent in range(self.size)])
        self._prepare()
        self.observation_spaces = tuple(unbounded_box(seen.shape[1]) for seen in self.observe())
        self._moves = _MOVES[1:] if options.use_max_speed else _MOVES
        self.action_spaces: tuple[AgentActions, ...] = tuple(
            spaces.Discrete(len(self._moves)) if options.use_discrete_action else symmetric_box(2)
            for _ in self.agents
        )

    def reset(self, row: int, rng: np.random.Generator) -> None:
        for array in self._state:
            array[row] = 0
        self.rngs[row] = rng
        self._place(row, rng)

    def step(self, actions: Sequence[Array], active: Array) -> TeamStep:
        # Moving every world and putting the idle ones back is quicker than picking out the active ones.
        idle = np.flatnonzero(~active)
        kept = [(array, array[idle]) for array in self._state] if len(idle) else []

        forces = self._forces(active)
        forces[:, : self.size] += self.accel**2 * self._pushes(actions)
        self.velocities[:] = capped(DAMPING * self.velocities + forces * DT, self.top_speeds)
        self._move_to(self.positions + self.velocities * DT)
        self.elapsed += 1
        rewards = np.empty((self.count, self.size))
        rewards[:] = self._pay(active)

        for array, rows in kept:
            array[idle] = rows
        terminated = self.ended.copy()
        truncated = (self.elapsed >= self.options.episode_length) & ~terminated
        playing = np.repeat(~terminated[:, None], self.size, axis=1)
        return TeamStep(rewards, terminated, truncated, playing, self.success.copy())

    def observe(self) -> list[Array]:
        raise NotImplementedError

    def close(self) -> None:
        """Arrays hold nothing that needs releasing."""

    def get_poses(self) -> Array:
        return np.concatenate([self.positions.view(float), self.landmarks.view(float), self.marks], axis=1)

    def read_pose(self, pose: Array) -> Pose:
        movers, points = self.positions.shape[1], self.positions.shape[1] + self.landmarks.shape[1]
        places = pose[: 2 * points].astype(float).view(complex)
        return Pose(places[:movers], places[movers:], pose[2 * points :].astype(int))

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        """Everything beneath the agents and their trails."""
        raise NotImplementedError

    def _prepare(self) -> None:
        """Set whatever differs from the usual, before the spaces are measured."""

    def _place(self, row: int, rng: np.random.Generator) -> None:
        """Start an episode in a row that has been zeroed."""
        raise NotImplementedError

    def _forces(self, active: Array) -> Array:
        """Complex [B, M]: every force but the agents' own."""
        return contact_forces(self.positions, self.radii) if self.collide else np.zeros_like(self.positions)

    def _move_to(self, wanted: Array) -> None:
        self.positions[:] = ARENA.clip(wanted)

    def _pay(self, active: Array) -> Array:
        """Rewards for the positions just reached: [B, N], or [B, 1] where they are shared."""
        raise NotImplementedError

    def _per_world(self, dtype: type[Any], *shape: int) -> Array:
        """State that a reset zeroes and an idle world keeps. Change it only in place."""
        self._state.append(np.zeros((self.count, *shape), dtype))
        return self._state[-1]

    def _pushes(self, actions: Sequence[Array]) -> Array:
        if self.options.use_discrete_action:
            moves: Array = self._moves[np.stack(actions, axis=1)]
            return moves
        pairs = np.concatenate(actions, axis=1, out=np.empty((self.count, 2 * self.size)))
        pushes: Array = pairs.clip(-1, 1).view(complex)
        return pushes / np.maximum(np.abs(pushes), TINY) if self.options.use_max_speed else pushes

    def _to(self, points: Array) -> Array:
        """Complex [B, N, P], from each agent to each of the points [B, P]."""
        offsets: Array = points[:, None, :] - self.positions[:, : self.size, None]
        return offsets

    def _to_others(self) -> Array:
        offsets: Array = self.positions[:, self._others] - self.positions[:, : self.size, None]
        return offsets

    def _collisions(self) -> Array:
        """[B, N]: how many others each agent overlaps."""
        overlapping = np.abs(self._to_others()) < self.radii[: self.size, None] + self.radii[self._others]
        counts: Array = overlapping.sum(axis=2)
        return counts

    def _views(self, *vectors: Array) -> list[Array]:
        """Each agent's own velocity and position, and then its part of each complex [B, N, k]."""
        own = (self.velocities[:, : self.size, None], self.positions[:, : self.size, None])
        joined = np.concatenate([part.swapaxes(0, 1) for part in (*own, *vectors)], 2, dtype=np.complex64)
        return list(np.ascontiguousarray(joined).view(np.float32))


def appended(view: Array, values: Array) -> Array:
    return np.concatenate([view, values], axis=1, dtype=np.float32)
