"""An env whose `info` has one of everything, and a user's metrics."""

import gymnasium as gym
import numpy as np

STEPS = 6


class Courier(gym.Env):
    """Action 1 walks a step towards a goal 2 to 5 steps off, and may overshoot it. Action 0 waits."""

    observation_space = gym.spaces.Box(-10, 10, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, clutter=0):
        self._clutter, self._info = clutter, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._gap, self._steps, self._spent = float(self.np_random.integers(2, 6)), 0, 0.0
        self._info = {}
        return np.float32([self._gap]), {"ignored": 1.0}

    def step(self, action):
        self._gap, self._steps, self._spent = self._gap - action, self._steps + 1, self._spent + action / 2
        terms = {"alive": 1.0, "motion": 2.0 * action}
        # One dict, used again and again, as some envs do.
        info = self._info
        info.clear()
        info |= {f"joint_{index}": 1.0 for index in range(self._clutter)}
        info |= {"cost": np.float32(action / 2), "total_cost": self._spent, "distance": abs(self._gap)}
        info |= {"parts": terms, "speed": action, "success": np.bool_(self._gap == 0), "length": 7}
        info |= {"goal": np.array([1.0, self._gap]), "map": np.eye(9), "name": "x", "nothing": None}
        info["slip_cost"] = np.nan if self._steps == 2 and self._gap == 0 else 1.0
        info |= {"collision": int(self._gap == 1), "violations": 2 * (self._gap == 1)}
        if self._gap < 0:
            info |= {"crashed": True, "crash_penalty": 3}
        if self._gap == 0:
            info["arrival"] = self._steps
        return np.float32([self._gap]), sum(terms.values()), False, self._steps == STEPS, info


class Twice(gym.Wrapper):
    def step(self, action):
        first = self.env.step(action)[1]
        observation, reward, *rest = self.env.step(action)
        return observation, first + reward, *rest


def far_end(episode):
    return episode.info["distance"].max()


gym.register("Courier-v0", Courier)
