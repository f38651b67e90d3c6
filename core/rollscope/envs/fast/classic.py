"""Gymnasium's classic-control envs, as arrays.

A film replays the actions in Gymnasium's own env, and these systems amplify rounding. So each formula
keeps Gymnasium's order of operations and its precision, and the states agree to the last bit.
"""

from typing import Any

import numpy as np

from rollscope.envs.batch import Outcome
from rollscope.episode import Array


class _ClassicBatch:
    has_success = False
    state_size: int

    def __init__(self, env: Any, count: int) -> None:
        """`env` is the bare Gymnasium env. It supplies the constants and the start states."""
        self.count = count
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env = env
        self._state = np.zeros((self.state_size, count))
        self._observations = np.zeros((count, *env.observation_space.shape), np.float32)
        self._never = np.zeros(count, dtype=bool)

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._env.np_random = rng
        self._observations[row] = self._env.reset()[0]
        self._state[:, row] = self._env.state

    def observe(self) -> Array:
        return self._observations.copy()

    def step(self, actions: Array, active: Array) -> Outcome:
        state, seen, rewards, terminated = self._advance(actions)
        np.copyto(self._state, np.array(state), where=active)
        np.copyto(self._observations.T, np.array(seen, np.float32), where=active)
        return Outcome(rewards, terminated, self._never)

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        """The next state's parts, the observation's parts, the rewards and `terminated`, [B] each."""
        raise NotImplementedError


class CartPoleBatch(_ClassicBatch):
    state_size = 4

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        position, speed, angle, spin = self._state
        cosine, sine = np.cos(angle), np.sin(angle)
        force = np.where(actions == 1, env.force_mag, -env.force_mag)
        push = (force + env.polemass_length * np.square(spin) * sine) / env.total_mass
        inertia = env.length * (4.0 / 3.0 - env.masspole * np.square(cosine) / env.total_mass)
        spin_change = (env.gravity * sine - cosine * push) / inertia
        speed_change = push - env.polemass_length * spin_change * cosine / env.total_mass
        state = [
            position + env.tau * speed,
            speed + env.tau * speed_change,
            angle + env.tau * spin,
            spin + env.tau * spin_change,
        ]
        fell = (np.abs(state[0]) > env.x_threshold) | (np.abs(state[2]) > env.theta_threshold_radians)
        return state, state, np.ones(self.count), fell


class PendulumBatch(_ClassicBatch):
    state_size = 2

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        angle, spin = self._state
        torque = _within(actions[:, 0], env.max_torque)
        costs = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin_change = 3 * env.g / (2 * env.l) * np.sin(angle) + 3.0 / (env.m * env.l**2) * torque
        spin = _within(spin + spin_change * env.dt, env.max_speed)
        angle = angle + spin * env.dt
        return [angle, spin], [np.cos(angle), np.sin(angle), spin], -costs, self._never


class MountainCarBatch(_ClassicBatch):
    state_size = 2

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        position, speed = self._state
        speed = speed + ((actions - 1) * env.force + np.cos(3 * position) * -env.gravity)
        speed = _within(speed, env.max_speed)
        position = (position + speed).clip(env.min_position, env.max_position)
        speed[(position == env.min_position) & (speed < 0)] = 0
        arrived = (position >= env.goal_position) & (speed >= env.goal_velocity)
        return [position, speed], [position, speed], np.full(self.count, -1.0), arrived


class AcrobotBatch(_ClassicBatch):
    state_size = 4

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env, start = self._env, self._state
        torque = np.array(env.AVAIL_TORQUE)[actions]
        k1 = self._rates(start, torque)
        k2 = self._rates(start + env.dt / 2.0 * k1, torque)
        k3 = self._rates(start + env.dt / 2.0 * k2, torque)
        k4 = self._rates(start + env.dt * k3, torque)
        end = start + env.dt / 6.0 * (k1 + 2 * k2 + 2 * k3 + k4)
        angles = end[:2]
        while (outside := np.abs(angles) > np.pi).any():
            angles = angles - outside * np.sign(angles) * (2 * np.pi)
        spins = [_within(end[2], env.MAX_VEL_1), _within(end[3], env.MAX_VEL_2)]
        cosines, sines = np.cos(angles), np.sin(angles)
        is_up = -cosines[0] - np.cos(angles[1] + angles[0]) > 1.0
        return [*angles, *spins], [cosines[0], sines[0], cosines[1], sines[1], *spins], is_up - 1.0, is_up

    def _rates(self, state: Array, torque: Array) -> Array:
        """The equations of Sutton and Barto's book, in their symbols."""
        env, g = self._env, 9.8
        m1, m2, l1, moment = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1, env.LINK_MOI
        lc1, lc2 = env.LINK_COM_POS_1, env.LINK_COM_POS_2
        theta1, theta2, spin1, spin2 = state
        cosine, sine = np.cos(theta2), np.sin(theta2)
        # A scalar's `**` calls `pow`, which now and then rounds differently from an array's square.
        d1 = m1 * lc1**2 + m2 * (l1**2 + lc2**2 + 2 * l1 * lc2 * cosine) + moment + moment
        d2 = m2 * (lc2**2 + l1 * lc2 * cosine) + moment
        phi2 = m2 * lc2 * g * np.cos(theta1 + theta2 - np.pi / 2.0)
        phi1 = (
            -m2 * l1 * lc2 * np.float_power(spin2, 2) * sine
            - 2 * m2 * l1 * lc2 * spin2 * spin1 * sine
            + (m1 * lc1 + m2 * l1) * g * np.cos(theta1 - np.pi / 2)
            + phi2
        )
        change2 = (torque + d2 / d1 * phi1 - m2 * l1 * lc2 * np.float_power(spin1, 2) * sine - phi2) / (
            m2 * lc2**2 + moment - np.float_power(d2, 2) / d1
        )
        return np.array([spin1, spin2, -(d2 * change2 + phi1) / d1, change2])


def _within(values: Array, limit: float) -> Array:
    limited: Array = np.minimum(np.maximum(values, -limit), limit)
    return limited
