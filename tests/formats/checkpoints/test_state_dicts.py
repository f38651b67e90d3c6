"""Bare weights, against the torch modules that they came from."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import rollscope
from rollscope import user_code
from rollscope.engine.readings.trial import with_reading
from rollscope.envs.factory import view_of
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints import state_dicts
from rollscope.formats.checkpoints.bare.weights import likeliest, read_layers
from rollscope.formats.checkpoints.planning import agent_facts
from rollscope.formats.checkpoints.state_dicts import open_bare_weights
from rollscope.formats.scan import scan_paths
from rollscope.policies.reading import Reading
from rollscope.rollout_options import Overrides
from tests.formats.checkpoints.agents import act, item_at, plan, play, policy_of

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 84, 84, 4), dtype=np.uint8)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def mlp(*sizes, activation=nn.Tanh):
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def nature_cnn():
    return [nn.Conv2d(4, 3, 8, 4), nn.Conv2d(3, 2, 4, 2), nn.Conv2d(2, 5, 3), nn.Linear(245, 16)]


def weights(extra=(), **parts):
    return {**dict(extra), **nn.ModuleDict(parts).state_dict()}


def run(path, states, **overrides):
    """Under the likeliest reading. `tests/engine/test_readings.py` is about choosing one."""
    planned, asked = plan(path, **overrides), Overrides(**overrides)
    parts = open_bare_weights(Path(planned.item.path), asked).open_parts(
        view_of(planned.env).actions, Reading.asked(asked)
    )
    return act(
        policy_of(replace(planned, policy=with_reading(planned.policy, likeliest(parts)))), np.asarray(states)
    )


@pytest.mark.parametrize("name", ["agent.pt", "agent.safetensors"])
def test_cleanrl_ppo(name, tmp_path):
    actor, critic, states = mlp(4, *[4] * 6, 2), mlp(4, 8, 8, 1), torch.randn(5, 4)
    save = torch.save if name.endswith("pt") else safetensors.torch.save_file
    (folder := tmp_path / "CartPole-v1__ppo__3__1700000000").mkdir()
    save(weights(critic=critic, actor=actor), folder / name)
    item, signals = item_at(folder), run(folder, states).signals
    assert (item.env, item.algorithm, item.seed, item.problem) == ("CartPole-v1", "PPO", 3, None)
    np.testing.assert_allclose(signals["probabilities"], actor(states).softmax(1), atol=1e-6)
    np.testing.assert_allclose(signals["value"], critic(states)[:, 0], atol=1e-6)


def test_cleanrl_continuous_ppo_has_no_score_without_the_statistics_that_it_never_saved(tmp_path):
    actor, states = mlp(11, 8, 3), torch.randn(5, 11)
    path = tmp_path / "Hopper-v4.cleanrl_model"
    torch.save(weights({"actor_logstd": torch.zeros(1, 3)}, critic=mlp(11, 8, 1), actor_mean=actor), path)
    np.testing.assert_allclose(run(path, states).actions, actor(states).clamp(-1, 1), atol=1e-6)
    [asked] = rollscope.roll_out(path, episodes=1)
    assert asked.mean is None and "--statistics none" in asked.error


def test_the_layers_are_shown_and_the_activation_can_be_given(tmp_path):
    network, states = mlp(4, 8, 2, activation=nn.ELU), torch.randn(5, 4)
    torch.save(
        {f"module.{name}": value for name, value in weights(network=network).items()},
        path := tmp_path / "q.pt",
    )
    assert "4 inputs and gives 2 discrete actions" in item_at(path).problem
    guesses = {f.name: f.value for f in agent_facts(item_at(path), Overrides()) if f.guessed}
    assert guesses["Actor"] == "8 → 2"
    values = run(path, states, env="CartPole-v1", activation="elu").signals["value"]
    np.testing.assert_allclose(values, network(states).max(1).values, atol=1e-6)
    with pytest.raises(UsageError, match="'eval'"):
        run(path, states, env="CartPole-v1", activation="eval")
    with pytest.raises(MismatchError, match=r"Box\(4,\).*Box\(6,\)"):
        plan(path, env="Acrobot-v1")


def test_cleanrl_c51(tmp_path):
    network, atoms, states = mlp(4, 8, 2 * 5, activation=nn.ReLU), torch.linspace(-9, 9, 5), torch.randn(5, 4)
    torch.save(
        {"model_weights": weights({"atoms": atoms}, network=network), "args": {}},
        path := tmp_path / "CartPole-v1.pt",
    )
    expected = network(states).view(5, 2, 5).softmax(2) @ atoms
    np.testing.assert_allclose(run(path, states).signals["value"], expected.max(1).values, atol=1e-5)


@pytest.mark.parametrize("heads", [["fc_mu"], ["fc_mean", "fc_logstd"]])
def test_cleanrl_td3_and_sac_saved_beside_their_critics(heads, tmp_path):
    layers, states = {"fc1": nn.Linear(3, 8), **{name: nn.Linear(8, 1) for name in heads}}, torch.randn(5, 3)
    actor = weights({"action_scale": torch.tensor([2.0]), "action_bias": torch.zeros(1)}, **layers)
    torch.save((actor, weights(fc1=nn.Linear(4, 1))), path := tmp_path / "Pendulum-v1.pt")
    hidden, output = layers["fc1"](states).relu(), run(path, states)
    np.testing.assert_allclose(output.actions, 2 * layers[heads[0]](hidden).tanh(), atol=1e-6)
    if "fc_logstd" in heads:
        spread = (-5 + 3.5 * (layers["fc_logstd"](hidden).tanh() + 1)).exp()
        np.testing.assert_allclose(
            output.signals["entropy"], torch.distributions.Normal(0, spread).entropy()[:, 0], atol=1e-5
        )


def test_cleanrl_atari_ppo(tmp_path):
    first, second, third, dense = nature_cnn()
    trunk = nn.Sequential(
        first, nn.ReLU(), second, nn.ReLU(), third, nn.ReLU(), nn.Flatten(), dense, nn.ReLU()
    )
    actor, critic, path = nn.Linear(16, 4), nn.Linear(16, 1), tmp_path / "BreakoutNoFrameskip-v4.safetensors"
    safetensors.torch.save_file(weights(network=trunk, actor=actor, critic=critic), path)
    hidden, signals = trunk(torch.tensor(FRAMES).permute(0, 3, 1, 2) / 255), run(path, FRAMES).signals
    np.testing.assert_allclose(signals["probabilities"], actor(hidden).softmax(1), atol=1e-6)
    np.testing.assert_allclose(signals["value"], critic(hidden)[:, 0], atol=1e-6)


def test_drex_clone_sees_masked_frames_and_acts_greedily(tmp_path):
    layers = dict(
        zip(["conv1", "conv2", "conv3", "fc1", "output"], [*nature_cnn(), nn.Linear(16, 18)], strict=True)
    )
    torch.save({"state_dict": weights(**layers)}, path := tmp_path / "seaquest_novice_demos_network.pth.tar")
    values = torch.tensor(FRAMES).permute(0, 3, 1, 2) / 255
    values[:, :, :12] = values[:, :, 68:] = 0
    for name, layer in layers.items():
        values = layer(values.flatten(1) if name == "fc1" else values)
        values = values.softmax(1) if name == "output" else values.relu()
    planned = plan(path)
    assert (planned.env.id, planned.env.wrappers[0].name) == ("SeaquestNoFrameskip-v4", "baselines_atari")
    assert planned.default_mode == "greedy"
    np.testing.assert_allclose(run(path, FRAMES).signals["probabilities"], values, rtol=1e-5)


@pytest.mark.parametrize("arguments", ["", ", envs", ", inputs, outputs"])
def test_a_network_that_cannot_be_guessed_runs_as_the_users_class(arguments, own_module, tmp_path):
    sizes = {"": "4, 2", ", envs": "envs.single_observation_space.shape[0], 2"}.get(
        arguments, "inputs, outputs"
    )
    source = f"""
        import torch

        class Net(torch.nn.Module):
            def __init__(self{arguments}):
                super().__init__()
                self.norm, self.scores = torch.nn.BatchNorm1d(4), torch.nn.Linear({sizes})

            def forward(self, states):
                return self.scores(self.norm(states))
    """
    name, scores = own_module(source, trust=False), nn.Linear(4, 2)
    # Push towards the side that the pole falls to.
    scores.weight.copy_(torch.tensor([[0, 0, 0, 0], [0, 0, 1, 1]])), scores.bias.zero_()
    torch.save(weights(norm=nn.BatchNorm1d(4), scores=scores), path := tmp_path / "CartPole-v1.pt")
    assert "--network" in item_at(path).problem
    with pytest.raises(UsageError, match=f"--import {name}"):
        plan(path, network=f"{name}:Net")
    user_code.import_modules([name])
    assert play(plan(path, network=f"{name}:Net"), max_steps=100)[0].true_return == 100


@pytest.mark.parametrize("result", ["mean, self.log_std", "torch.normal(mean, self.log_std.exp()).tanh()"])
def test_a_class_that_returns_no_greedy_action_gets_no_score(result, own_module, tmp_path):
    name = own_module(f"""
        import torch

        class Actor(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.mu, self.log_std = torch.nn.Linear(3, 1), torch.nn.Parameter(torch.zeros(1))

            def forward(self, states):
                mean = self.mu(states)
                return {result}
    """)
    torch.save(weights({"log_std": torch.zeros(1)}, mu=nn.Linear(3, 1)), path := tmp_path / "Pendulum-v1.pt")
    with pytest.raises(UsageError, match=f"{name}:Actor"):
        play(plan(path, network=f"{name}:Actor"))


def test_naming_each_file_of_a_folder_reads_each_once(tmp_path, monkeypatch):
    paths, read = [tmp_path / f"agent_{step}.pt" for step in (100, 200, 300)], []
    for path in paths:
        torch.save(weights(fc=nn.Linear(4, 2)), path)
    monkeypatch.setattr(state_dicts, "read_layers", lambda path: read.append(path) or read_layers(path))
    assert all(scan_paths([path]) for path in paths) and sorted(read) == paths
    torch.save(weights(fc=nn.Linear(70, 2)), paths[0])
    assert "70 inputs" in item_at(paths[0]).problem


def test_tensors_that_are_no_network_are_not_listed(tmp_path):
    torch.save({"state": {0: {"exp_avg": torch.zeros(2)}}}, tmp_path / "optimizer.pt")
    torch.save(torch.zeros(2), tmp_path / "returns.pt")
    assert scan_paths([tmp_path]) == []
