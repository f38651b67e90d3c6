"""What an env's demonstrations look like, whether a set fits its actions, and whether two envs are one."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import MismatchError
from rollscope.formats.demonstrations.recording import Demonstrations, ObservationKind, left_out, shortened
from rollscope.specs import EnvSpec, Json, WrapperSpec

# `clip_action` is not among these, since every policy's actions are clipped to the env's bounds anyway.
_CHANGE_ACTIONS = ("action_indices", "frame_skip", "rescale_action")
_END_EPISODES = ("stop_on_success", "time_limit")
_ATARI, _ATARI_SKIP = ("atari", "baselines_atari"), 4


@dataclass(frozen=True, kw_only=True, eq=False)
class EnvFacts:
    spec: EnvSpec
    kind: ObservationKind
    action_shape: tuple[int, ...]
    action_count: int | None = None
    action_names: tuple[str, ...] = ()
    action_bounds: tuple[Array, Array] | None = None


def env_facts(
    env: EnvSpec | str, kwargs: Json | None = None, wrappers: Sequence[WrapperSpec] | None = None
) -> EnvFacts:
    """It makes the env: use a worker. `kwargs` and `wrappers` are those that were recorded with an id."""
    from gymnasium import spaces

    from rollscope.engine.tapped_env import TappedEnv
    from rollscope.envs.resolve import recorded_env

    spec = recorded_env(env, kwargs or {})[0] if isinstance(env, str) else env
    tapped = TappedEnv(replace(spec, wrappers=tuple(wrappers or spec.wrappers)))
    with closing(tapped.env):
        bare, seen, actions = tapped.bare, tapped.env.observation_space, tapped.env.action_space
        kind: ObservationKind = "other" if isinstance(seen, spaces.Box) else "none"
        if set(getattr(bare.observation_space, "spaces", ())) == {"image", "direction", "mission"}:
            kind = "grids"
        elif tapped.has_vector_observations:
            kind = "vectors"
        elif seen.shape in (FRAME_SHAPE, FRAME_SHAPE[::-1]):
            kind = "frames"
        is_counted = isinstance(actions, spaces.Discrete) and not actions.start
        return EnvFacts(
            spec=spec,
            kind=kind,
            action_shape=actions.shape or (),
            action_count=spaces.flatdim(actions) if is_counted else None,
            action_names=tuple(getattr(bare, "get_action_meanings", tuple)()),
            action_bounds=(actions.low, actions.high) if isinstance(actions, spaces.Box) else None,
        )


def within_actions(demos: Demonstrations, facts: EnvFacts, path: Path) -> Demonstrations:
    """Without the episodes whose discrete actions the env lacks. Continuous ones are only remarked on."""
    env, count = facts.spec.id, facts.action_count
    if (shape := demos.episodes[0].actions.shape[1:]) != facts.action_shape:
        raise MismatchError(
            f"{path} has actions of shape {list(shape)}, but {env} takes {list(facts.action_shape)}. "
            "Name the env that it was recorded in."
        )
    if facts.action_bounds is not None:
        low, high = facts.action_bounds
        outside = [((one.actions < low) | (one.actions > high)).any(axis=-1) for one in demos.episodes]
        if share := float(np.concatenate(outside).mean()):
            note = f"{share:.1%} of the steps have an action outside {env}'s bounds; they were kept as is."
            return replace(demos, notes=(*demos.notes, note))
    if count is None:
        return demos
    good = [bool(np.isin(episode.actions, range(count)).all()) for episode in demos.episodes]
    cause = f"its actions go outside {env}'s 0 to {count - 1}"
    problems = [left_out(path, index, cause) for index, fits in enumerate(good) if not fits]
    if not any(good):
        raise MismatchError(f"{path} holds no usable episode. {problems[0]} Name the env it was recorded in.")
    kept = demos.take(np.flatnonzero(good).tolist())
    return replace(kept, action_count=count, problems=demos.problems + shortened(problems))


def changes_the_task(wrapper: WrapperSpec) -> bool:
    """Whether it may change what an action does or when an episode ends, and not just what is observed."""
    if ":" not in wrapper.name:
        return wrapper.name in (*_CHANGE_ACTIONS, *_END_EPISODES)
    import gymnasium as gym

    from rollscope.envs.wrappers import find_wrapper

    # Only the step of these two classes is known to pass the action on. True rewards are read beneath both.
    step = getattr(find_wrapper(wrapper.name), "step", None)
    return step not in (gym.ObservationWrapper.step, gym.RewardWrapper.step)


def check_one_env(specs: Sequence[EnvSpec], players: str) -> None:
    """Episodes may be cut at different steps and observed differently, but an action must do one thing."""
    from rollscope.envs.catalog import find_registration

    found = {}
    for spec in specs:
        wrappers = [one for one in spec.wrappers if changes_the_task(one) and one.name not in _END_EPISODES]
        names = [f"{one.name} {json.dumps(one.kwargs, sort_keys=True)}" for one in wrappers]
        skips = [one.kwargs.get("frame_skip", _ATARI_SKIP) for one in spec.wrappers if one.name in _ATARI]
        names += [f"a frame skip of {skip}" for skip in skips]
        kwargs = {**find_registration(spec.id).kwargs, **spec.kwargs, "max_episode_steps": None}
        key = json.dumps([spec.id, kwargs, names], sort_keys=True, default=str)
        found[key] = " in ".join([f"{spec.id} {json.dumps(spec.kwargs)}" if spec.kwargs else spec.id, *names])
    if len(found) > 1:
        raise MismatchError(
            f"{players} play in different envs: {' and '.join(found.values())[:600]}. Keep to one env."
        )
