"""Makes a Breakout agent in minutes, by cloning a script that reads the ball from the emulator's RAM.

    python -m data.recipe.breakout

The result is an ordinary Stable-Baselines3 PPO zip in RL Zoo's layout, with earlier checkpoints of
less skill. The clone plays and the script labels what it meets (DAgger), so it learns to recover
from its own mistakes. Its critic is fitted to the returns of that play, on PPO's usual scale.
"""

from pathlib import Path
from typing import Any, NamedTuple

import ale_py
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack
from torch.nn import functional

from rollscope.envs.atari import NEW_LIFE
from rollscope.envs.factory import make_base_env, wrap_env
from rollscope.envs.resolve import resolve_env
from rollscope.episode import Array
from rollscope.files import atomic_write
from rollscope.learning.sb3_runs import RunFolder

ENV_ID = "BreakoutNoFrameskip-v4"
FOLDER = Path(__file__).resolve().parents[2] / "build" / "breakout" / "ppo" / f"{ENV_ID}_1"
SEED = 0
ROUNDS = 8
SAVED_ROUNDS = (1, 2, 3, 5)
STEPS_PER_ROUND = 4000
UPDATES_PER_ROUND = 700
BATCH_SIZE = 32
LEARNING_RATE = 5e-4
GAMMA = 0.99
EVALUATION_GAMES = 5

_PADDLE_X, _BALL_X, _BALL_Y = 72, 99, 101
_PADDLE_CENTRE, _CLOSE_ENOUGH, _FASTEST_BALL = 5, 5, 20


class Experience(NamedTuple):
    frames: Array
    """uint8 [N, 4, 84, 84]"""
    advice: Array
    """[N, 4], the script's probabilities of NOOP, FIRE, RIGHT and LEFT."""
    returns: Array


def script(ram: Array, previous: Array) -> Array:
    """Steer to where the ball is about to be. Soft labels tell the clone how far off the paddle is."""
    if ram[_BALL_Y] == 0:
        return np.array([0.0, 1.0, 0.0, 0.0])
    ball_speed, paddle_speed = (ram - previous)[[_BALL_X, _PADDLE_X]]
    ball = ram[_BALL_X] + (ball_speed if abs(ball_speed) <= _FASTEST_BALL else 0)
    gap = ball - (ram[_PADDLE_X] + _PADDLE_CENTRE + paddle_speed / 2)
    weights = np.exp([0, -np.inf, gap - _CLOSE_ENOUGH, -gap - _CLOSE_ENOUGH])
    probabilities: Array = weights / weights.sum()
    return probabilities


def play(model: PPO, script_share: float, rng: np.random.Generator) -> Experience:
    spec, _ = resolve_env(ENV_ID)
    frames, advice, rewards, ends = [], [], [], []
    with wrap_env(make_base_env(spec), spec) as env:
        game: Any = env.unwrapped
        observation, _ = env.reset(seed=int(rng.integers(10**6, 10**9)))
        previous = game.ale.getRAM().astype(int)
        for _ in range(STEPS_PER_ROUND):
            ram = game.ale.getRAM().astype(int)
            frames.append(observation.transpose(2, 0, 1))
            advice.append(script(ram, previous))
            by_script = rng.random() < script_share
            action = rng.choice(4, p=advice[-1]) if by_script else model.predict(observation)[0]
            observation, reward, terminated, truncated, info = env.step(int(action))
            rewards.append(np.sign(float(reward)))
            ends.append(terminated or truncated or NEW_LIFE in info)
            previous = ram
            if terminated or truncated:
                observation, _ = env.reset()
    returns, following = np.zeros(len(rewards), np.float32), 0.0
    for step in reversed(range(len(rewards))):
        returns[step] = following = rewards[step] + GAMMA * following * (not ends[step])
    return Experience(np.array(frames), np.array(advice, np.float32), returns)


def fit(model: PPO, rounds: list[Experience], rng: np.random.Generator) -> None:
    policy = model.policy
    for _ in range(UPDATES_PER_ROUND):
        rows = zip(
            rng.integers(len(rounds), size=BATCH_SIZE),
            rng.integers(STEPS_PER_ROUND, size=BATCH_SIZE),
            strict=True,
        )
        batch = [[column[step] for column in rounds[which]] for which, step in rows]
        frames, advice, returns = (torch.from_numpy(np.array(column)) for column in zip(*batch, strict=True))
        features = policy.features_extractor(frames.contiguous(memory_format=torch.channels_last) / 255.0)
        loss = functional.cross_entropy(policy.action_net(features), advice)
        loss = loss + 0.1 * functional.mse_loss(policy.value_net(features)[:, 0], returns)
        policy.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        policy.optimizer.step()


def stock_env() -> VecEnv:
    """Stable-Baselines3's own pipeline, so that the logged scores are a check on Rollscope's."""
    gym.register_envs(ale_py)
    return VecFrameStack(make_atari_env(ENV_ID, seed=SEED), 4)


def main() -> None:
    folder = RunFolder(FOLDER, ENV_ID)
    if folder.final_model.exists():
        return
    torch.set_num_threads(1)
    folder.write_configs(
        {"algo": "ppo", "env": ENV_ID, "seed": SEED},
        {
            "policy": "CnnPolicy",
            "env_wrapper": ["stable_baselines3.common.atari_wrappers.AtariWrapper"],
            "frame_stack": 4,
            "trained_by": "cloning a script with DAgger, not by PPO's updates",
        },
    )
    rng = np.random.default_rng(SEED)
    env = stock_env()
    model = PPO(
        "CnnPolicy", env, n_steps=128, gamma=GAMMA, learning_rate=LEARNING_RATE, seed=SEED, device="cpu"
    )
    rounds: list[Experience] = []
    log: dict[str, list[Any]] = {"timesteps": [], "results": [], "ep_lengths": []}
    for done in range(1, ROUNDS + 1):
        rounds.append(play(model, 0.85 if done == 1 else 1 / done, rng))
        model.policy.optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, (ROUNDS + 1 - done) / 4)
        fit(model, rounds, rng)
        model.num_timesteps = done * STEPS_PER_ROUND
        if done not in (*SAVED_ROUNDS, ROUNDS):
            continue
        scores = evaluate_policy(
            model, env, EVALUATION_GAMES, deterministic=False, return_episode_rewards=True
        )
        print(f"{model.num_timesteps} steps: mean score {np.mean(scores[0]):.1f}", flush=True)
        for column, value in zip(log.values(), (model.num_timesteps, *scores), strict=True):
            column.append(value)
        with atomic_write(FOLDER / "evaluations.npz") as temporary:
            np.savez(temporary, allow_pickle=False, **log)
        if done < ROUNDS:
            folder.save_checkpoint(model)
    folder.save_final(model)


if __name__ == "__main__":
    main()
