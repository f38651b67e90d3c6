"""Team envs as Gymnasium envs over the joint action, which is how the episode engine runs them.

The reward is the mean over the agents. Each agent's own is reported as the signal `agent_rewards`.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.batch import SIGNALS, Outcome, PosableEnv, Step
from rollscope.envs.teams.catalog import make_parallel_env
from rollscope.envs.teams.foreign import ParallelWorld
from rollscope.envs.teams.frames import FRAMES_PER_SECOND, draw_particles, draw_pitch, with_score_bar
from rollscope.envs.teams.options import FOOTBALL
from rollscope.envs.teams.own_tasks import make_particles
from rollscope.envs.teams.particles import Particles
from rollscope.envs.teams.protocol import AGENT_REWARDS, JointSpaces
from rollscope.episode import Array, Episode
from rollscope.specs import EnvSpec


class JointBatch:
    """Particle worlds as the engine's `EnvBatch`."""

    def __init__(self, worlds: Particles[Any]) -> None:
        self.worlds, self.count = worlds, worlds.count
        self.joint = JointSpaces(worlds.observation_spaces, worlds.action_spaces)
        self.observation_space, self.action_space = self.joint.observation_space, self.joint.action_space
        self._rewards = np.zeros((worlds.count, worlds.size))

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self.worlds.reset(row, rng)

    def restart(self, row: int) -> None:
        self.worlds.reset(row, self.worlds.rngs[row])

    def observe(self) -> Array:
        return self.joint.join_observations(self.worlds.observe())

    def step(self, actions: Array, active: Array) -> Outcome:
        step = self.worlds.step(self.joint.split_actions(actions), active)
        self._rewards = step.rewards
        return Outcome(step.rewards.mean(axis=1), step.terminated, self.worlds.success.copy())

    def get_signals(self) -> dict[str, Array]:
        return {AGENT_REWARDS: self._rewards.astype(np.float32)}

    def get_poses(self) -> Array:
        return self.worlds.get_poses()


class ParticleEnv(PosableEnv[JointBatch]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(self, task: str, *, render_mode: str | None = None, **options: Any) -> None:
        self._task, self._options = task, options
        super().__init__()
        self.joint, self.agents = self.batch.joint, self.batch.worlds.agents
        self.render_mode = render_mode

    def make_batch(self, count: int) -> JointBatch:
        return JointBatch(make_particles(self._task, count, self._options))

    def step(self, action: Array) -> Step:
        worlds = self.batch.worlds
        observation, reward, terminated, _, info = super().step(action)
        out_of_time = bool(worlds.elapsed[0] >= worlds.options.episode_length)
        return observation, reward, terminated, out_of_time and not terminated, info

    def render(self) -> Any:
        return draw_particles(self.batch.worlds, self.get_pose()[None]) if self.render_mode else None

    def draw_episode(self, episode: Episode, step: int) -> Array:
        assert episode.poses is not None
        picture = draw_particles(self.batch.worlds, episode.poses[: step + 1])
        return with_score_bar(picture, self.agents, episode, step)


class ParallelTeamEnv(gym.Env[Array, Array]):
    """Any PettingZoo parallel env. It draws its own frames."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, name: str, /, *, render_mode: str | None = None, **options: Any) -> None:
        spec = EnvSpec(id=name, kwargs=options)
        self.world = ParallelWorld(make_parallel_env(spec, render_mode=render_mode))
        self.joint = JointSpaces(self.world.observation_spaces, self.world.action_spaces)
        self.agents = self.world.agents
        self.observation_space, self.action_space = self.joint.observation_space, self.joint.action_space
        self.render_mode = render_mode
        frame_rate = getattr(self.world.env, "metadata", {}).get("render_fps", FRAMES_PER_SECOND)
        self.metadata = {**self.metadata, "render_fps": frame_rate}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.world.reset(seed)
        return self._observe(), {}

    def step(self, action: Array) -> Step:
        step = self.world.step([own[0] for own in self.joint.split_actions(np.asarray(action)[None])])
        info: dict[str, Any] = {SIGNALS: {AGENT_REWARDS: step.rewards[0].astype(np.float32)}}
        if step.success is not None:
            info["is_success"] = bool(step.success[0])
        ends = bool(step.terminated[0]), bool(step.truncated[0])
        return self._observe(), float(step.rewards.mean()), *ends, info

    def render(self) -> Any:
        return self.world.env.render()

    def close(self) -> None:
        self.world.env.close()

    def _observe(self) -> Array:
        observation: Array = self.joint.join_observations(self.world.observe())[0]
        return observation


class FootballTeamEnv(ParallelTeamEnv):
    """Football in the episode engine. Its films are drawn from poses, not played again."""

    def __init__(self, **options: Any) -> None:
        super().__init__(FOOTBALL, **options)

    def get_pose(self) -> Array:
        pose: Array = self.world.env.poses[-1]
        return pose

    def set_pose(self, pose: Array) -> None:
        self.world.env.poses = [pose]

    def draw_episode(self, episode: Episode, step: int) -> Array:
        assert episode.poses is not None
        return with_score_bar(draw_pitch(episode.poses[: step + 1]), self.agents, episode, step)
