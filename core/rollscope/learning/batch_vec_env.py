"""An array-batched env as a Stable-Baselines3 vector env."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from rollscope.envs.batch import EnvBatch
from rollscope.episode import Array


class BatchVecEnv(VecEnv):
    """Every `reset` replays the same start states, so evaluations during one run are comparable."""

    render_mode = None

    def __init__(self, batch: EnvBatch, time_limit: int, seed: int) -> None:
        self.batch = batch
        self._time_limit = time_limit
        self._seed = seed
        self._ages = np.zeros(batch.count, dtype=int)
        self._every_row = np.ones(batch.count, dtype=bool)
        super().__init__(batch.count, batch.observation_space, batch.action_space)

    def reset(self) -> Array:
        self._ages[:] = 0
        for row in range(self.num_envs):
            self.batch.reset(row, np.random.default_rng([self._seed, row]))
        return self.batch.observe()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, terminated, success = self.batch.step(self._actions, self._every_row)
        self._ages += 1
        done = terminated | (self._ages >= self._time_limit)
        observations = self.batch.observe()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(done).tolist():
            infos[row] = {
                "terminal_observation": observations[row],
                "TimeLimit.truncated": not terminated[row],
                "is_success": bool(success[row]),
            }
            self._ages[row] = 0
            self.batch.restart(row)
        return self.batch.observe() if done.any() else observations, rewards.astype(np.float32), done, infos

    def close(self) -> None:
        """A batch holds only memory."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError("The rows of a batch have no attributes of their own.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise AttributeError("The rows of a batch have no methods of their own.")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
