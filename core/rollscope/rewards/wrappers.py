"""Envs that pay a learned reward. `info` keeps `true_reward`, and `predicted_reward` before shaping."""

from typing import Any, Protocol, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.wrappers import utils

from rollscope.episode import Array
from rollscope.learning.episode_sets import Transitions, channels_last
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import Shaping

_RunningMoments: Any = utils.RunningMeanStd


class HoldsReward(Protocol):
    """What `load_reward` and `fit_reward` give."""

    @property
    def model(self) -> Reward: ...


class RewardShaper:
    """Turns a reward's output into what an agent is paid. Each member of an ensemble is normalised
    and clipped by itself before they are averaged, so that none outweighs the rest."""

    def __init__(
        self, reward: Reward | HoldsReward, shaping: Shaping, observation_space: gym.Space[Any]
    ) -> None:
        self._reward = reward = reward if isinstance(reward, Reward) else reward.model
        self._shaping = shaping
        members = reward.sample_heads if reward.uncertainty == "ensemble" else None
        self._heads = reward.head[None] if members is None else members
        self.moments = _RunningMoments(shape=(len(self._heads),))
        if reward.inputs is not None:
            shape = _as_read(np.zeros((1, *(observation_space.shape or ())), np.uint8)).shape[1:]
            reward.inputs.check(shape, reward.name, "the env")

    def __call__(
        self, states: Array, actions: Array, next_states: Array, dones: Array | None = None
    ) -> tuple[Array, Array]:
        """The shaped and the predicted reward of each of B transitions."""
        steps = Transitions(_as_read(states), actions, _as_read(next_states), dones)
        predicted = self._reward.under_heads(self._reward.features(steps), self._heads)
        shaped, shaping = predicted, self._shaping
        if shaping.normalise != "none":
            self.moments.update(predicted)
            centre = self.moments.mean if shaping.normalise == "standardise" else 0
            shaped = (predicted - centre) / np.sqrt(self.moments.var + 1e-8)
        if shaping.clip is not None:
            shaped = np.clip(shaped, -shaping.clip, shaping.clip)
        # A discrete action is a name, and has no size to charge for.
        effort = np.square(actions.reshape(len(actions), -1)).sum(axis=1) if actions.dtype.kind == "f" else 0
        return shaped.mean(axis=1) - shaping.control_cost * effort, predicted.mean(axis=1)


def _as_read(batch: Array) -> Array:
    """Observations as a rollout would store them: frames with channels last, anything else flat."""
    return channels_last(batch) if batch.ndim > 3 else batch.reshape(len(batch), -1)


class LearnedReward(gym.Wrapper[Any, Any, Any, Any]):
    """Put it around the bare env for vectors, and around the frame stack for Atari."""

    def __init__(
        self, env: gym.Env[Any, Any], reward: Reward | HoldsReward, shaping: Shaping | None = None
    ) -> None:
        super().__init__(env)
        self._shaper = RewardShaper(reward, shaping or Shaping(), env.observation_space)
        self._state = np.empty(0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._state = np.array([observation])
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, true, terminated, truncated, info = self.env.step(action)
        state, self._state = self._state, np.array([observation])
        shaped, predicted = self._shaper(
            state, np.array([action]), self._state, np.array([terminated or truncated])
        )
        info = {**info, "true_reward": float(true), "predicted_reward": float(predicted[0])}
        return observation, float(shaped[0]), terminated, truncated, info


class VectorLearnedReward(VectorWrapper):
    """Scores all envs in one batch. In no autoreset mode does a transition span two episodes."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], reward: Reward | HoldsReward, shaping: Shaping | None = None
    ) -> None:
        super().__init__(env)
        self._shaper = RewardShaper(reward, shaping or Shaping(), env.single_observation_space)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._states = np.empty(0)
        self._resetting = np.zeros(env.num_envs, dtype=bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._resetting[(options or {}).get("reset_mask", slice(None))] = False
        observations, info = self.env.reset(seed=seed, options=options)
        self._states = np.array(observations)
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, true, terminated, truncated, info = self.env.step(actions)
        ended, reached = np.logical_or(terminated, truncated), np.array(observations)
        if self._mode is AutoresetMode.SAME_STEP:
            for row in np.flatnonzero(ended):
                reached[row] = info["final_obs"][row]
        shaped, predicted, real = np.zeros(self.num_envs), np.zeros(self.num_envs), ~self._resetting
        if real.any():
            taken = np.asarray(actions)[real]
            shaped[real], predicted[real] = self._shaper(
                self._states[real], taken, reached[real], ended[real]
            )
        self._states = np.array(observations)
        self._resetting = ended & (self._mode is AutoresetMode.NEXT_STEP)
        added = {"true_reward": true, "predicted_reward": predicted}
        masks = {f"_{name}": real for name in added}
        return observations, shaped, terminated, truncated, {**info, **added, **masks}
