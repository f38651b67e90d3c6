"""Envs that go wrong on purpose. Workers get this module through `--import`.

`ctypes` is imported only inside functions. At the top, it would make the probe run all of these in order.
"""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

BAD_SEED = 7
_PROBE_SEEDS_FROM = 1_000_000


def leak(size):
    """As native code does: nothing in Python refers to the memory."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(b"x" * size))


class Dice(gym.Env):
    """Three steps, each paying a number that depends on the seed, plus the action.

    With `in_order`, it counts its episodes, so that the probe sends it to the plain loop.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, pause=0.0, probe_pause=0.0, in_order=False, render_mode=None):
        self.action_space = gym.spaces.Discrete(2)
        self.pause, self.probe_pause, self.render_mode = pause, probe_pause, render_mode
        self.in_order, self.episodes = in_order, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        if self.in_order:
            self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        time.sleep(self.pause if self.seed < _PROBE_SEEDS_FROM else self.probe_pause)
        self.steps += 1
        return self.observe(), self.np_random.random() + action, self.steps == 3, False, {}

    def observe(self):
        return np.array([self.steps], np.float32)


class Filmed(Dice):
    """Its observations do not repeat, so ffmpeg runs beside each episode. Its rewards do."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def observe(self):
        return np.random.default_rng().random(1, np.float32)

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class Broken(Dice):
    """Goes wrong in the episode with `bad_seed`, after writing its process id to `flag`."""

    def __init__(self, fault, flag=None, bad_seed=BAD_SEED, in_order=False):
        super().__init__(in_order=in_order)
        self.bad_seed = bad_seed
        self.fault, self.flag = fault, flag and Path(flag)

    def step(self, action):
        import ctypes

        observation, reward, *rest = super().step(action)
        if self.seed == self.bad_seed:
            first_time = self.flag is not None and not self.flag.exists()
            if first_time:
                self.flag.write_text(str(os.getpid()))
            if self.fault == "segfault" or (self.fault == "segfault once" and first_time):
                ctypes.string_at(0)
            elif self.fault == "exit":
                os._exit(3)
            elif self.fault == "hang":
                ctypes.PyDLL(None).sleep(600)  # It keeps the GIL, as a stuck simulator would.
            elif self.fault == "raise":
                raise ValueError("out of fuel")
            elif self.fault == "leak":
                for _ in range(100):
                    leak(20_000_000)
                    time.sleep(0.03)
            elif self.fault == "nan reward":
                reward = np.nan
            elif self.fault == "nan observation":
                observation[0] = np.nan
        return observation, reward, *rest


class Dripping(Dice):
    """Every episode leaks a little, and none is to blame."""

    def reset(self, *, seed=None, options=None):
        if seed < _PROBE_SEEDS_FROM:
            leak(10_000_000)
            time.sleep(0.02)
        return super().reset(seed=seed)


class Stuck(Dice):
    """Hangs when it is drawn, and at a reset with no seed, as in training."""

    metadata = Filmed.metadata

    def render(self):
        time.sleep(600)

    def reset(self, *, seed=None, options=None):
        if seed is None:
            time.sleep(600)
        return super().reset(seed=seed)


for env in (Dice, Filmed, Broken, Dripping, Stuck):
    if f"{env.__name__}-v0" not in gym.registry:
        gym.register(f"{env.__name__}-v0", env)
