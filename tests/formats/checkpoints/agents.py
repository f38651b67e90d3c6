"""Makes, edits, plans and runs small agents."""

import base64
import json
import os
import pickle
import zipfile
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.formats.checkpoints.loading import load_checkpoint_policy
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.scan import scan_paths
from rollscope.policies.protocol import PolicyInput
from rollscope.rollout_options import Overrides
from rollscope.specs import FileRef, PolicySpec, RolloutSpec


class SpacesOnly(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0


class Payload:
    """Makes a folder if it is ever unpickled for real."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def save_ppo(path, env="CartPole-v1", **kwargs):
    model = PPO("MlpPolicy", env, seed=0, **{"policy_kwargs": {"net_arch": [8]}, **kwargs})
    model.save(path)
    return model


def edit_zip(path, data=None, entries=None):
    """Overwrite keys of the `data` entry, and whole entries; an entry of None is removed."""
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    content["data"] = json.dumps({**json.loads(content["data"]), **(data or {})})
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in {**content, **(entries or {})}.items():
            if value is not None:
                archive.writestr(name, value)


def serialized(value):
    return {
        ":serialized:": base64.b64encode(value if isinstance(value, bytes) else pickle.dumps(value)).decode()
    }


def item_at(path):
    (item,) = (item for item in scan_paths([path]) if item.kind in ("checkpoint", "run"))
    return item


def plan(path, **overrides):
    return plan_agent(item_at(path), Overrides(**overrides))


def rollout_spec(planned, **options):
    return RolloutSpec(policy=planned.policy, env=planned.env, **{"max_steps": 2000, **options})


def policy_of(planned):
    return load_policy(rollout_spec(planned))


def play(planned, seeds=(0,), **options):
    return run_episodes(policy_of(planned), rollout_spec(planned, **options), seeds)


def load_for(policy, observations, actions):
    """Load an SB3 zip, or a `PolicySpec`, for spaces that belong to no registered env."""
    if not isinstance(policy, PolicySpec):
        policy = PolicySpec(kind="sb3", files={"weights": FileRef.of(policy)})
    return load_checkpoint_policy(
        policy, SimpleNamespace(observation_space=observations, action_space=actions)
    )


def act(policy, observations, *, greedy=True, starts=True, **given):
    size = len(next(iter(observations.values())) if isinstance(observations, dict) else observations)
    rngs = [np.random.default_rng(row) for row in range(size)]
    starts = np.broadcast_to(starts, size).copy()
    return policy.act(
        PolicyInput(observations=observations, starts=starts, rngs=rngs, greedy=greedy, **given)
    )
