"""A user's module: a puck that has to reach a target, and levels for it that are sound or faulty."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

PLANE = spaces.Box(-10, 10, (2,), np.float64)
MOVES = np.array([(1.0, 0), (-1, 0), (0, 1), (0, -1)])


class Puck(gym.Env):
    """Its state is its own position and then the target's. It draws nothing."""

    observation_space = spaces.Box(-10, 10, (4,), np.float64)
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, flags=True):
        self.flags = flags

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.target = self.np_random.uniform(3, 4, 2), self.np_random.uniform(5, 7, 2)
        return self.observe(), {}

    def step(self, action):
        self.position = (self.position + 0.25 * np.clip(action, -1, 1)).clip(-10, 10)
        is_there = bool(np.linalg.norm(self.position - self.target) < 0.6)
        return self.observe(), is_there - 1.0, is_there, False, {"is_success": is_there} if self.flags else {}

    def observe(self):
        return np.concatenate([self.position, self.target])


class GoalPuck(Puck):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = spaces.Dict(dict.fromkeys(("achieved_goal", "desired_goal", "observation"), PLANE))

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.target}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.6) - 1.0

    def render(self):
        frame = np.full((100, 100, 3), 255, np.uint8)
        frame[tuple((10 * self.position).astype(int).clip(0, 99))] = 0
        return frame


def position(state):
    return state[:2]


def follows(state, subgoal):
    return (4 * (subgoal - state[:2])).clip(-1, 1)


def drifts(state, subgoal):
    """Its second motor is wired backwards."""
    return follows(state, subgoal) * (1, -1)


def leads(state):
    return (state[2:] - state[:2]).clip(-1, 1)


def misleads(state):
    return -leads(state)


def picks(state):
    return int(np.argmax(MOVES @ (state[2:] - state[:2])))


def moves(state, skill):
    return MOVES[skill]


for kind in (Puck, GoalPuck):
    if f"{kind.__name__}-v0" not in gym.registry:
        gym.register(f"{kind.__name__}-v0", entry_point=kind, max_episode_steps=40)
