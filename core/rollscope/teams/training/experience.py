"""The worlds that a team explores, a round of episodes in them, and the replay buffer that they fill."""

import re
import shutil
import zipfile
from collections import deque
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rollscope.engine.probe import keeps_to_itself
from rollscope.envs.own_process import OwnProcess, seed_global_generators
from rollscope.envs.teams.catalog import make_parallel_env, make_team_batch
from rollscope.envs.teams.foreign import ParallelBatch
from rollscope.envs.teams.protocol import JointSpaces, TeamBatch
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.files import atomic_write
from rollscope.policies.team_actors import Actor, action_size, explore
from rollscope.specs import EnvSpec
from rollscope.teams.training.losses import Batch

LONGEST_EPISODE = 10_000
"""Where an episode is cut, in an env that states no length."""


class Transitions(NamedTuple):
    """As `Batch`, with the agents' observations and actions laid end to end."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    continues: Array


class _Draws(NamedTuple):
    rng: np.random.Generator
    rows: int

    def normal(self, size: int) -> Array:
        return self.rng.standard_normal((self.rows, size))

    def uniform(self, size: int) -> Array:
        return self.rng.random((self.rows, size))


def play_round(
    worlds: TeamBatch,
    actors: Sequence[Actor],
    buffer: "ReplayBuffer",
    count: int,
    scale: float,
    rng: np.random.Generator,
) -> Array:
    """One whole episode in each of the first `count` worlds. Gives the agents' returns [count, N]."""
    for row, stream in enumerate(rng.spawn(count)):
        worlds.reset(row, stream)
    active = np.arange(worlds.count) < count
    returns = np.zeros((worlds.count, len(actors)))
    draws, drift = _Draws(rng, worlds.count), None
    observations = worlds.observe()
    before = buffer.joint.join_observations(observations)
    for left in reversed(range(worlds.episode_length or LONGEST_EPISODE)):
        moves, drift = explore(actors, observations, draws, drift, scale)
        step = worlds.step([move.action for move in moves], active)
        observations = worlds.observe()
        after = buffer.joint.join_observations(observations)
        codes = np.concatenate([move.code for move in moves], axis=1)
        continues = step.playing & ~step.terminated[:, None]
        ended = active & (step.terminated | step.truncated | (left == 0))
        buffer.add_step(Transitions(before, codes, step.rewards, after, continues), active, ended)
        returns[active] += step.rewards[active]
        before, active = after, active & ~ended
        if not active.any():
            break
    return returns[:count]


def transition_bytes(joint: JointSpaces) -> int:
    return sum(part.nbytes for part in _empty(joint, 1))


def _empty(joint: JointSpaces, rows: int) -> Transitions:
    space, agents = joint.observation_space, len(joint.action_spaces)
    return Transitions(
        observations=np.empty((rows, *space.shape), space.dtype),
        actions=np.empty((rows, sum(map(action_size, joint.action_spaces))), np.float32),
        rewards=np.empty((rows, agents), np.float32),
        next_observations=np.empty((rows, *space.shape), space.dtype),
        continues=np.empty((rows, agents), np.float32),
    )


class ReplayBuffer:
    """The latest transitions. Each save writes only those that are new, so it costs little however many."""

    def __init__(
        self, joint: JointSpaces, capacity: int, folder: Path, n_step: int = 1, gamma: float = 1.0
    ) -> None:
        self.joint = joint
        self.steps = 0
        """How many were ever added."""
        self._capacity, self._folder, self._saved = capacity, folder, 0
        self._parts = _empty(joint, capacity)
        self._action_sizes = [action_size(space) for space in joint.action_spaces]
        self._gamma = gamma
        self._open: deque[Transitions] = deque(maxlen=n_step)

    def add_step(self, step: Transitions, active: Array, ended: Array) -> None:
        """One step of all worlds. A transition spans `n_step` of them, or fewer at an episode's end."""
        self._open.appendleft(step._replace(rewards=np.zeros_like(step.rewards)))
        for age, (observations, actions, rewards, _, _) in enumerate(self._open):
            rewards += self._gamma**age * step.rewards
            if (rows := active if age + 1 == self._open.maxlen else ended).any():
                continues = self._gamma**age * step.continues
                whole = (observations, actions, rewards, step.next_observations, continues)
                self._add(Transitions(*(part[rows] for part in whole)))
        if not (active & ~ended).any():
            self._open.clear()

    def _add(self, transitions: Transitions) -> None:
        count = len(transitions.rewards)
        rows = np.arange(self.steps, self.steps + count)[-self._capacity :] % self._capacity
        for kept, new in zip(self._parts, transitions, strict=True):
            kept[rows] = new[-self._capacity :]
        self.steps += count

    def sample(self, size: int, rng: np.random.Generator, device: str) -> Batch:
        rows = rng.integers(min(self.steps, self._capacity), size=size)
        drawn = Transitions(*(part.take(rows, axis=0) for part in self._parts))

        def moved(array: Array) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        return Batch(
            observations=[moved(own) for own in self.joint.split_observations(drawn.observations)],
            actions=moved(drawn.actions).split_with_sizes(self._action_sizes, dim=1),
            rewards=moved(drawn.rewards),
            next_observations=[moved(own) for own in self.joint.split_observations(drawn.next_observations)],
            continues=moved(drawn.continues),
        )

    def save(self) -> None:
        first = max(self._saved, self.steps - self._capacity)
        if first < self.steps:
            rows = np.arange(first, self.steps) % self._capacity
            # Minimaps are large and nearly empty; vectors would only be slowed down.
            write = np.savez_compressed if self._parts.observations.dtype == np.uint8 else np.savez
            with atomic_write(self._folder / f"{first}-{self.steps}.npz") as temporary:
                write(temporary, *(part[rows] for part in self._parts))
        self._saved = self.steps

    def forget_overwritten(self) -> None:
        """Call this once no saved state needs them."""
        for _, end, path in self._pieces():
            if end <= self.steps - self._capacity:
                path.unlink()

    def load(self, steps: int) -> None:
        """Become what it was when saved after `steps` transitions."""
        self.steps = max(0, steps - self._capacity)
        try:
            for first, end, path in self._pieces():
                if end > steps:
                    path.unlink()
                elif first <= self.steps < end:
                    with np.load(path, allow_pickle=False) as parts:
                        self._add(Transitions(*(part[self.steps - first :] for part in parts.values())))
            if self.steps != steps:
                raise ValueError(f"step {self.steps:,} is missing")
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise FormatError(
                f"The replay buffer in {self._folder} is damaged ({error}), so the run cannot carry on. "
                f"Train into another folder, or delete {self._folder.parent}."
            ) from error
        self._saved = steps

    def delete_saved(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _pieces(self) -> list[tuple[int, int, Path]]:
        names = ((re.fullmatch(r"(\d+)-(\d+)\.npz", path.name), path) for path in self._folder.glob("*.npz"))
        return sorted((int(name[1]), int(name[2]), path) for name, path in names if name)


def make_training_worlds(spec: EnvSpec, count: int, dump_folder: Path) -> TeamBatch:
    if keeps_to_itself(spec):
        return make_team_batch(spec, count, dump_folder)
    return ParallelBatch(lambda _: _ParallelEnvInOwnProcess(spec), count)


class _ParallelEnvInOwnProcess:
    """As much of PettingZoo's interface as `ParallelWorld` uses."""

    def __init__(self, spec: EnvSpec) -> None:
        self._process = OwnProcess(spec, partial(make_parallel_env, spec))
        self.possible_agents, self.max_cycles = self._process.apply(_describe)
        self.agents: list[Any] = []
        self.unwrapped = self

    def observation_space(self, agent: Any) -> Any:
        return self._process.apply(methodcaller("observation_space", agent))

    def action_space(self, agent: Any) -> Any:
        return self._process.apply(methodcaller("action_space", agent))

    def reset(self, seed: int) -> Any:
        self._process.apply(partial(seed_global_generators, seed))
        return self._move(methodcaller("reset", seed=seed))

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._move(methodcaller("step", actions))

    def close(self) -> None:
        self._process.close(methodcaller("close"))

    def _move(self, call: methodcaller) -> Any:
        outcome, self.agents = self._process.apply(partial(_with_agents, call))
        return outcome


def _describe(env: Any) -> tuple[list[Any], Any]:
    return list(env.possible_agents), getattr(env.unwrapped, "max_cycles", None)


def _with_agents(call: methodcaller, env: Any) -> tuple[Any, list[Any]]:
    return call(env), list(env.agents)
