"""A user's PettingZoo env with action masks, in its observations or in its infos."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Masked(ParallelEnv):
    """Each step pays 1, or -100 for an illegal action. From `forbids_from` on, only action 2 is legal."""

    metadata = {"name": "masked", "render_modes": []}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, observed=False, forbids_from=0, render_mode=None):
        self.observed, self.forbids_from, self.render_mode = observed, forbids_from, render_mode

    def observation_space(self, agent):
        time = spaces.Discrete(5)
        return spaces.Dict(observation=time, action_mask=spaces.MultiBinary(3)) if self.observed else time

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return self._observe()

    def step(self, actions):
        rewards = {agent: 1.0 if self._mask()[action] else -100.0 for agent, action in actions.items()}
        self.time += 1
        seen, infos = self._observe()
        ended = dict.fromkeys(self.agents, self.time == 4)
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return seen, rewards, ended, dict.fromkeys(ended, False), infos

    def _mask(self):
        return np.array([0, 0, 1] if self.time >= self.forbids_from else [1, 1, 1], np.int8)

    def _observe(self):
        mask = {"action_mask": self._mask()}
        seen, info = ({"observation": self.time, **mask}, {}) if self.observed else (self.time, mask)
        return dict.fromkeys(self.agents, seen), dict.fromkeys(self.agents, info)


parallel_env = Masked
