"""Envs whose weaknesses are known. Workers get this module through `--import`."""

import gymnasium as gym
import numpy as np

HOLD = 4


class Echo(gym.Env):
    """Costs 1 for each action that is none of the last `HOLD` numbers shown. So a policy that repeats what it
    sees is perfect up to a delay of 3, and from 4 on no better than chance."""

    observation_space = gym.spaces.Box(0, 99, (1,), np.float32)
    action_space = gym.spaces.Discrete(100)

    def __init__(self, fine=1.0, unused=1.0):
        self.fine, self.unused = fine, unused
        self.price = 1.0
        self.bill = self.price * fine
        self.mood = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mood, self.shown = 1.0, []
        return self._show(), {}

    def step(self, action):
        missed = action not in self.shown[-HOLD:] and len(self.shown) > HOLD
        is_over = len(self.shown) == 30
        return self._show(), -self.bill * self.mood * missed, is_over, False, {"cost": float(missed)}

    def _show(self):
        self.shown.append(int(self.np_random.integers(1, 100)))
        return np.array(self.shown[-1:], np.float32)


class Ladder(Echo):
    """Each episode costs more than the last, so it has to be run in order."""

    def reset(self, *, seed=None, options=None):
        self.rung = getattr(self, "rung", 0) + 1
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(action)[0], -self.bill * self.rung, True, False, {}


class Camera(gym.Env):
    observation_space = gym.spaces.Dict(
        {
            "image": gym.spaces.Box(0, 255, (2, 2, 1), np.uint8),
            "mode": gym.spaces.Discrete(3),
            "speed": gym.spaces.Box(-np.inf, np.inf, (2,), np.float32),
        }
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.steps += 1
        seen = {"image": np.full((2, 2, 1), 250, np.uint8), "mode": 1, "speed": np.float32([self.steps] * 2)}
        return seen, 0.0, self.steps > 5, False, {}


for kind in (Echo, Ladder, Camera):
    if f"Planted{kind.__name__}-v0" not in gym.registry:
        gym.register(f"Planted{kind.__name__}-v0", kind)
