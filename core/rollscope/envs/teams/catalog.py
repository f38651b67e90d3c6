"""From a team env's name and options to its spec, its spaces and a batch of its worlds."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from types import MappingProxyType
from typing import Any

from rollscope.envs.packages import package_for
from rollscope.envs.teams.foreign import (
    ParallelBatch,
    is_parallel_env,
    parallel_env_creator,
    parallel_env_names,
)
from rollscope.envs.teams.options import FOOTBALL, OPTIONS, TASK_IDS, checked_options, did_you_mean, own_task
from rollscope.envs.teams.own_tasks import PARTICLE_TASKS, make_particles
from rollscope.envs.teams.protocol import JointSpaces, TeamBatch
from rollscope.errors import RollscopeError, UsageError, describe_error
from rollscope.options import Options
from rollscope.specs import EnvSpec

_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})


def is_team_env(name: str) -> bool:
    return own_task(name) is not None or is_parallel_env(name)


def team_env_names() -> list[str]:
    """The team envs that can be made here."""
    own = [task for task, env_id in TASK_IDS.items() if not (needs := package_for(env_id)) or needs.installed]
    return [*own, *parallel_env_names()]


def task_name(spec: EnvSpec) -> str:
    """The short name that `team_env` takes."""
    return own_task(spec.id) or spec.id


def task_options(name: str) -> type[Options] | None:
    """The dataclass of a task's options; None for someone else's env, which takes what it takes."""
    return OPTIONS.get(own_task(name) or "")


def team_env(name: str, options: Mapping[str, Any] = _NO_OPTIONS) -> EnvSpec:
    """The spec of a team env. Options at their defaults are left out, so that equal envs have one spec.

    Raises:
        UsageError: for an unknown env, an option that it does not take, or a value out of range.
        MissingExtraError: if its simulator is not installed.
    """
    task = own_task(name)
    env_id = TASK_IDS[task] if task else name.strip()
    if (package := package_for(env_id)) is not None and not package.installed:
        raise package.missing(task or env_id)
    if task is not None:
        return EnvSpec(id=env_id, kwargs=checked_options(task, options).changed())
    if not is_parallel_env(env_id):
        raise UsageError(
            f"There is no team env called '{env_id[:200]}'. {did_you_mean(env_id, team_env_names())}"
            f"The tasks are {', '.join(TASK_IDS)}. For a PettingZoo env, give its module, such as "
            "mpe2.simple_spread_v4. For one of your own, also name that module with --import."
        )
    return EnvSpec(id=env_id, kwargs=dict(options))


def describe_task(spec: EnvSpec) -> str:
    """What the agents are to do, and the options that are not at their defaults."""
    task = PARTICLE_TASKS.get(task_name(spec))
    options = [
        key.removeprefix("use_").replace("_", " ") if value is True else f"{key}={value}"
        for key, value in spec.kwargs.items()
    ]
    sentences = [task.goal if task else "", f"Played with {', '.join(options)}." if options else ""]
    return " ".join(filter(None, sentences))


def describe_success(spec: EnvSpec) -> str:
    task = PARTICLE_TASKS.get(task_name(spec))
    return "" if task is None else f"An episode is a success if {task.succeeds}."


def env_notes(spec: EnvSpec) -> tuple[str, ...]:
    task = PARTICLE_TASKS.get(task_name(spec))
    if task is not None and spec.kwargs.get("use_dense_rewards") and not task.has_dense_term:
        return (f"The task {task_name(spec)} has no dense term, so use_dense_rewards changes nothing.",)
    return ()


def episode_length(spec: EnvSpec) -> int | None:
    """A particle task's time limit. Every other team env ends its own episodes."""
    task = task_name(spec)
    return checked_options(task, _options(spec)).episode_length if task in PARTICLE_TASKS else None


def make_team_batch(spec: EnvSpec, count: int, dump_folder: Path | None = None) -> TeamBatch:
    """`count` worlds. Football writes the first one's dumps, if it is asked for any, in `dump_folder`."""
    if (task := task_name(spec)) in PARTICLE_TASKS:
        return make_particles(task, count, _options(spec))
    return ParallelBatch(lambda row: make_parallel_env(spec, dump_folder=None if row else dump_folder), count)


def joint_spaces(spec: EnvSpec) -> JointSpaces:
    with closing(make_team_batch(spec, 1)) as batch:
        return JointSpaces(batch.observation_spaces, batch.action_spaces)


def make_parallel_env(
    spec: EnvSpec, *, render_mode: str | None = None, dump_folder: Path | None = None
) -> Any:
    """One world, as a PettingZoo parallel env."""
    # Imported here because PettingZoo and the football engine are slow to load.
    if (task := task_name(spec)) in PARTICLE_TASKS:
        from rollscope.envs.teams.parallel import ParticleParallelEnv

        return ParticleParallelEnv(task, _options(spec), render_mode)
    if task == FOOTBALL:
        from rollscope.envs.teams.football import FootballEnv

        return FootballEnv(checked_options(task, _options(spec)), render_mode, dump_folder)
    if (creator := parallel_env_creator(spec.id)) is None:
        raise UsageError(f"{spec.id} has no parallel_env. Choose an env whose agents all act at once.")
    try:
        return creator(**_options(spec), **({"render_mode": render_mode} if render_mode else {}))
    except RollscopeError:
        raise
    except Exception as error:
        advice = "Check its options." if spec.kwargs else "Check that it works in PettingZoo."
        raise UsageError(f"{spec.id} could not be made ({describe_error(error)[:400]}). {advice}") from error


def _options(spec: EnvSpec) -> dict[str, Any]:
    # Whether to draw is Rollscope's choice; `human` would open a window.
    return {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
