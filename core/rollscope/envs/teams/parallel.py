"""A particle task as a PettingZoo parallel env."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollscope.envs.batch import unbounded_box
from rollscope.envs.teams.camera import FRAMES_PER_SECOND, draw_particles
from rollscope.envs.teams.own_tasks import make_particles
from rollscope.envs.teams.parallel_base import SeededParallelEnv, Step
from rollscope.episode import Array
from rollscope.errors import UsageError


class ParticleParallelEnv(SeededParallelEnv):
    """A seed gives the same world as it does in a rollout. Each agent's info has `is_success`."""

    def __init__(self, task: str, options: Mapping[str, Any], render_mode: str | None = None) -> None:
        self._worlds = make_particles(task, 1, options)
        self.metadata = {"name": task, "render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}
        self.render_mode = render_mode
        self.possible_agents = list(self._worlds.agents)
        self.agents: list[str] = []
        self.observation_spaces = dict(
            zip(self.possible_agents, self._worlds.observation_spaces, strict=True)
        )
        self.action_spaces = dict(zip(self.possible_agents, self._worlds.action_spaces, strict=True))
        self.state_space = unbounded_box(len(self.state()))
        self._poses = [self._worlds.get_poses()[0]]

    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, Array], dict[str, dict[str, Any]]]:
        self._worlds.reset(0, self._episode_rng(seed))
        self.agents, self._poses = self.possible_agents[:], [self._worlds.get_poses()[0]]
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Step:
        if not (agents := self.agents):
            raise UsageError("No episode is running. Call reset() first.")
        if missing := [agent for agent in agents if agent not in actions]:
            raise UsageError(f"There is no action for {', '.join(missing)}. Give one for each of env.agents.")
        step = self._worlds.step(
            [np.asarray(actions[agent])[None] for agent in agents], np.ones(1, dtype=bool)
        )
        self._poses.append(self._worlds.get_poses()[0])
        if step.terminated[0] or step.truncated[0]:
            self.agents = []
        return (
            self._observe(),
            dict(zip(agents, step.rewards[0].tolist(), strict=True)),
            dict.fromkeys(agents, bool(step.terminated[0])),
            dict.fromkeys(agents, bool(step.truncated[0])),
            {agent: {"is_success": bool(self._worlds.success[0])} for agent in agents},
        )

    def state(self) -> Array:
        """Every agent's observation, end to end."""
        return np.concatenate(list(self._observe().values()))

    def render(self) -> Array | None:
        return draw_particles(self._worlds, np.array(self._poses)) if self.render_mode else None

    def _observe(self) -> dict[str, Array]:
        return {
            agent: view[0] for agent, view in zip(self.possible_agents, self._worlds.observe(), strict=True)
        }
