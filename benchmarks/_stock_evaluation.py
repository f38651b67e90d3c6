"""Stable-Baselines3's `evaluate_policy` as its users set it up, and its policy on EnvPool."""

import time
from contextlib import closing, suppress
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rollscope.envs.atari import is_atari
from rollscope.envs.factory import make_base_env
from rollscope.formats.checkpoints.statistics import read_statistics
from rollscope.policies.normalised import Moments
from rollscope.specs import RolloutSpec

gym.register_envs(ale_py)


class _TimeIsUpError(Exception):
    pass


class _Stopwatch(VecEnvWrapper):
    """Counts every step, with no first reset and no unfinished episode held against the baseline."""

    def __init__(self, envs: VecEnv, seconds: float) -> None:
        super().__init__(envs)
        self.rate = 0.0
        self._seconds = seconds

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._steps, self._start = 0, time.perf_counter()
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        outcome = self.venv.step_wait()
        self._steps += self.num_envs
        if (elapsed := time.perf_counter() - self._start) > self._seconds:
            self.rate = self._steps / elapsed
            raise _TimeIsUpError
        return outcome


def stock_rate(spec: RolloutSpec, count: int, seconds: float, *, processes: bool = False) -> float:
    """Env steps a second, for the spec's PPO agent on `count` envs."""
    with closing(_Stopwatch(_stock_envs(spec, count, processes), seconds)) as envs:
        model = _load(spec, envs)
        with suppress(_TimeIsUpError):
            evaluate_policy(model, envs, 10**6 * count, deterministic=spec.mode == "greedy")
        return envs.rate


def envpool_rate(spec: RolloutSpec, count: int, seconds: float, threads: int) -> float:
    """The same on EnvPool's envs, with one batched call of the policy a step, and nothing recorded."""
    import envpool

    with closing(_stock_envs(spec, 1, processes=False)) as stock:
        policy = _load(spec, stock).policy
    scaled = stock.normalize_obs if isinstance(stock, VecNormalize) else np.asarray
    name = spec.env.id.replace("NoFrameskip-v4", "-v5")
    envs = envpool.make_gymnasium(name, num_envs=count, num_threads=threads)
    observations, steps, start = envs.reset()[0], 0, time.perf_counter()
    torch.set_num_threads(threads if is_atari(spec.env.id) else 1)
    while (elapsed := time.perf_counter() - start) < seconds:
        actions, _ = policy.predict(scaled(observations), deterministic=spec.mode == "greedy")
        observations, steps = envs.step(actions)[0], steps + count
    torch.set_num_threads(1)
    return steps / elapsed


def _load(spec: RolloutSpec, envs: VecEnv) -> PPO:
    # These are pickles from old versions, and acting needs none of them.
    replaced = {
        "observation_space": envs.observation_space,
        "action_space": envs.action_space,
        **dict.fromkeys(("learning_rate", "lr_schedule", "clip_range"), 0.0),
        **dict.fromkeys(("_last_obs", "_last_original_obs", "_last_episode_starts", "ep_info_buffer")),
    }
    return PPO.load(spec.policy.files["weights"].path, device="cpu", custom_objects=replaced)


def _stock_envs(spec: RolloutSpec, count: int, processes: bool) -> VecEnv:
    make_base_env(spec.env).close()  # This also keeps MuJoCo's warnings out of the output.
    make = make_atari_env if is_atari(spec.env.id) else make_vec_env
    envs = make(
        spec.env.id,
        count,
        seed=0,
        vec_env_cls=SubprocVecEnv if processes else DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if processes else None,
    )
    if is_atari(spec.env.id):
        return VecTransposeImage(VecFrameStack(envs, 4))
    if "statistics" not in spec.policy.files:
        return envs
    moments = read_statistics(Path(spec.policy.files["statistics"].path)).observations
    assert isinstance(moments, Moments)
    normalised = VecNormalize(envs, training=False, norm_reward=False)
    running = normalised.obs_rms
    assert isinstance(running, RunningMeanStd)
    running.mean, running.var = moments.mean, np.square(moments.deviation)
    return normalised
