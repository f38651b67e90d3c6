"""Writes this folder with imitation 1.0.1: reward nets, trajectories, and the library's own rewards."""

import dataclasses
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import RewardNetFromDiscriminatorLogit
from imitation.data import rollout, serialize, wrappers
from imitation.rewards import reward_nets as nets
from imitation.util.networks import EMANorm, RunningNorm
from stable_baselines3.common.vec_env import DummyVecEnv

HERE = Path(__file__).parent
SMALL = {"hid_sizes": (4, 4), "normalize_input_layer": RunningNorm}
SHAPED = {"reward_hid_sizes": (4,), "potential_hid_sizes": (4, 4), "normalize_input_layer": RunningNorm}


def record(name):
    envs = DummyVecEnv([lambda: wrappers.RolloutInfoWrapper(gym.make(name, max_episode_steps=14))])
    envs.seed(0)
    envs.action_space.seed(0)
    played = rollout.rollout(
        None, envs, rollout.make_min_episodes(4), rng=np.random.default_rng(0), exclude_infos=False
    )
    # The last is a fragment, whose final step is not `done`.
    played[-1] = dataclasses.replace(played[-1], terminal=False)
    serialize.save(HERE / name / "rollouts.npz", played)  # The scripts give the folder this suffix.
    serialize.load(HERE / name / "rollouts.npz").dataset.to_parquet(HERE / name / "hub.parquet")
    return played, (envs.observation_space, envs.action_space)


def save_as_before(played, folder):
    """Version 0.3 wrote this .npz, and earlier ones pickled the list. 1.0 only reads them."""
    joined = {
        key: np.concatenate([getattr(one, key) for one in played]) for key in ("obs", "acts", "infos", "rews")
    }
    ends = np.cumsum([len(one) for one in played[:-1]])
    np.savez_compressed(folder / "old.npz", **joined, terminal=[one.terminal for one in played], indices=ends)
    (folder / "old.pkl").write_bytes(pickle.dumps(played))
    for name in ("old.npz", "old.pkl"):
        assert all(
            np.array_equal(a.obs, b.obs) for a, b in zip(serialize.load(folder / name), played, strict=True)
        )


def normalised(net):
    return nets.NormalizedRewardNet(net, RunningNorm)


def cart_pole(spaces):
    ensemble = nets.RewardEnsemble(
        *spaces, [normalised(nets.BasicRewardNet(*spaces, hid_sizes=(4,))) for _ in range(3)]
    )
    return {
        "reward_net": normalised(nets.BasicRewardNet(*spaces, **SMALL)),
        "ensemble": nets.AddSTDRewardWrapper(ensemble, default_alpha=0),
        "cautious": nets.AddSTDRewardWrapper(ensemble, default_alpha=-0.5),
        "gail": RewardNetFromDiscriminatorLogit(normalised(nets.BasicRewardNet(*spaces, **SMALL))),
    }


def pendulum(spaces):
    shaped = nets.BasicShapedRewardNet(*spaces, discount_factor=0.9, **SHAPED)
    everything = {"use_next_state": True, "use_done": True, "activation": torch.nn.Tanh, "dropout_prob": 0.2}
    later = {
        "use_state": False,
        "use_action": False,
        "use_next_state": True,
        "activation": torch.nn.LeakyReLU,
    }
    smooth = [
        nets.BasicRewardNet(*spaces, hid_sizes=(4,), activation=one) for one in (torch.nn.ELU, torch.nn.SiLU)
    ]
    return {
        "elu": smooth[0],
        "silu": smooth[1],
        "reward_train": normalised(shaped),
        "reward_test": shaped.base,
        "everything": nets.NormalizedRewardNet(nets.BasicRewardNet(*spaces, **everything, **SMALL), EMANorm),
        "later": nets.BasicRewardNet(*spaces, hid_sizes=(4,), **later),
    }


def train(net, steps):
    """A few updates, so that no weight or statistic is as it began."""
    batch = (steps.obs, steps.acts, steps.next_obs, steps.dones)
    for part in net.base.members if isinstance(net, nets.AddSTDRewardWrapper) else [net]:
        optimiser = torch.optim.Adam(part.parameters(), 0.03)
        for _ in range(3):
            optimiser.zero_grad()
            (part(*part.preprocess(*batch)) - torch.tensor(steps.obs[:, 0])).square().mean().backward()
            optimiser.step()
            part.predict_processed(*batch)


torch.manual_seed(0)
for env, build in {"CartPole-v1": cart_pole, "Pendulum-v1": pendulum}.items():
    played, spaces = record(env)
    save_as_before(played, HERE / env)
    steps, made = rollout.flatten_trajectories_with_rew(played), build(spaces)
    for net in made.values():
        train(net, steps)
    expected = {key: getattr(steps, key).tolist() for key in ("obs", "acts", "next_obs", "rews", "dones")}
    for name, net in made.items():
        torch.save(net, HERE / env / f"{name}.pt")
        torch.save(net.state_dict(), HERE / env / f"{name}_weights.pt")
        paid = net.predict_processed(steps.obs, steps.acts, steps.next_obs, steps.dones, update_stats=False)
        expected[name] = paid.tolist()
    unread = nets.BasicRewardNet(*spaces, hid_sizes=(4,), activation=torch.nn.Softsign)
    torch.save(unread, HERE / "softsign.pt")
    (HERE / env / "expected.json").write_text(json.dumps(expected))
