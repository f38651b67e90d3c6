"""Envs whose failures are known."""

import gymnasium as gym
import numpy as np


class Ledge(gym.Env):
    """Pays 1 a step for 30 steps, but ends at step 10 if the start is in the planted region.

    A doomed episode's third number begins to sink at step 5. `wind` shows only in the steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, region="corner", render_mode=None):
        self.region, self.render_mode = region, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        x, y, self.wind, luck = self.np_random.uniform(-1, 1, 4)
        doomed = {"corner": x > 0.3 and y < 0, "wind": self.wind > 0.5, "luck": luck > 0.5, "none": False}
        self.state, self.steps, self.doomed = np.array([x, y, 0, 0]), 0, doomed[self.region]
        return self.observe(), {}

    def observe(self):
        return self.state.astype(np.float32)

    def step(self, action):
        self.steps += 1
        self.state[2:] += [-10 * (self.doomed and self.steps >= 5), 0.01 * self.wind]
        return self.observe(), 1.0, bool(self.doomed and self.steps == 10), False, {"cost": self.wind}

    def render(self):
        return np.full((16, 24, 3), 8 * self.steps + 1, np.uint8)


class DictLedge(Ledge):
    observation_space = gym.spaces.Dict(goal=gym.spaces.Box(-1, 1, (2,)), slope=gym.spaces.Box(-1, 1, (1,)))

    def observe(self):
        return {"goal": self.state[2:].astype(np.float32), "slope": self.state[:1].astype(np.float32)}


class PixelLedge(Ledge):
    observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)

    def observe(self):
        return np.full((64, 64, 3), self.steps, np.uint8)


class Slope(Ledge):
    """Action 0 steps towards a drop at 10, and 1 away from it. Past 6, nothing helps."""

    def step(self, action):
        self.steps += 1
        self.state[2] += 1 if action == 0 or self.state[2] > 6 else -1
        return self.observe(), 1.0, bool(self.state[2] >= 10), False, {}


for env in (Ledge, DictLedge, PixelLedge, Slope):
    if f"{env.__name__}-v0" not in gym.registry:
        gym.register(f"{env.__name__}-v0", env, max_episode_steps=30)
