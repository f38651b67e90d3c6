"""An env whose answers are known. Each step shows a cue, and pays for the action that it calls for."""

import gymnasium as gym
import numpy as np

ENV = "PlantedCues-v0"
LENGTH = 4


class Cues(gym.Env):
    """Observes (cue, step). Action 1 is right where the cue is above 0.8, and 0 elsewhere."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, LENGTH, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.random(), 0
        return np.array([self.cue, 0], np.float32), {}

    def step(self, action):
        # Only the third step's action counts.
        wrong = bool(self.time == 2 and action != (self.cue > 0.8))
        self.time += 1
        info = {"cost": 3.0 * wrong, "crashed": wrong}
        return np.array([self.cue, self.time], np.float32), 1.0 - 4 * wrong, self.time == LENGTH, False, info

    def render(self):
        return np.full((16, 24, 3), 50 * (1 + self.time), np.uint8)


def cue_of(seed):
    return Cues().reset(seed=seed)[0][0]


def right(observation):
    return int(observation[1] == 2 and observation[0] > 0.8)


def blind(_observation):
    return 0


def wrong(observation):
    return int(observation[1] == 2) - right(observation)


if ENV not in gym.registry:
    gym.register(ENV, Cues)
