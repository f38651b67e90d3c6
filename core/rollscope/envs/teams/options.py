"""The names and options of Rollscope's team tasks. Importing this is cheap: scans and flags use it."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rollscope.errors import UsageError
from rollscope.options import Options, declared, option

FOOTBALL = "3v2football"
TASK_IDS = {
    "spread": "rollscope/Spread-v0",
    "bounce": "rollscope/Bounce-v0",
    "compromise": "rollscope/Compromise-v0",
    "chase": "rollscope/Chase-v0",
    "gather": "rollscope/Gather-v0",
    "intersection": "rollscope/Intersection-v0",
    "imitation": "rollscope/Imitation-v0",
    FOOTBALL: "rollscope/Football3v2-v0",
}
_TASKS = {name: task for task, env_id in TASK_IDS.items() for name in (task, env_id.lower())}
_MOST_AGENTS = 32


def own_task(name: str) -> str | None:
    """The short name of one of Rollscope's tasks, given that or its env id in any case."""
    return _TASKS.get(name.strip().lower())


def _agent_count(fewest: int) -> Any:
    return option(3, "agents", low=fewest, high=_MOST_AGENTS, label="Agents")


def _spring_length(default: float) -> Any:
    return option(default, "the spring's length at rest", low=0.01, high=3, label="Spring length")


@dataclass(frozen=True, kw_only=True)
class ParticleOptions(Options):
    use_dense_rewards: bool = option(False, "add a cost for distance", label="Dense rewards", basic=True)
    use_discrete_action: bool = option(False, "stay, or push along one axis", label="Discrete actions")
    use_max_speed: bool = option(False, "always push at full force, and never stay", label="Full force")
    episode_length: int = option(100, "steps in an episode", low=2, high=100_000)


@dataclass(frozen=True, kw_only=True)
class SpreadOptions(ParticleOptions):
    n_agents: int = _agent_count(1)
    shuffle_landmarks: bool = option(
        False, "each agent sees the landmarks in its own order", label="Shuffled landmarks"
    )
    color_objects: bool = option(False, "colour each landmark in films", label="Coloured objects")
    small_agents: bool = option(False, "halve the agents' radius")


@dataclass(frozen=True, kw_only=True)
class BounceOptions(ParticleOptions):
    line_length: float = _spring_length(0.5)
    time_as_offset: bool = option(
        False, "add t/T to each observed number, as the authors' code does", label="Time as an offset"
    )


@dataclass(frozen=True, kw_only=True)
class CompromiseOptions(ParticleOptions):
    line_length: float = _spring_length(0.3)
    show_all_landmarks: bool = option(True, "each sees the other's landmark", label="Both landmarks seen")


@dataclass(frozen=True, kw_only=True)
class ChaseOptions(ParticleOptions):
    n_preds: int = option(2, "predators, which learn", low=1, high=_MOST_AGENTS, label="Predators")
    n_preys: int = option(1, "prey, which flee by a script", low=1, high=_MOST_AGENTS, label="Prey")
    prey_variance: float = option(0.0, "the variance of noise on a prey's push", high=100, label="Prey noise")
    individual_reward: bool = option(False, "pay only the predator that touches")


@dataclass(frozen=True, kw_only=True)
class GatherOptions(ParticleOptions):
    n_agents: int = _agent_count(1)


@dataclass(frozen=True, kw_only=True)
class IntersectionOptions(ParticleOptions):
    n_agents: int = _agent_count(2)
    by_stander: bool = option(False, "agent 0 has no exit, and only keeps out of the way", label="Bystander")


@dataclass(frozen=True, kw_only=True)
class ImitationOptions(ParticleOptions):
    staged: bool = option(False, "close one end of the demonstrator's channel, which gives the side away")
    set_trap: bool = option(True, "the imitator cannot turn back once it has chosen a side", label="Trap")


@dataclass(frozen=True, kw_only=True)
class FootballOptions(Options):
    representation: Literal["simple37", "simple115", "extracted"] = option(
        "simple37", "an agent sees a short vector, a long one, or the last four minimaps"
    )
    dump_freq: int = option(0, "dump every Nth training episode; 0 for none", high=10**9, label="Dump every")


OPTIONS: dict[str, type[Options]] = {
    "spread": SpreadOptions,
    "bounce": BounceOptions,
    "compromise": CompromiseOptions,
    "chase": ChaseOptions,
    "gather": GatherOptions,
    "intersection": IntersectionOptions,
    "imitation": ImitationOptions,
    FOOTBALL: FootballOptions,
}


def option_names(kind: type[Options]) -> list[str]:
    return [one.name for one in declared(kind)]


def tasks_taking(name: str) -> list[str]:
    return [task for task, kind in OPTIONS.items() if name in option_names(kind)]


def checked_options(task: str, given: Mapping[str, Any]) -> Any:
    """Raises `UsageError` for an option that the task does not take, or a value that it cannot have."""
    known = option_names(OPTIONS[task])
    if unknown := [str(name)[:80] for name in given if name not in known]:
        takers = tasks_taking(unknown[0])
        hint = f"It belongs to {', '.join(takers)}. " if takers else did_you_mean(unknown[0], known)
        raise UsageError(
            f"The task {task} does not take the option {unknown[0]}. {hint}"
            f"Leave it out, or choose among {', '.join(known)}."
        )
    return OPTIONS[task](**given)


def did_you_mean(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:200], known, n=1)
    return f"Did you mean {close[0]}? " if close else ""
