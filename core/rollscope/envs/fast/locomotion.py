"""Gymnasium's planar MuJoCo runners, stepped by MuJoCo's own batch, with the rewards as arrays."""

from typing import Any

import numpy as np

from rollscope.envs.batch import Outcome
from rollscope.episode import Array


class RunnerBatch:
    """HalfCheetah and Swimmer: paid for speed along x, less the cost of their actions."""

    has_success = False

    def __init__(self, env: Any, count: int) -> None:
        """`env` is the bare Gymnasium env. It supplies the model, the constants and the start states."""
        import mujoco
        from mujoco.batch import Batch

        self.count = count
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env = env
        self._mujoco = mujoco
        self._simulations = Batch(env.model, count, nthread=1)
        self._positions, self._speeds, self._controls = map(self._simulations.bind, ("qpos", "qvel", "ctrl"))
        self._unseen_positions = env.model.nq + env.model.nv - env.observation_space.shape[0]
        self._never = np.zeros(count, dtype=bool)

    def reset(self, row: int, rng: np.random.Generator) -> None:
        env, mujoco = self._env, self._mujoco
        env.np_random = rng
        env.reset()
        everything = mujoco.mjtState.mjSTATE_INTEGRATION
        mujoco.mj_getState(env.model, env.data, self._simulations.state[row], everything)

    def observe(self) -> Array:
        """In float64, as Gymnasium's are: a policy normalises them before it rounds them."""
        return np.concatenate([self._positions[:, self._unseen_positions :], self._seen_speeds()], axis=1)

    def get_poses(self) -> Array:
        poses: Array = self._positions
        return poses

    def step(self, actions: Array, active: Array) -> Outcome:
        env, before = self._env, self._positions[:, 0].copy()
        self._controls[:] = actions
        self._simulations.step(None if active.all() else np.flatnonzero(active), env.frame_skip)
        progress = env._forward_reward_weight * ((self._positions[:, 0] - before) / env.dt)
        bonus, terminated = self._survival()
        costs = env._ctrl_cost_weight * np.square(actions).sum(axis=1)
        return Outcome(progress + bonus - costs, terminated, self._never)

    def _seen_speeds(self) -> Array:
        speeds: Array = self._speeds
        return speeds

    def _survival(self) -> tuple[Array | float, Array]:
        """The reward for staying up, and `terminated`."""
        return 0.0, self._never


class WalkerBatch(RunnerBatch):
    """Hopper and Walker2d, which also have to stay upright."""

    def _seen_speeds(self) -> Array:
        speeds: Array = self._speeds.clip(-10, 10)
        return speeds

    def _survival(self) -> tuple[Array | float, Array]:
        env, positions = self._env, self._positions
        healthy = _between(positions[:, 1], env._healthy_z_range)
        healthy &= _between(positions[:, 2], env._healthy_angle_range)
        if (limits := getattr(env, "_healthy_state_range", None)) is not None:
            healthy &= _between(np.concatenate([positions[:, 2:], self._speeds], axis=1), limits).all(axis=1)
        # Version 4 also pays for the step on which the body falls.
        paid = True if type(env).__module__.endswith("_v4") else healthy
        return paid * env._healthy_reward, ~healthy


def _between(values: Array, limits: tuple[float, float]) -> Array:
    inside: Array = (limits[0] < values) & (values < limits[1])
    return inside
