"""Trains one Stable-Baselines3 agent into a run folder."""

import copy
import warnings
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from rollscope.envs.atari import is_atari, sb3_atari_wrappers
from rollscope.envs.factory import make_base_env, wrap_env
from rollscope.envs.resolve import current_env
from rollscope.errors import UsageError, describe_error
from rollscope.formats.reward_files import trained_runs
from rollscope.progress import Progress, no_progress
from rollscope.rewards.loading import open_reward
from rollscope.rewards.model import Reward
from rollscope.specs import EnvSpec
from rollscope.training.agent_config import ALGORITHMS, AgentConfig
from rollscope.training.learned_reward import VecLearnedReward
from rollscope.training.run_folder import RunFolder, SaveCheckpoints

__all__ = ["AgentConfig", "train_agent"]

# Far from any training seed, and from the seeds that rollouts start at by default.
_EVALUATION_SEED = 1_000_000
# For an env with no time limit, where an evaluation might never end.
_LONGEST_EPISODE = 108_000
_REPORTS = 50


def train_agent(config: AgentConfig, out: Path, progress: Progress = no_progress) -> Path:
    """A finished run of the same config is left as it is, and an unfinished one starts again."""
    spec, _ = current_env(config.env, {})
    reward = open_reward(config.reward) if config.reward else None
    folder = RunFolder(out, config.env)
    with ExitStack() as stack:
        evaluation_env = stack.enter_context(
            closing(_make_envs(spec, config.evaluation_episodes, seed=_EVALUATION_SEED))
        )
        policy = _policy_name(config, evaluation_env.observation_space)
        if folder.claim(_arguments(config, reward), _hyperparameters(config, spec, policy)):
            return out
        env = stack.enter_context(closing(_make_envs(spec, config.env_count, monitor_dir=str(out))))
        try:
            if reward is not None:
                env = stack.enter_context(closing(VecLearnedReward(env, reward, config.shaping, out)))
            if config.normalize:
                env = VecNormalize(env, gamma=config.hyperparameters.get("gamma", 0.99))
                evaluation_env = VecNormalize(evaluation_env, training=False, norm_reward=False)
            model = _new_model(config, policy, env)
        except Exception:
            stack.close()
            folder.clear()
            raise
        # Env i would get seed + i, so neighbouring training seeds would share most of their start states.
        env.seed(config.seed * config.env_count)
        interval = max(1, config.steps // config.checkpoints)
        evaluation = (MaskableEvalCallback if config.algorithm == "ppo_mask" else EvalCallback)(
            model._wrap_env(evaluation_env),
            n_eval_episodes=config.evaluation_episodes,
            eval_freq=max(1, interval // config.env_count),
            log_path=str(out),
            deterministic=not is_atari(spec.id),
            verbose=0,
        )
        saving = SaveCheckpoints(folder, interval, config.steps)
        stack.enter_context(warnings.catch_warnings())
        # On a learned reward they differ on purpose: evaluations are paid the true one.
        warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
        model.learn(config.steps, callback=[saving, evaluation, _Report(progress, config.steps)])
        folder.save_final(model)
    return out


class _Report(BaseCallback):
    def __init__(self, progress: Progress, total: int) -> None:
        super().__init__()
        self._progress = progress
        self._total = total
        self._episodes: list[dict[str, float]] = []
        self._reported = 0

    def _on_step(self) -> bool:
        self._episodes += [info["episode"] for info in self.locals.get("infos", ()) if "episode" in info]
        metrics = {}
        if self._episodes and self.num_timesteps - self._reported >= self._total / _REPORTS:
            for key, name in (("r", "true_return"), ("predicted", "predicted_return")):
                if key in self._episodes[0]:
                    metrics[name] = float(np.mean([episode[key] for episode in self._episodes]))
            self._episodes, self._reported = [], self.num_timesteps
        self._progress(min(self.num_timesteps, self._total), self._total, **metrics)
        return True


def _make_envs(spec: EnvSpec, count: int, **options: Any) -> VecEnv:
    def make() -> gym.Env[Any, Any]:
        env = wrap_env(make_base_env(spec), spec)
        return (
            env if env.spec and env.spec.max_episode_steps else gym.wrappers.TimeLimit(env, _LONGEST_EPISODE)
        )

    if not is_atari(spec.id):
        return make_vec_env(make, count, **options)
    skipping = dict(sb3_atari_wrappers(spec)[0].kwargs)
    return VecFrameStack(
        make_vec_env(make, count, wrapper_class=AtariWrapper, wrapper_kwargs=skipping, **options), 4
    )


def _policy_name(config: AgentConfig, space: gym.Space[Any]) -> str:
    body = "MultiInput" if isinstance(space, gym.spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    return str(
        config.hyperparameters.get("policy", f"{body}{'Lstm' * (config.algorithm == 'ppo_lstm')}Policy")
    )


def _arguments(config: AgentConfig, reward: Reward | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {"algo": config.algorithm, "env": config.env, "seed": config.seed}
    if reward is not None:
        about = {"format": 1, "name": reward.label, "content": reward.content, "key": reward.key}
        arguments[trained_runs.ARGUMENT] = about | asdict(config.shaping)
    return arguments


def _hyperparameters(config: AgentConfig, spec: EnvSpec, policy: str) -> dict[str, Any]:
    content = {
        "policy": policy,
        "n_timesteps": config.steps,
        "n_envs": config.env_count,
        "normalize": config.normalize,
    }
    if is_atari(spec.id):
        wrapper, skipping = (
            "stable_baselines3.common.atari_wrappers.AtariWrapper",
            sb3_atari_wrappers(spec)[0].kwargs,
        )
        content |= {"env_wrapper": [{wrapper: dict(skipping)} if skipping else wrapper], "frame_stack": 4}
    return {**content, **config.hyperparameters}


def _new_model(config: AgentConfig, policy: str, env: VecEnv) -> BaseAlgorithm:
    name = ALGORITHMS[config.algorithm].class_name
    algorithm: type[BaseAlgorithm] = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    # A copy, because Stable-Baselines3 edits `policy_kwargs` in place.
    options = {key: copy.deepcopy(value) for key, value in config.hyperparameters.items() if key != "policy"}
    if config.algorithm == "ppo_mask" and not env.has_attr("action_masks"):
        raise UsageError(
            f"{name} needs an env with an action_masks() method, and {config.env} has none. Use ppo."
        )
    try:
        return algorithm(policy, env, **{"device": "cpu", **options, "seed": config.seed})
    except (AssertionError, TypeError, ValueError, NotImplementedError) as error:
        raise UsageError(
            f"{name} cannot be set up on {config.env} ({describe_error(error)}). "
            "Check the hyperparameters, and that the algorithm suits the env's actions."
        ) from error
