"""From rollouts and demonstration files to a dataset, checked against the env that a learner will play in."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rollscope.demos.env_facts import changes_the_task, check_one_env
from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.atari import baselines_atari, is_atari
from rollscope.envs.catalog import time_limit
from rollscope.envs.factory import view_of
from rollscope.envs.resolve import recorded_env
from rollscope.envs.spaces import describe_space
from rollscope.episode import FRAME_SHAPE, Array, Episode
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.policy_files import Teacher
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.names import printable
from rollscope.formats.reward_files.games import MASKED_ROWS, game_of_env
from rollscope.imitation.options import InputKind
from rollscope.learning.episode_sets import EpisodeSet, channels_last, fingerprint
from rollscope.progress import Progress
from rollscope.rewards.fitting.training_steps import TrainingSteps, gather_steps
from rollscope.specs import EnvSpec, WrapperSpec, digest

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
        score_rows = MASKED_ROWS.get(game_of_env(self.env.id), _USUAL_SCORE_ROWS)
        edges = [0, *np.ravel(score_rows).tolist(), FRAME_SHAPE[0]]
        return [edges[index : index + 2] for index in range(0, len(edges), 2)]


def input_kind_of(env: EnvSpec) -> InputKind:
    space = view_of(env).observations
    if isinstance(space, spaces.Dict) and {"image", "mission"} <= set(space.spaces):
        return "missions"
    return "frames" if space.shape == FRAME_SHAPE else "vectors"


_MOST_KEPT_RETURNS = 200
_CHECKED_STEPS = 50


def gather_dataset(rollouts: Sequence[EpisodeSet], files: Sequence[Path], env: str | None) -> Dataset:
    """`env` stands in for the one that the files name. Rollouts bring their own."""
    opened = {path: open_demonstrations(path).in_env(env) for path in files}
    spec, notes = _choose_env(rollouts, opened, env)
    kind, sets = input_kind_of(spec), list(rollouts)
    missions: list[str] = []
    stand_ins: list[int] = []
    if rollouts and kind == "missions":
        raise UsageError(
            f"A rollout of {spec.id} keeps neither views nor missions. Record a file with: rollscope demos"
        )
    for path, found in opened.items():
        if not found.has_actions or found.kind == "none":
            lacking = "observations" if found.has_actions else "actions"
            raise UsageError(f"{path} holds no {lacking}, so it cannot be imitated. Leave it out.")
        first = sum(len(one.episodes) for one in sets)
        stand_ins += range(first, first + len(found.episodes)) if found.timing == "after" else []
        missions += [episode.mission or "" for episode in found.episodes] if kind == "missions" else []
        notes += [*found.notes, *found.problems]
        episodes = _with_true_rewards(found)
        sets.append(EpisodeSet(name=printable(path.name), source=str(path), episodes=episodes))
    for one in sets:
        _check_observations(one, spec)
    is_masked = kind == "frames" and any(found.masked for found in opened.values())
    return Dataset(
        sets=sets,
        env=spec,
        stand_ins=stand_ins,
        missions=missions,
        masked_rows=MASKED_ROWS.get(game_of_env(spec.id), []) if is_masked else [],
        notes=tuple(dict.fromkeys(notes)),
    )


def describe_teacher(dataset: Dataset, policy: str | None) -> Teacher:
    episodes = [episode for one in dataset.sets for episode in one.episodes]
    some = np.linspace(0, len(episodes) - 1, min(len(episodes), _MOST_KEPT_RETURNS)).astype(int)
    returns = [episodes[index].true_return for index in some]
    return Teacher(
        sources=[one.name for one in dataset.sets],
        content=_content(episodes, dataset.missions),
        episodes=len(episodes),
        steps=sum(episode.length for episode in episodes),
        returns=[] if None in returns else [float(f"{value:.6g}") for value in returns],
        policy=policy,
    )


def content_of(found: Demonstrations) -> str:
    """The `Teacher.content` of a policy that learned from just these demonstrations."""
    missions = [episode.mission or "" for episode in found.episodes] if found.kind == "grids" else []
    return _content(_with_true_rewards(found), missions)


def _content(episodes: Sequence[Episode], missions: Sequence[str]) -> str:
    return digest([*map(fingerprint, episodes), *missions])


def _with_true_rewards(found: Demonstrations) -> Sequence[Episode]:
    """Clipped rewards do not add up to returns."""
    if found.rewards in ("true", "returns"):
        return found.episodes
    return tuple(replace(episode, rewards=None) for episode in found.episodes)


def _choose_env(
    rollouts: Sequence[EpisodeSet], files: dict[Path, Demonstrations], env: str | None
) -> tuple[EnvSpec, list[str]]:
    stated = [one.env for one in rollouts if one.env]
    assumed: list[EnvSpec] = []
    notes: list[str] = []
    for found in files.values():
        if found.env:
            spec, more = recorded_env(found.env, found.env_kwargs)
            notes += more
            is_stated = found.env_kwargs or found.wrappers is not None
            (stated if is_stated else assumed).append(_played_through(spec, found.wrappers))
    if env:
        spec, more = recorded_env(env, {})
        notes += more
        assumed.append(spec)
    if not (specs := [*stated, *assumed]):
        raise UsageError(f"{next(iter(files))} does not say which env it was recorded in. Give --env.")
    if len(ids := sorted({spec.id for spec in specs})) > 1:
        raise MismatchError(f"The demonstrations and the env disagree: {' and '.join(ids)}. Keep to one env.")
    check_one_env(stated, "These demonstrators")
    spec = specs[0]
    if input_kind_of(spec) == "frames":
        # Published sets were recorded through OpenAI Baselines' pipeline. Ours know their episodes' seeds.
        is_published = not rollouts and all(found.episodes[0].seed is None for found in files.values())
        if is_published and is_atari(spec.id) and "NoFrameskip" in spec.id:
            spec = replace(spec, wrappers=baselines_atari(spec.id).wrappers)
        return spec, notes
    # Stored vectors and views are the bare env's, but stored actions went through every wrapper.
    kept = tuple(filter(changes_the_task, spec.wrappers))
    if stated and (names := [wrapper.name for wrapper in spec.wrappers if wrapper not in kept]):
        notes.append(
            f"Its demonstrator played through {', '.join(names)}; it reads the env's own observations."
        )
    spec = replace(spec, wrappers=kept)
    _check_shows_bare_observations(spec)
    if input_kind_of(spec) == "vectors" and not isinstance(view_of(spec).observations, spaces.Box):
        spec = replace(spec, wrappers=(*kept, WrapperSpec(name="flatten")))
    return spec, notes


def _played_through(usual: EnvSpec, wrappers: tuple[WrapperSpec, ...] | None) -> EnvSpec:
    if wrappers is None:
        return usual
    own = replace(usual, wrappers=wrappers)
    if input_kind_of(usual) != "frames" or input_kind_of(own) == "frames":
        return own
    # Its policy saw the stack's axis first, and the file has it last.
    atari = {wrapper.name: wrapper for wrapper in wrappers if wrapper.name == "atari"}
    return replace(usual, wrappers=tuple(atari.get(wrapper.name, wrapper) for wrapper in usual.wrappers))


def _check_shows_bare_observations(spec: EnvSpec) -> None:
    """A user's wrapper may change the observations as well as the task. Those were not recorded."""
    if not (names := [wrapper.name for wrapper in spec.wrappers if ":" in wrapper.name]):
        return
    tapped = TappedEnv(spec)
    with closing(tapped.env) as env:
        env.action_space.seed(0)
        seen = env.reset(seed=0)[0]
        for _ in range(_CHECKED_STEPS):
            if not data_equivalence(seen, tapped.bare_observation):
                raise UsageError(
                    f"The demonstrator played through {', '.join(names)}, which changes what it observes and "
                    "may change what its actions do. Register the wrapped env under a new name in a module "
                    "of your own, and record the demonstrations there."
                )
            seen, _reward, terminated, truncated, _info = env.step(env.action_space.sample())
            if terminated or truncated:
                seen = env.reset()[0]


def _check_observations(one: EpisodeSet, env: EnvSpec) -> None:
    space, kind = view_of(env).observations, input_kind_of(env)
    if isinstance(space, spaces.Dict):
        space = space["image"]
    if kind == "vectors" and len(space.shape or ()) > 2:
        raise UsageError(
            f"{env.id} shows {describe_space(space)}. Imitation learns from vectors, from Atari frames of "
            "shape [84, 84, 4], or from BabyAI's view and mission."
        )
    shape = one.observation_shape
    if not (np.prod(shape) == spaces.flatdim(space) if kind == "vectors" else shape == space.shape):
        raise MismatchError(
            f"{one.name} has observations of shape {list(shape)}, but {env.id} gives "
            f"{describe_space(space)}. Name the env that it was recorded in."
        )
