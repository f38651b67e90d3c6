"""Demonstrations as a learner reads them, checked against the env that it will play in."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

from rollscope.envs.catalog import time_limit
from rollscope.envs.fitting import view_of
from rollscope.envs.spaces import describe_space
from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import UsageError
from rollscope.formats.reward_files.games import MASKED_ROWS, game_of_env
from rollscope.imitation.options import InputKind
from rollscope.learning.episode_sets import EpisodeSet, channels_last
from rollscope.progress import Progress
from rollscope.rewards.fitting.training_steps import TrainingSteps, gather_steps
from rollscope.specs import EnvSpec

_USUAL_SCORE_ROWS = [[0, 10]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    sets: Sequence[EpisodeSet]
    """Each observation comes before its action."""
    env: EnvSpec
    stand_ins: Sequence[int] = ()
    """The episodes whose file lacks the observation before the first action."""
    missions: Sequence[str] = ()
    """On BabyAI, one for each episode."""
    masked_rows: list[list[int]] = field(default_factory=list)
    """Rows that are blank in some demonstrations' frames, and so are hidden in every frame."""
    notes: tuple[str, ...] = ()

    @property
    def input_kind(self) -> InputKind:
        return input_kind_of(self.env)

    @property
    def action_space(self) -> spaces.Box | spaces.Discrete[np.int64]:
        space = view_of(self.env).actions
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise UsageError(
                f"{self.env.id} takes {describe_space(space)}. "
                "Imitation needs one discrete action, or continuous ones."
            )
        return space

    def prepare(self, observations: Array) -> Array:
        """A batch as the networks read it: float32 vectors, or uint8 frames or views."""
        if observations.ndim < 4:
            return observations.reshape(len(observations), -1).astype(np.float32)
        frames = np.array(channels_last(observations), dtype=np.uint8, order="C")
        for start, stop in self.masked_rows:
            frames[:, start:stop] = 0
        return frames

    def steps(self, progress: Progress) -> AbstractContextManager[TrainingSteps]:
        return gather_steps(self.sets, lambda steps: self.prepare(steps.states), progress)

    def count_terminated(self) -> int:
        """Many files do not say how an episode ended. One that is shorter than the time limit terminated."""
        limit = max(time_limit(self.env) or 0, 0) or math.inf
        episodes = [episode for one in self.sets for episode in one.episodes]
        return sum(one.terminated or (not one.truncated and one.length < limit) for one in episodes)

    def held_out_episodes(self, share: float, rng: np.random.Generator) -> Array:
        """bool [episodes]. Whole episodes, since a step is nearly a copy of its neighbours."""
        count = sum(len(one.episodes) for one in self.sets)
        if count < 2:
            raise UsageError("One episode leaves none for validation. Give two demonstrations or more.")
        return np.asarray(rng.permutation(count) < min(max(round(count * share), 1), count - 1))

    def split(self, steps: TrainingSteps, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows to train on and those to validate on, shuffled."""
        held_out = np.repeat(self.held_out_episodes(share, rng), steps.lengths)
        rows = rng.permutation(np.delete(np.arange(len(held_out)), steps.starts[list(self.stand_ins)]))
        if len(set(held_out[rows])) < 2:
            raise UsageError("These demonstrations have too few steps to learn from. Give longer ones.")
        return rows[~held_out[rows]], rows[held_out[rows]]

    def rows_beside_score(self) -> list[list[int]]:
        if self.masked_rows:
            raise UsageError("These demonstrations have their score blanked. Turn score_only off.")
        edges = [
            0,
            *np.ravel(MASKED_ROWS.get(game_of_env(self.env.id), _USUAL_SCORE_ROWS)).tolist(),
            FRAME_SHAPE[0],
        ]
        return [edges[index : index + 2] for index in range(0, len(edges), 2)]


def input_kind_of(env: EnvSpec) -> InputKind:
    space = view_of(env).observations
    if isinstance(space, spaces.Dict) and {"image", "mission"} <= set(space.spaces):
        return "missions"
    return "frames" if space.shape == FRAME_SHAPE else "vectors"
