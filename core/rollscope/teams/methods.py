"""The five team algorithms, as the command line and the Train page offer them. Imports no torch."""

from collections.abc import Sequence
from typing import Any

from rollscope.learning.protocol import Method, Trainer
from rollscope.teams.options import ALGORITHMS, CoachRegConfig, SharedConfig, TeamConfig, TeamRegConfig


def _trainer() -> Trainer:
    from rollscope.teams.training import trainer as training

    return training


def _envs() -> Sequence[str]:
    from rollscope.envs.teams.catalog import team_env_names

    return team_env_names()


def _is_team_env(name: str) -> bool:
    from rollscope.envs.teams.catalog import is_team_env

    return is_team_env(name)


def _method(name: str, summary: str, config: type[TeamConfig] = TeamConfig, **more: Any) -> Method:
    more = {"title": ALGORITHMS[name].name, "trainer": _trainer, "envs": _envs, **more}
    return Method(name=name, summary=summary, family="team", config=config, resumes="exactly", **more)


METHODS = (
    _method("maddpg", "Each agent has an actor, and a critic that sees the whole team."),
    _method(
        "independent-ddpg",
        "Each agent learns alone, with a critic that sees only itself.",
        title="Independent DDPG",
        shared_name=("ddpg", _is_team_env),
    ),
    _method("sharedmaddpg", "MADDPG with one actor and one critic for all agents.", SharedConfig),
    _method(
        "teammaddpg",
        "TeamReg: agents learn to predict their teammates, and to be predictable.",
        TeamRegConfig,
        aliases=("teamreg",),
    ),
    _method(
        "coachmaddpg",
        "CoachReg: a coach teaches agents to switch between sub-policies together.",
        CoachRegConfig,
        aliases=("coachreg",),
    ),
)
