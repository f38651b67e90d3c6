"""A user's PettingZoo env whose agents differ in their spaces, and leave one by one."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv, register


class Relay(ParallelEnv):
    """Each agent is paid the sum of its action. `sprinter` leaves after step 2; time runs out at step 4."""

    metadata = {"name": "relay", "render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("sprinter", "walker")

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def observation_space(self, agent):
        return spaces.Discrete(5) if agent == "sprinter" else spaces.Dict(time=spaces.Box(0, 9, (1, 2)))

    def action_space(self, agent):
        return spaces.Discrete(3, start=5) if agent == "sprinter" else spaces.Box(1, 2, (2, 1))

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return self._observe(), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.time += 1
        seen = self._observe()
        left = {agent: agent == "sprinter" and self.time == 2 for agent in self.agents}
        late = dict.fromkeys(self.agents, self.time == 4)
        self.agents = [agent for agent in self.agents if not (left[agent] or late[agent])]
        return seen, {agent: float(np.sum(action)) for agent, action in actions.items()}, left, late, {}

    def render(self):
        return np.full((32, 32, 3), 40 + 40 * self.time, np.uint8)

    def _observe(self):
        views = {"sprinter": self.time, "walker": {"time": np.full((1, 2), self.time, np.float32)}}
        return {agent: views[agent] for agent in self.agents}


parallel_env = Relay
register("parallel", "track/relay-v0", Relay)
