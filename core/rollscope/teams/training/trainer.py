"""The one loop that trains DDPG, MADDPG, SharedMADDPG, TeamMADDPG and CoachMADDPG. It is a `Trainer`.

A round plays one episode in each world, then makes the updates that those steps have earned. Its random
numbers depend only on the run's seed and the episodes before it, so a resumed run repeats an unbroken one.
"""

import math
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import torch
from gymnasium import spaces

from rollscope.engine.running import run_episodes
from rollscope.envs.spaces import describe_space
from rollscope.envs.teams.catalog import joint_spaces, task_name, team_env
from rollscope.envs.teams.protocol import AGENT_REWARDS, JointSpaces, TeamBatch
from rollscope.episode import Array
from rollscope.errors import CancelledError, MismatchError, UsageError, describe_error
from rollscope.formats.teams import layout
from rollscope.learning.protocol import DivergedError, Run, RunPlan
from rollscope.learning.saved_state import load_state, save_state
from rollscope.policies.team import TeamPolicy
from rollscope.progress import Progress, no_progress
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec
from rollscope.teams.options import ALGORITHMS, Algorithm, TeamConfig, TeamRegConfig
from rollscope.teams.training.experience import (
    LONGEST_EPISODE,
    ReplayBuffer,
    make_training_worlds,
    play_round,
    transition_bytes,
)
from rollscope.teams.training.losses import LOSS_NAMES, update
from rollscope.teams.training.networks import Team
from rollscope.teams.training.run_folder import EVALUATIONS, Recorder, RunFolder, save_graphs

# Tags that keep a run's streams apart from each other, and from those of the evaluation episodes.
_WEIGHTS_STREAM, _ROUND_STREAM = 11, 12
_SECONDS_BETWEEN_GRAPHS = 120


def plan(config: TeamConfig, run: Run, /) -> RunPlan:
    env, algorithm = team_env(config.env, config.options), ALGORITHMS[run.method]
    _check_trainable(algorithm, config, task_name(env), joint_spaces(env))
    storage = f"{algorithm.name}_{task_name(env)}".replace("/", "-").replace(":", "-")
    return RunPlan(folder=Path(storage, f"experiment{run.variant.number}", f"seed{run.seed}"))


def train(config: TeamConfig, run: Run, folder: Path, progress: Progress = no_progress, /) -> None:
    env = team_env(config.env, config.options)
    files = RunFolder(folder, config, run, env)
    files.write_configs(ALGORITHMS[run.method].name)
    files.flag("OPENED")
    try:
        with closing(make_training_worlds(env, config.n_worlds, folder / "dumps")) as worlds:
            _Training(config, run, env, worlds, files).run(progress)
    except CancelledError:
        raise
    except Exception as error:
        files.log(describe_error(error))
        files.flag("CRASH", describe_error(error))
        raise
    files.flag("COMPLETED")


class _Training:
    def __init__(
        self, config: TeamConfig, run: Run, env: EnvSpec, worlds: TeamBatch, files: RunFolder
    ) -> None:
        self.config, self.seed, self.env, self.worlds, self.files = config, run.seed, env, worlds, files
        self.longest = worlds.episode_length or LONGEST_EPISODE
        joint = JointSpaces(worlds.observation_spaces, worlds.action_spaces)
        _seed_torch(np.random.default_rng([run.seed, _WEIGHTS_STREAM]))
        self.team = Team(ALGORITHMS[run.method], config, joint)
        folder = files.path / ".replay"
        self.buffer = ReplayBuffer(joint, _buffer_capacity(config), folder, config.n_step, config.gamma)
        self.recorder, self.episodes = Recorder(), 0

    def run(self, progress: Progress) -> None:
        config, drawn = self.config, time.monotonic()
        if not self._resume():
            self._checkpoint()
        self._report(progress)
        while self.buffer.steps < config.steps:
            self._round()
            if self.episodes % config.episodes_per_save and self.buffer.steps < config.steps:
                progress(self.buffer.steps, config.steps)
                continue
            self._checkpoint()
            self._report(progress)
            if time.monotonic() - drawn > _SECONDS_BETWEEN_GRAPHS:
                save_graphs(self.recorder.arrays(), self.files.path)
                drawn = time.monotonic()
        if "critic_loss" not in self.recorder.arrays():
            self.files.log("The run ended before its first update. Give it more steps, or a shorter warm-up.")
        save_graphs(self.recorder.arrays(), self.files.path)
        self.files.keep_only(self._kept())
        self.buffer.delete_saved()

    def _round(self) -> None:
        config, buffer = self.config, self.buffer
        rng = np.random.default_rng([self.seed, _ROUND_STREAM, self.episodes])
        # Fewer worlds play when that lands exactly on a save, or on the end.
        until_save = config.episodes_per_save - self.episodes % config.episodes_per_save
        count = min(config.n_worlds, until_save, math.ceil((config.steps - buffer.steps) / self.longest))
        before, scale = buffer.steps, config.noise_scale(buffer.steps)
        returns = play_round(self.worlds, self.team.actors(), buffer, count, scale, rng)
        if not np.isfinite(returns).all():
            raise DivergedError("An episode's return", buffer.steps)
        self.recorder.extend("total_reward", returns)
        self.episodes += count

        _seed_torch(rng)
        for _ in range(config.updates_by(buffer.steps) - config.updates_by(before)):
            found = update(self.team, buffer.sample(config.batch_size, rng, config.device), config)
            for name, loss in found.items():
                values = loss.cpu().numpy()
                if not np.isfinite(values).all():
                    raise DivergedError(f"The {LOSS_NAMES[name].lower()}", buffer.steps)
                self.recorder.append(name, values[None] if values.ndim else values)

    def _checkpoint(self) -> None:
        """Nothing old is deleted until the state that replaces it is whole on disk."""
        if not self.team.is_finite():
            raise DivergedError("A weight", self.buffer.steps)
        steps, recorder = self.buffer.steps, self.recorder
        recorder.append("eval_episodes", self.episodes)
        exploit, success = self._evaluate(noise=None)
        recorder.append(EVALUATIONS["best"], exploit)
        recorder.append(EVALUATIONS["best_explore"], self._evaluate(self.config.noise_scale(steps))[0])
        if success is not None:
            recorder.append("eval_success", success)

        roles = [role for role, episodes in self._kept().items() if episodes == self.episodes]
        if self.config.save_incrementals:
            roles.append("step")
        self.files.save_models(self.team, self.episodes, steps, roles)
        recorder.write(self.files.path / layout.RECORDER)
        self.buffer.save()
        state = {"team": self.team.state_dict(), "recorder": recorder.arrays(), "steps": steps}
        save_state(self.files.path, state)
        self.buffer.forget_overwritten()
        self.files.keep_only(self._kept())
        self.files.log(f"Episode {self.episodes:,}, step {steps:,}: evaluation return {exploit.mean():.2f}")

    def _resume(self) -> bool:
        if (state := load_state(self.files.path)) is None:
            return False
        self.team.load_state_dict(state["team"])
        if state["steps"] < self.config.steps:
            self.buffer.load(state["steps"])
        self.buffer.steps = state["steps"]
        self.recorder = Recorder(state["recorder"])
        self.episodes = int(self.recorder["eval_episodes"][-1])
        self.files.log(f"Carrying on from episode {self.episodes:,}")
        return True

    def _evaluate(self, noise: float | None) -> tuple[Array, float | None]:
        """Returns [episodes, N] and the success rate, from the episode engine: as a rollout would find."""
        policy = TeamPolicy(self.team.actors(), self.team.joint, noise=noise)
        spec = RolloutSpec(policy=PolicySpec(kind="team"), env=self.env, max_steps=self.longest)
        first = self.config.evaluation_seed
        played = run_episodes(policy, spec, range(first, first + self.config.n_evaluation_episodes))
        returns = np.array([one.signals[AGENT_REWARDS].sum(axis=0, dtype=np.float64) for one in played])
        flags = [one.success for one in played if one.success is not None]
        return returns, float(np.mean(flags)) if flags else None

    def _kept(self) -> dict[layout.Role, int]:
        """The episode of the model in each role. Of equal evaluations, the first is the best."""
        episodes = self.recorder["eval_episodes"]
        best = {role: self.recorder[name].mean(axis=(1, 2)).argmax() for role, name in EVALUATIONS.items()}
        return {"final": self.episodes, **{role: int(episodes[index]) for role, index in best.items()}}

    def _report(self, progress: Progress) -> None:
        history = self.recorder.arrays()
        metrics = {"mean_return": history[EVALUATIONS["best"]][-1].mean()}
        if "eval_success" in history:
            metrics["success_rate"] = history["eval_success"][-1]
        losses = [name for name in ("critic_loss", "actor_loss") if name in history]
        metrics |= {name: history[name][-100:].mean() for name in losses}
        steps = min(self.buffer.steps, self.config.steps)
        progress(steps, self.config.steps, **{name: float(value) for name, value in metrics.items()})


def _seed_torch(rng: np.random.Generator) -> None:
    torch.manual_seed(int(rng.integers(2**63)))


def _check_trainable(algorithm: Algorithm, config: TeamConfig, task: str, joint: JointSpaces) -> None:
    """Refuse, before anything is written, what the algorithm cannot be trained on."""
    agents = list(zip(joint.observation_spaces, joint.action_spaces, strict=True))
    for i, (observations, actions) in enumerate(agents):
        if isinstance(actions, spaces.Box) and not np.isfinite([actions.low, actions.high]).all():
            raise MismatchError(
                f"Agent {i} of {task} has unbounded actions, and {algorithm.name}'s actors end in tanh. "
                "Give its action space finite bounds."
            )
        if algorithm.shared and (observations.shape, actions) != (agents[0][0].shape, agents[0][1]):
            raise MismatchError(
                f"{algorithm.name} gives all agents one network, but in {task} agent 0 "
                f"{_describe(*agents[0])} and agent {i} {_describe(observations, actions)}. "
                "Train MADDPG, which gives each its own."
            )
    if isinstance(config, TeamRegConfig) and len(agents) < 2:
        raise UsageError(
            f"{algorithm.name} predicts teammates, and {task} has one agent. Train DDPG instead."
        )
    each, memory = transition_bytes(joint), psutil.virtual_memory().total
    if each * _buffer_capacity(config) > memory:
        raise UsageError(
            f"A buffer of {_buffer_capacity(config):,} steps of {task} takes "
            f"{each * _buffer_capacity(config) / 2**30:,.0f} GB, and this machine has "
            f"{memory / 2**30:,.0f} GB. Lower buffer_length to {memory // 2 // each:,} or less."
        )


def _buffer_capacity(config: TeamConfig) -> int:
    return min(config.buffer_length, config.steps)


def _describe(observations: spaces.Box, actions: spaces.Space[object]) -> str:
    return f"observes {describe_space(observations)} and acts in {describe_space(actions)}"
