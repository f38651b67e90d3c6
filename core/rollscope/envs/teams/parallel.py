"""Our tasks as PettingZoo parallel envs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from rollscope.envs.batch import unbounded_box
from rollscope.envs.teams.frames import FRAMES_PER_SECOND, draw_particles
from rollscope.envs.teams.own_tasks import make_particles
from rollscope.episode import Array
from rollscope.errors import UsageError

Start = tuple[dict[str, Array], dict[str, dict[str, Any]]]
Step = tuple[dict[str, Array], dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]


class SeededParallelEnv(ParallelEnv):  # type: ignore[misc]
    """A subclass fills `observation_spaces` and `action_spaces`."""

    _rng: np.random.Generator | None = None

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def _episode_rng(self, seed: int | None) -> np.random.Generator:
        """As in Gymnasium, a reset without a seed carries on the stream of the one before."""
        if seed is not None or self._rng is None:
            self._rng = seeding.np_random(seed)[0]
        return self._rng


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

    def reset(self, seed: int | None = None, options: Any = None) -> Start:
        self._worlds.reset(0, self._episode_rng(seed))
        self.agents, self._poses = self.possible_agents[:], [self._worlds.get_poses()[0]]
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Step:
        if not (agents := self.agents):
            raise UsageError("No episode is running. Call reset() first.")
        if missing := [agent for agent in agents if agent not in actions]:
            raise UsageError(f"There is no action for {', '.join(missing)}. Give one for each of env.agents.")
        step = self._worlds.step([np.asarray(actions[agent])[None] for agent in agents], np.ones(1, bool))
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
        return dict(zip(self.possible_agents, (view[0] for view in self._worlds.observe()), strict=True))
