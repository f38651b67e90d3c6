"""Rows of Atari games, with their frame stacks in one array."""

from dataclasses import asdict

import numpy as np

from rollscope.engine.env_rows import Ending, EnvRows, Transition
from rollscope.engine.heartbeat import beat
from rollscope.envs.atari import NEW_LIFE
from rollscope.envs.fast.atari import STACK, DirectFrames
from rollscope.episode import Array
from rollscope.specs import EnvSpec, digest

# Making an emulator takes as long as 250 steps, so those of the latest game are kept.
_idle: dict[str, list[DirectFrames]] = {}


class AtariRows(EnvRows):
    def __init__(self, spec: EnvSpec, size: int) -> None:
        key = digest(asdict(spec))
        if key not in _idle:
            _idle.clear()
        self._spare = _idle.setdefault(key, [])
        self._spec = spec
        self._pads_with_first = spec.wrappers[-1].kwargs.get("padding") == "first"
        self._games: dict[int, tuple[int, DirectFrames]] = {}
        if not self._spare:
            self._spare.append(DirectFrames(spec))
        example = self._spare[-1]
        self.name, self.action_space = spec.id, example.action_space
        screen = (example.observation_space.shape or ())[:2]
        self._stacks = np.zeros((size, *screen, STACK), np.uint8)
        # A pixel's four frames are the bytes of one number, so a shift drops the oldest.
        self._pixels = self._stacks.view("<u4")

    def reset(self, row: int, seed: int) -> None:
        beat(seed)
        game = self._spare.pop() if self._spare else DirectFrames(self._spec)
        self._games[row] = seed, game
        self._push(row, game.reset(seed=seed)[0], afresh=True)

    def observe(self) -> Array:
        return self._stacks

    def step(self, actions: Array, active: Array) -> Transition:
        rewards, terminated, truncated = np.zeros(len(active)), *np.zeros((2, len(active)), dtype=bool)
        for row in active.nonzero()[0].tolist():
            seed, game = self._games[row]
            beat(seed)
            frame, rewards[row], terminated[row], truncated[row], info = game.step(int(actions[row]))
            self._push(row, frame, afresh=NEW_LIFE in info)
        return Transition(rewards, terminated, truncated, {})

    def end(self, row: int) -> Ending:
        self._spare.append(self._games.pop(row)[1])
        return Ending(None)

    def close(self) -> None:
        for row in list(self._games):
            self.end(row)

    def _push(self, row: int, frame: Array, *, afresh: bool) -> None:
        if afresh:
            self._stacks[row] = frame if self._pads_with_first else 0
        self._pixels[row] >>= 8
        self._stacks[row, ..., -1:] = frame
