"""Envs as PyBullet's tutorials write them: no call names a client, so every instance drives the first."""

import gymnasium as gym
import numpy as np
import pybullet


class Ball(gym.Env):
    """A falling ball, which pays its height."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        pybullet.connect(pybullet.DIRECT)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        pybullet.resetSimulation()
        pybullet.setGravity(0, 0, -9.8)
        shape = pybullet.createCollisionShape(pybullet.GEOM_SPHERE, radius=0.1)
        self.ball = pybullet.createMultiBody(1, shape, basePosition=[0, 0, self.np_random.uniform(1, 2)])
        self.steps = 0
        return self.position(), {}

    def step(self, action):
        pybullet.applyExternalForce(self.ball, -1, [0, 0, 20 * action], [0, 0, 0], pybullet.LINK_FRAME)
        pybullet.stepSimulation()
        self.steps += 1
        return self.position(), self.position()[2], False, self.steps == 100, {}

    def position(self):
        return np.array(pybullet.getBasePositionAndOrientation(self.ball)[0])


class TidyBall(Ball):
    """Closing any instance ends the simulation of all."""

    def close(self):
        pybullet.disconnect()
