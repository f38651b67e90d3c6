"""The `Trainer` of Stable-Baselines3 agents, on the env's reward or on a learned one."""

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
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rollscope.engine.probe import make_training_env
from rollscope.envs.atari import is_atari, sb3_atari_wrappers
from rollscope.envs.resolve import current_env
from rollscope.episode import Array
from rollscope.errors import UsageError, describe_error
from rollscope.formats.reward_files import trained_runs
from rollscope.learning.protocol import Run, RunPlan
from rollscope.learning.saved_state import Fields, SavedRun
from rollscope.learning.sb3_runs import RunFolder, SaveCheckpoints, learn, restore_model, running_moments
from rollscope.progress import Progress, no_progress
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import Shaping
from rollscope.rewards.wrappers import RewardShaper
from rollscope.specs import EnvSpec
from rollscope.training.agent_options import ALGORITHMS, AgentConfig

# Far from any training seed, and from the seeds that rollouts start at by default.
_EVALUATION_SEED = 1_000_000
# For an env with no time limit, where an evaluation might never end.
_LONGEST_EPISODE = 108_000
_REPORTS = 50
_EVALUATION_LOG = [f"evaluations_{name}" for name in ("timesteps", "results", "length", "successes")]
LOG_NAME = "learned_reward.csv"
_HEADER = "# Rollscope learned-reward log, format 1\nstep,true_return,predicted_return,length\n"


def plan(config: AgentConfig, run: Run, /) -> RunPlan:
    spec, _ = current_env(config.env, {})
    inputs = {}
    with closing(_make_envs(spec, min(2, _env_count(config, run)))) as env, warnings.catch_warnings():
        # They are about sizes, which are not the real ones here.
        warnings.simplefilter("ignore")
        _new_model(config, run, env, "cpu")
        if config.reward_spec:
            reward = open_reward(config.reward_spec)
            RewardShaper(reward, config.shaping, env.observation_space)
            inputs = {name: str(reward.content) for name in ("reward", "chain") if getattr(config, name)}
    return RunPlan(folder=run.zoo_folder(config.env), inputs=inputs)


def train(config: AgentConfig, run: Run, out: Path, progress: Progress = no_progress, /) -> None:
    spec, _ = current_env(config.env, {})
    reward = open_reward(config.reward_spec) if config.reward_spec else None
    folder, saved, count = RunFolder(out, config.env), SavedRun(out), _env_count(config, run)
    logs = [out / f"{row}.monitor.csv" for row in range(count)]
    with ExitStack() as stack:
        evaluation_env = _make_envs(spec, config.evaluation_episodes, seed=_EVALUATION_SEED)
        stack.enter_context(closing(evaluation_env))
        monitors = {"monitor_dir": str(out), "monitor_kwargs": {"override_existing": not saved.step}}
        env = stack.enter_context(closing(_make_envs(spec, count, **monitors)))
        if reward is not None:
            env = learned = VecLearnedReward(env, reward, config.shaping, out, first_step=saved.step)
            stack.enter_context(closing(learned))
            saved.keep(reward=running_moments(learned.shaper.moments))
            logs.append(out / LOG_NAME)
            # Statistics are copied between the two envs layer by layer, so each needs as many layers.
            evaluation_env = VecCheckNan(evaluation_env, check_inf=False)
        if config.normalize:
            env = VecNormalize(env, gamma=config.model_arguments.get("gamma", 0.99))
            evaluation_env = VecNormalize(evaluation_env, training=False, norm_reward=False)
        model = _new_model(config, run, env, config.device)
        # Env i would get seed + i, so neighbouring training seeds would share most of their start states.
        env.seed(run.seed * count)
        folder.write_configs(_arguments(config, run, reward), _hyperparameters(config, run, spec, env))
        interval = max(1, config.steps // config.checkpoints)
        evaluation = (MaskableEvalCallback if run.method == "ppo_mask" else EvalCallback)(
            model._wrap_env(evaluation_env),  # noqa: SLF001
            n_eval_episodes=config.evaluation_episodes,
            eval_freq=max(1, interval // count),
            log_path=str(out),
            deterministic=not is_atari(spec.id),
            verbose=0,
        )
        saved.keep(evaluation=Fields(evaluation, "n_calls", *_EVALUATION_LOG))
        restore_model(model, saved, logs)
        saving = SaveCheckpoints(folder, interval, config.steps, first_step=saved.step)
        stack.enter_context(warnings.catch_warnings())
        # On a learned reward they differ on purpose: evaluations are paid the true one.
        warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
        report = _Report(progress, config.steps, evaluation, saved.step)
        learn(model, config.steps, [saving, evaluation, report], saved, config.checkpoints)
        folder.save_final(model)


class _Report(BaseCallback):
    def __init__(self, progress: Progress, total: int, evaluation: EvalCallback, first_step: int) -> None:
        super().__init__()
        self._progress, self._total, self._evaluation = progress, total, evaluation
        self._episodes: list[dict[str, float]] = []
        self._reported = first_step

    def _on_step(self) -> bool:
        self._episodes += [info["episode"] for info in self.locals.get("infos", ()) if "episode" in info]
        metrics = {}
        if self._episodes and self.num_timesteps - self._reported >= self._total / _REPORTS:
            for key, name in (("r", "training_return"), ("predicted", "predicted_return")):
                if key in self._episodes[0]:
                    metrics[name] = float(np.mean([episode[key] for episode in self._episodes]))
            self._episodes, self._reported = [], self.num_timesteps
            logged = self.logger.name_to_value
            names = ("value_loss", "critic_loss", "loss")
            metrics |= {name: float(logged[f"train/{name}"]) for name in names if f"train/{name}" in logged}
        if self._evaluation.n_calls % self._evaluation.eval_freq == 0:
            metrics["evaluation_return"] = float(self._evaluation.last_mean_reward)
        self._progress(min(self.num_timesteps, self._total), self._total, **metrics)
        return True


def _env_count(config: AgentConfig, run: Run) -> int:
    return config.n_envs or ALGORITHMS[run.method].n_envs


def _make_envs(spec: EnvSpec, count: int, **options: Any) -> VecEnv:
    def make() -> gym.Env[Any, Any]:
        env = make_training_env(spec)
        has_limit = env.spec and env.spec.max_episode_steps
        return env if has_limit else gym.wrappers.TimeLimit(env, _LONGEST_EPISODE)

    if not is_atari(spec.id):
        return make_vec_env(make, count, **options)
    skipping = dict(sb3_atari_wrappers(spec)[0].kwargs)
    frames = make_vec_env(make, count, wrapper_class=AtariWrapper, wrapper_kwargs=skipping, **options)
    return VecFrameStack(frames, 4)


def _policy_name(config: AgentConfig, run: Run, space: gym.Space[Any]) -> str:
    body = "MultiInput" if isinstance(space, gym.spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    usual = f"{body}LstmPolicy" if run.method == "ppo_lstm" else f"{body}Policy"
    return str(config.hyperparameters.get("policy", usual))


def _arguments(config: AgentConfig, run: Run, reward: Reward | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {"algo": run.method, "env": config.env, "seed": run.seed}
    if reward is not None:
        about = {"format": 1, "name": reward.label, "content": reward.content, "key": reward.key}
        arguments[trained_runs.ARGUMENT] = about | asdict(config.shaping)
    return arguments


def _hyperparameters(config: AgentConfig, run: Run, spec: EnvSpec, env: VecEnv) -> dict[str, Any]:
    content = {
        "policy": _policy_name(config, run, env.observation_space),
        "n_timesteps": config.steps,
        "n_envs": env.num_envs,
        "normalize": config.normalize,
    }
    if is_atari(spec.id):
        wrapper = "stable_baselines3.common.atari_wrappers.AtariWrapper"
        skipping = sb3_atari_wrappers(spec)[0].kwargs
        content |= {"env_wrapper": [{wrapper: dict(skipping)} if skipping else wrapper], "frame_stack": 4}
    return {**content, **config.model_arguments}


def _new_model(config: AgentConfig, run: Run, env: VecEnv, device: str) -> BaseAlgorithm:
    name = ALGORITHMS[run.method].class_name
    algorithm: type[BaseAlgorithm] = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    # A copy, because Stable-Baselines3 edits `policy_kwargs` in place.
    options = {key: copy.deepcopy(value) for key, value in config.model_arguments.items() if key != "policy"}
    if run.method == "ppo_mask" and not env.has_attr("action_masks"):
        raise UsageError(
            f"{name} needs an env with an action_masks() method, and {config.env} has none. Use ppo."
        )
    try:
        policy = _policy_name(config, run, env.observation_space)
        return algorithm(policy, env, **options, device=device, seed=run.seed)
    except (AssertionError, AttributeError, TypeError, ValueError, NotImplementedError, MemoryError) as error:
        raise UsageError(
            f"{name} cannot be set up on {config.env} ({describe_error(error)}). "
            "Check the hyperparameters, and that the algorithm suits the env's actions."
        ) from error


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
        shaped, predicted = self.shaper(self._states, self._actions, reached, dones)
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
