"""From rollouts and demonstration files to lessons in one env."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.atari import baselines_atari, is_atari
from rollscope.envs.fitting import view_of
from rollscope.envs.recorded import recorded_env
from rollscope.envs.spaces import describe_space
from rollscope.episode import Episode
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.policy_files import Teacher
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.names import printable
from rollscope.formats.reward_files.games import MASKED_ROWS, game_of_env
from rollscope.imitation.dataset import Lessons, sight_of
from rollscope.learning.episode_sets import EpisodeSet, fingerprint
from rollscope.specs import EnvSpec, WrapperSpec, digest

_MOST_KEPT_RETURNS = 200


def gather_lessons(rollouts: Sequence[EpisodeSet], files: Sequence[Path], env: str | None) -> Lessons:
    """`env` stands in for the one that the files name. Rollouts bring their own."""
    opened = {path: open_demonstrations(path).in_env(env) for path in files}
    spec, notes = _choose_env(rollouts, opened, env)
    sight, sets = sight_of(spec), list(rollouts)
    missions: list[str] = []
    stand_ins: list[int] = []
    if rollouts and sight == "missions":
        raise UsageError(
            f"A rollout of {spec.id} keeps neither views nor missions. Record a file with: rollscope demos"
        )
    for path, found in opened.items():
        if not found.has_actions or found.kind == "none":
            lacking = "observations" if found.has_actions else "actions"
            raise UsageError(f"{path} holds no {lacking}, so it cannot be imitated. Leave it out.")
        first = sum(len(one.episodes) for one in sets)
        stand_ins += range(first, first + len(found.episodes)) if found.timing == "after" else []
        missions += [episode.mission or "" for episode in found.episodes] if sight == "missions" else []
        notes += [*found.notes, *found.problems]
        sets.append(EpisodeSet(name=printable(path.name), source=str(path), episodes=_as_taught(found)))
    for one in sets:
        _check_observations(one, spec)
    is_masked = sight == "frames" and any(found.masked for found in opened.values())
    return Lessons(
        sets=sets,
        env=spec,
        stand_ins=stand_ins,
        missions=missions,
        masked_rows=MASKED_ROWS.get(game_of_env(spec.id), []) if is_masked else [],
        notes=tuple(dict.fromkeys(notes)),
    )


def describe_teacher(lessons: Lessons, policy: str | None) -> Teacher:
    episodes = [episode for one in lessons.sets for episode in one.episodes]
    some = np.linspace(0, len(episodes) - 1, min(len(episodes), _MOST_KEPT_RETURNS)).astype(int)
    returns = [episodes[index].true_return for index in some]
    return Teacher(
        sources=[one.name for one in lessons.sets],
        content=_content(episodes, lessons.missions),
        episodes=len(episodes),
        steps=sum(episode.length for episode in episodes),
        returns=[] if None in returns else [float(f"{value:.6g}") for value in returns],
        policy=policy,
    )


def content_of(found: Demonstrations) -> str:
    """The `Teacher.content` of a policy that learned from just these demonstrations."""
    missions = [episode.mission or "" for episode in found.episodes] if found.kind == "grids" else []
    return _content(_as_taught(found), missions)


def _content(episodes: Sequence[Episode], missions: Sequence[str]) -> str:
    return digest([*map(fingerprint, episodes), *missions])


def _as_taught(found: Demonstrations) -> Sequence[Episode]:
    """Clipped rewards do not add up to returns."""
    if found.rewards in ("true", "returns"):
        return found.episodes
    return tuple(replace(episode, rewards=None) for episode in found.episodes)


def _choose_env(
    rollouts: Sequence[EpisodeSet], files: dict[Path, Demonstrations], env: str | None
) -> tuple[EnvSpec, list[str]]:
    # Those that say how their env was made come first.
    named = sorted((found for found in files.values() if found.env), key=lambda found: not found.env_kwargs)
    resolved = [recorded_env(str(found.env), found.env_kwargs) for found in named]
    resolved += [recorded_env(env, {})] if env else []
    specs = [*(one.env for one in rollouts if one.env), *(spec for spec, _ in resolved)]
    if not specs:
        raise UsageError(
            f"{next(iter(files))} does not say which env it was recorded in. Name it with --env."
        )
    if len(ids := sorted({spec.id for spec in specs})) > 1:
        raise MismatchError(f"The demonstrations and the env disagree: {' and '.join(ids)}. Keep to one env.")
    told = sum(bool(one.env) for one in rollouts) + sum(bool(found.env_kwargs) for found in named)
    _check_same_arguments(specs[:told])
    spec, notes = specs[0], [note for _, more in resolved for note in more]
    if sight_of(spec) == "frames":
        if not rollouts and is_atari(spec.id) and all(map(_is_from_baselines, files.values())):
            spec = (
                replace(spec, wrappers=baselines_atari(spec.id).wrappers)
                if "NoFrameskip" in spec.id
                else spec
            )
        return spec, notes
    # Stored vectors and views are the bare env's, whatever their policy looked through.
    if rollouts and spec.wrappers:
        names = ", ".join(wrapper.name for wrapper in spec.wrappers)
        notes.append(f"Its demonstrator played through {names}, but it learned in the bare env.")
    spec = replace(spec, wrappers=())
    if sight_of(spec) == "vectors" and not isinstance(view_of(spec).observations, spaces.Box):
        spec = replace(spec, wrappers=(WrapperSpec(name="flatten"),))
    return spec, notes


def _check_same_arguments(specs: Sequence[EnvSpec]) -> None:
    """Episodes may be cut at different steps, but they must be of one world."""
    worlds = {json.dumps(_without_limit(spec), sort_keys=True) for spec in specs}
    if len(worlds) > 1:
        raise MismatchError(
            f"The demonstrations come from {specs[0].id} made with different arguments: "
            f"{' and '.join(sorted(worlds))[:600]}. Keep to one env."
        )


def _without_limit(spec: EnvSpec) -> dict[str, object]:
    return {name: value for name, value in spec.kwargs.items() if name != "max_episode_steps"}


def _is_from_baselines(found: Demonstrations) -> bool:
    """Published sets were recorded through OpenAI Baselines' pipeline. Ours know their episodes' seeds."""
    return found.episodes[0].seed is None


def _check_observations(one: EpisodeSet, env: EnvSpec) -> None:
    space, sight = view_of(env).observations, sight_of(env)
    if isinstance(space, spaces.Dict):
        space = space["image"]
    if sight == "vectors" and len(space.shape or ()) > 2:
        raise UsageError(
            f"{env.id} shows {describe_space(space)}. Imitation learns from vectors, from Atari frames of "
            "shape [84, 84, 4], or from BabyAI's view and mission."
        )
    shape = one.observation_shape
    if not (np.prod(shape) == spaces.flatdim(space) if sight == "vectors" else shape == space.shape):
        raise MismatchError(
            f"{one.name} has observations of shape {list(shape)}, but {env.id} gives "
            f"{describe_space(space)}. Name the env that it was recorded in."
        )
