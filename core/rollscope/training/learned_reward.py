"""Trains a Stable-Baselines3 agent on a learned reward, and logs the true return beside it."""

from pathlib import Path

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rollscope.episode import Array
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import Shaping
from rollscope.rewards.wrappers import RewardShaper

LOG_NAME = "learned_reward.csv"
_HEADER = "# Rollscope learned-reward log, format 1\nstep,true_return,predicted_return,length\n"


class VecLearnedReward(VecEnvWrapper):
    """The envs' own monitors lie beneath this, so they go on recording the true return."""

    def __init__(
        self, venv: VecEnv, reward: Reward, shaping: Shaping, folder: Path, first_step: int = 0
    ) -> None:
        """A resumed run, whose `first_step` is above 0, adds to its log."""
        super().__init__(venv)
        self.shaper = RewardShaper(reward, shaping, venv.observation_space)
        self._states = self._actions = np.empty(0)
        self._returns = np.zeros(venv.num_envs)
        self._lengths = np.zeros(venv.num_envs, dtype=int)
        self._steps = first_step
        self._log = (folder / LOG_NAME).open("a" if first_step else "w", encoding="utf-8", buffering=1)
        if not first_step:
            self._log.write(_HEADER)

    def reset(self) -> Array:
        self._states = np.array(self.venv.reset())
        self._returns[:] = self._lengths[:] = 0
        return self._states.copy()

    def step_async(self, actions: Array) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, _, dones, infos = self.venv.step_wait()
        reached = np.array(observations)
        for row in np.flatnonzero(dones).tolist():
            reached[row] = infos[row]["terminal_observation"]
        shaped, predicted = self.shaper(self._states, self._actions, reached)
        self._states = np.array(observations)
        self._returns += predicted
        self._lengths += 1
        self._steps += self.num_envs
        for row, info in enumerate(infos):
            # The monitor's episode is the whole game, where `done` may be only a lost life.
            if episode := info.get("episode"):
                episode["predicted"], self._returns[row] = float(self._returns[row]), 0
                length, self._lengths[row] = self._lengths[row], 0
                self._log.write(f"{self._steps},{episode['r']:.6g},{episode['predicted']:.6g},{length}\n")
        return observations, shaped.astype(np.float32), dones, infos

    def close(self) -> None:
        self._log.close()
        super().close()
