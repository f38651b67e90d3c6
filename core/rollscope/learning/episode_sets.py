"""Episodes as a reward reads them: in named sets, and as streams of transitions."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array, Episode
from rollscope.errors import MismatchError
from rollscope.specs import EnvSpec, RolloutSpec, digest

_FRAMES_AT_ONCE = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class EpisodeSet:
    """The episodes of one rollout, or of one demonstration file."""

    name: str
    source: str
    """A rollout id, or the path of a file."""
    episodes: Sequence[Episode]
    env: EnvSpec | None = None
    run: str | None = None
    step: int | None = None
    noise: float | None = None
    has_actions: bool = True
    notes: tuple[str, ...] = ()
    spec: RolloutSpec | None = None

    @property
    def files(self) -> list[str]:
        """What the episodes were read from, or what their policy was."""
        return [self.source] if self.spec is None else [ref.path for ref in self.spec.policy.files.values()]

    def origin(self, episode: Episode) -> str | None:
        """Names a rolled-out episode by who played it from which seed. Unlike its `fingerprint`, that
        outlasts a change of rounding: another CPU, simulator version or release."""
        return self._players and digest([self._players, episode.seed])[:16]

    @cached_property
    def _players(self) -> str | None:
        return None if self.spec is None else replace(self.spec, code={}).key

    @property
    def true_returns(self) -> Array:
        """NaN where unknown."""
        return np.array([episode.true_return for episode in self.episodes], dtype=np.float64)

    @property
    def lengths(self) -> Array:
        return np.array([episode.length for episode in self.episodes])

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """A rollout keeps no pixels, so episodes without observations are taken to have frames."""
        stored = self.episodes[0].observations
        return FRAME_SHAPE if stored is None else stored.shape[1:]


@dataclass(frozen=True, eq=False)
class Transitions:
    """B steps. Frames are uint8 [B, 84, 84, 4], neither scaled nor masked."""

    states: Array
    actions: Array
    next_states: Array
    dones: Array | None = None
    """Whether the env ended the episode at each step, by its time limit too. None stands for nowhere."""

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, rows: Array | slice) -> "Transitions":
        dones = None if self.dones is None else self.dones[rows]
        return Transitions(self.states[rows], self.actions[rows], self.next_states[rows], dones)

    @classmethod
    def join(cls, parts: Sequence["Transitions"]) -> "Transitions":
        """As samples apart from their episodes, so without `dones`."""
        return cls(
            states=np.concatenate([part.states for part in parts]),
            actions=np.concatenate([part.actions for part in parts]),
            next_states=np.concatenate([part.next_states for part in parts]),
        )


def fingerprint(episode: Episode) -> str:
    """Names an episode by its content, so that a demonstration is known again wherever it turns up."""
    content = hashlib.sha256(f"{episode.seed} {episode.length}".encode())
    for array in (episode.actions, episode.rewards):
        if array is not None:
            content.update(np.ascontiguousarray(array, dtype=np.float32).tobytes())
    if episode.observations is not None:
        spaced = episode.observations[:: max(1, episode.length // 16)]
        content.update(np.ascontiguousarray(spaced, dtype=np.float32).tobytes())
    return content.hexdigest()[:16]


def stream_transitions(episode: Episode, env: EnvSpec | None) -> Iterator[Transitions]:
    """An episode's T transitions, in order. Frames come a few at a time, so memory stays flat.

    Where a file left out the final observation, the last stored one stands in for it.
    """
    stored = episode.observations
    if stored is None:
        yield from _replayed(episode, env)
        return
    at_once = _FRAMES_AT_ONCE if stored.ndim > 2 else max(episode.length, 1)
    for start in range(0, episode.length, at_once):
        actions = episode.actions[start : start + at_once]
        seen = np.asarray(stored[start : start + len(actions) + 1])
        if len(seen) == len(actions):
            seen = np.concatenate([seen, seen[-1:]])
        is_last = np.arange(start, start + len(actions)) == episode.length - 1
        yield Transitions(seen[:-1], actions, seen[1:], dones=is_last & (not episode.capped))


def channels_last(frames: Array) -> Array:
    """[..., 84, 84, 4], from that or from the [..., 4, 84, 84] that Gymnasium's own stack gives."""
    if frames.shape[-3:] == (4, 84, 84):
        return np.moveaxis(frames, -3, -1)
    return frames


def _replayed(episode: Episode, env: EnvSpec | None) -> Iterator[Transitions]:
    from rollscope.engine.replay import replay_observations

    if env is None or episode.seed is None:
        raise MismatchError(
            "These episodes hold no observations and cannot be replayed. Roll them out again."
        )
    observations = (_frame(observation, env) for observation in replay_observations(env, episode))
    seen = [next(observations)]
    for start in range(0, episode.length, _FRAMES_AT_ONCE):
        seen = [seen[-1], *islice(observations, _FRAMES_AT_ONCE)]
        frames, actions = np.array(seen), episode.actions[start : start + _FRAMES_AT_ONCE]
        yield Transitions(states=frames[:-1], actions=actions, next_states=frames[1:])


def _frame(observation: object, env: EnvSpec) -> Array:
    # A copy, since a frame stack may reuse its buffer.
    frame = channels_last(np.array(observation))
    if frame.shape != FRAME_SHAPE:
        raise MismatchError(
            f"These episodes of {env.id} show observations of shape {list(frame.shape)}. "
            "Rewards read vectors, or Atari frames of shape [84, 84, 4]. "
            "Roll out a policy that uses the usual Atari preprocessing."
        )
    return frame
