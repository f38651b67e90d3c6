"""Where two policies would act differently: both are asked at every step of the first one's episodes.

Each is led through those episodes in its own wrapped env, so it sees the states through its own wrappers and
statistics, and its memory holds their past.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, MismatchError
from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput
from rollscope.specs import RolloutSpec

NOTICEABLE = 0.1
"""The share of their range by which continuous actions differ before they count as apart."""
_MOST_EPISODES = 20
_MOST_STEPS, _MOST_STEPS_ON_PIXELS = 10_000, 1_500


@dataclass(frozen=True, kw_only=True)
class Parting:
    """One state of an episode of A's."""

    seed: int
    step: int
    gap: float
    """From 0 to 1: the distance between the actions as a share of their range. Between two choices, how far
    apart the policies' probabilities are, or 1 if they give none."""
    action_a: Any
    action_b: Any
    observation: tuple[float, ...] | None
    """The bare env's, where it is a vector."""
    branch: str | None = None
    """The id of the rollout in which B plays on from there."""


@dataclass(frozen=True, kw_only=True)
class Partings:
    states: tuple[Parting, ...] = ()
    """The widest first, and no two from one episode."""
    asked: int = 0
    apart: int = 0
    """In how many of the states that were asked about the actions differ noticeably."""
    problem: str | None = None


def affordable(seeds: Sequence[int], lengths: Mapping[int, int], has_vectors: bool) -> tuple[list[int], int]:
    """The first of these seeds, and the most steps of any one."""
    most = _MOST_STEPS if has_vectors else _MOST_STEPS_ON_PIXELS
    spent = np.cumsum([lengths[seed] for seed in seeds[:_MOST_EPISODES]])
    return list(seeds[: max(1, int((spent <= most).sum()))]), most


def find_partings(
    specs: Sequence[RolloutSpec],
    episodes: Sequence[Episode],
    most_steps: int,
    policies: Sequence[Policy | None] = (None, None),
) -> Partings:
    """Of equal gaps, the earlier episode's comes first. Runs in a worker, unless given `policies`."""
    from rollscope.envs.factory import view_of

    space, other = (view_of(spec.env).actions for spec in specs)
    if space != other:
        raise MismatchError(f"One acts in {space} and the other in {other}, so their actions do not compare.")
    ours, theirs = (_ask(spec, own, episodes, most_steps) for spec, own in zip(specs, policies, strict=True))
    found, asked, apart = [], 0, 0
    noticeable, rounding = (NOTICEABLE, 1e-4) if isinstance(space, spaces.Box) else (0, 0)
    for episode, first, second in zip(episodes, ours, theirs, strict=True):
        count = min(len(first["wanted"]), len(second["wanted"]))
        gaps = _gaps(space, *({name: one[:count] for name, one in side.items()} for side in (first, second)))
        asked += count
        apart += int((gaps > noticeable).sum())
        step = int(np.argmax(_roughly(gaps)))
        if gaps[step] > rounding and episode.seed is not None:
            seen = episode.observations
            found.append(
                Parting(
                    seed=episode.seed,
                    step=step,
                    gap=float(gaps[step]),
                    action_a=first["wanted"][step].tolist(),
                    action_b=second["wanted"][step].tolist(),
                    observation=None if seen is None else tuple(seen[step].tolist()),
                )
            )
    return Partings(
        states=tuple(sorted(found, key=lambda one: -float(_roughly(one.gap)))), asked=asked, apart=apart
    )


def _roughly(gaps: Array | float) -> Array:
    """In steps of 1%, so that of states which are as good as equal the earliest is taken."""
    return np.asarray(np.ceil(100 * np.log(np.maximum(gaps, 1e-30))))


def _ask(
    spec: RolloutSpec, policy: Policy | None, episodes: Sequence[Episode], most_steps: int
) -> list[Mapping[str, Array]]:
    """For each episode, the greedy action at each step, and its probabilities where there are any."""
    from rollscope.engine.replay import is_close
    from rollscope.engine.running import run_episodes
    from rollscope.workspace.chunks import loaded_policy

    steps = min(most_steps, max(episode.length for episode in episodes))
    led = _Led(policy or loaded_policy(spec), episodes)
    seeds = [episode.seed or 0 for episode in episodes]
    answers: list[Mapping[str, Array]] = []
    plain = replace(spec, mode="greedy", epsilon=0.0, max_steps=steps)
    for stored, again in zip(episodes, run_episodes(led, plain, seeds), strict=True):
        count = min(stored.length, again.length)
        for part in ("rewards", "observations", "checksums"):
            old, new = getattr(stored, part), getattr(again, part)
            same = np.array_equal if part == "checksums" else is_close
            if old is not None and new is not None and not same(new[:count], old[:count]):
                raise EpisodeError(
                    f"The actions of the episode with seed {stored.seed} did not lead to its states again. "
                    "One policy's wrappers change actions, or the env has changed since it ran."
                )
        answers.append({name: values[:count] for name, values in again.signals.items()})
    return answers


class _Led:
    """Asks a policy, keeps its answer as a signal, and takes the stored episode's action."""

    def __init__(self, policy: Policy, episodes: Sequence[Episode]) -> None:
        from rollscope.engine.running import batch_size_of

        self._policy, self._like = policy, episodes[0].actions
        self.batch_size = batch_size_of(policy)
        self.needs_envs = getattr(policy, "needs_envs", False)
        self.needs_action_masks = getattr(policy, "needs_action_masks", False)
        # The engine gives each row its own seeds, in order.
        self._waiting: list[deque[Array]] = [deque() for _ in range(self.batch_size)]
        for episode in episodes:
            self._waiting[(episode.seed or 0) % self.batch_size].append(episode.actions)
        self._left: dict[int, deque[Array]] = {}

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        output = self._policy.act(step)
        wanted = np.asarray(output.actions).reshape(-1, *self._like.shape[1:]).astype(self._like.dtype)
        actions = wanted.copy()
        for row in np.flatnonzero(step.starts).tolist():
            self._left[row] = deque(self._waiting[row].popleft())
        for row, left in self._left.items():
            if left:
                actions[row] = left.popleft()
        kept = {name: values for name, values in output.signals.items() if name == "probabilities"}
        return PolicyOutput(actions=actions, signals={"wanted": wanted, **kept}, state=output.state)


def _gaps(space: Space[Any], ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> Array:
    first, second = (side["wanted"].reshape(len(side["wanted"]), -1).astype(float) for side in (ours, theirs))
    if isinstance(space, spaces.Box):
        width = (space.high.astype(float) - space.low).ravel()
        width = np.where(width < 1e6, width, np.ptp(np.vstack([first, second]), axis=0))
        shares = np.minimum(np.abs(first - second) / np.where(width > 0, width, 1), 1)
        return np.asarray(np.sqrt(np.mean(shares**2, axis=1)))
    differing = np.asarray((first != second).mean(axis=1))
    if isinstance(space, spaces.Discrete) and "probabilities" in ours.keys() & theirs.keys():
        return np.asarray(differing * np.abs(ours["probabilities"] - theirs["probabilities"]).sum(axis=1) / 2)
    return differing
