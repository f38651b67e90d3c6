"""Importing this registers Rollscope's envs with Gymnasium. No simulator is loaded until one is made.

Every body has `rollscope/<Body>_Low-v0` and `_Discriminator-v0`. With every task it has
`rollscope/<Body><Task>_Full-v0`, `_High-v0` and `_LowFinetune-v0`. The team tasks are
`rollscope/Spread-v0` and so on.
"""

import gymnasium as gym

from rollscope.envs.hierarchy import parts
from rollscope.envs.hierarchy.protocol import Body, Task
from rollscope.envs.packages import GFOOTBALL
from rollscope.envs.teams.options import FOOTBALL, TASK_IDS
from rollscope.options import checked_arguments

_LOW_STEPS = 50
_HIGH_STEPS = 50
# Entry point and time limit. A view with a frozen level must load it, which is a higher layer's job.
_BODY_VIEWS = {
    "Low": ("rollscope.envs.hierarchy.low_view:LowEnv", _LOW_STEPS),
    "Discriminator": ("rollscope.hierarchy.partner_envs:DiscriminatorEnv", _LOW_STEPS),
}
_TASK_VIEWS = {
    "Full": ("rollscope.envs.hierarchy.full_env:FullEnv", None),
    "High": ("rollscope.hierarchy.partner_envs:HighEnv", _HIGH_STEPS),
    "LowFinetune": ("rollscope.hierarchy.partner_envs:LowFinetuneEnv", _LOW_STEPS),
}


@checked_arguments
def register_body(name: str, body: type[Body]) -> None:
    """Make a body available to every task, view and command. Call it in a module given with `--import`."""
    parts.add_part(parts.BODIES, name, body)
    _register_views()


@checked_arguments
def register_task(name: str, task: type[Task]) -> None:
    """Make a task available to every body, view and command. Call it in a module given with `--import`."""
    parts.add_part(parts.TASKS, name, task)
    _register_views()


def _register_views() -> None:
    for body in parts.BODIES:
        for view, (entry_point, limit) in _BODY_VIEWS.items():
            _register(parts.env_id(view, body), entry_point, limit, body=body)
        for task, task_class in parts.TASKS.items():
            for view, (entry_point, own_limit) in _TASK_VIEWS.items():
                limit = own_limit or task_class.body_steps
                _register(parts.env_id(view, body, task), entry_point, limit, body=body, task=task)


def _register_team_tasks() -> None:
    """They end their own episodes, since the length is one of their options."""
    for task, env_id in TASK_IDS.items():
        if task != FOOTBALL:
            _register(env_id, "rollscope.envs.teams.joint_envs:ParticleEnv", None, task=task)
        elif GFOOTBALL.installed:
            _register(env_id, "rollscope.envs.teams.joint_envs:FootballTeamEnv", None)


def _register(env_id: str, entry_point: str, limit: int | None, **kwargs: str) -> None:
    if env_id not in gym.registry:
        gym.register(env_id, entry_point, max_episode_steps=limit, kwargs=kwargs)


_register_views()
_register_team_tasks()
