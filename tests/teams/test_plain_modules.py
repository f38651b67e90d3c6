"""The stacked networks, their model file and the NumPy actors, against one torch module for each agent."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rollscope.envs.teams.protocol import JointSpaces
from rollscope.teams.options import ALGORITHMS, CoachRegConfig, SharedConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training import losses
from rollscope.teams.training.experience import ReplayBuffer
from rollscope.teams.training.losses import update
from rollscope.teams.training.networks import Team
from rollscope.teams.training.run_folder import model_content
from tests.team_files import PlainNetwork

ONE = spaces.Box(-1, 1, (1,))
SIZES, ACTIONS = (3, 5, 4), (2, 1, 3)
UNLIKE = JointSpaces([spaces.Box(-1, 1, (n,)) for n in SIZES], [spaces.Box(-1, 1, (n,)) for n in ACTIONS])


def random_batch(sizes=SIZES, actions=ACTIONS):
    def draw(widths):
        return [torch.randn(7, width) for width in widths]

    count = len(sizes)
    return losses.Batch(draw(sizes), draw(actions), torch.randn(7, count), draw(sizes), torch.ones(7, count))


class PlainAgent:
    def __init__(self, saved):
        for name in ("policy", "critic"):
            network = PlainNetwork.of(saved[name])
            optimiser = torch.optim.Adam(network.parameters())
            optimiser.load_state_dict(saved[f"{name}_optimizer"])
            vars(self).update({name: network, f"{name}_optimizer": optimiser})
            vars(self)[f"target_{name}"] = PlainNetwork.of(saved[f"target_{name}"])

    def step(self, name, loss):
        network, optimiser = getattr(self, name), getattr(self, f"{name}_optimizer")
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()


def test_an_update_of_unlike_agents_is_that_of_separate_modules_loaded_from_the_file():
    torch.manual_seed(0)
    config = TeamConfig(env="spread", hidden_dim=8, lr=0.01, lr_critic_coef=2.0, tau=0.3)
    team = Team(ALGORITHMS["maddpg"], config, UNLIKE)
    update(team, random_batch(), config)  # So that targets differ, and Adam has moments.
    agents = [PlainAgent(saved) for saved in model_content(team, config)["agent_params"]]

    batch = random_batch()
    update(team, batch, config)
    with torch.no_grad():
        now = [one.policy(seen).tanh() for one, seen in zip(agents, batch.observations, strict=True)]
        then = [
            one.target_policy(seen).tanh() for one, seen in zip(agents, batch.next_observations, strict=True)
        ]
    for i, (agent, saved) in enumerate(zip(agents, model_content(team, config)["agent_params"], strict=True)):
        target = batch.rewards[:, [i]] + 0.95 * agent.target_critic(
            torch.cat([*batch.next_observations, *then], 1)
        )
        value = agent.critic(torch.cat([*batch.observations, *batch.actions], 1))
        agent.step("critic", nn.functional.mse_loss(value, target.detach()))
        actions = [*now[:i], agent.policy(batch.observations[i]).tanh(), *now[i + 1 :]]
        agent.step("policy", -agent.critic(torch.cat([*batch.observations, *actions], 1)).mean())
        torch.testing.assert_close(saved["critic"], dict(agent.critic.state_dict()), atol=1e-4, rtol=0)
        torch.testing.assert_close(saved["policy"], dict(agent.policy.state_dict()), atol=1e-4, rtol=0)


def test_masked_actors_agree_in_training_in_play_and_as_modules():
    torch.manual_seed(0)
    config = CoachRegConfig(env="spread", hidden_dim=8)
    team = Team(ALGORITHMS["coachmaddpg"], config, UNLIKE)
    team.policy.weights.detach().normal_()
    observations = random_batch().observations
    saved = model_content(team, config)["agent_params"]
    moves = [actor.move(seen.numpy()) for actor, seen in zip(team.actors(), observations, strict=True)]
    masks = torch.eye(4)[np.array([move.mask for move in moves])]
    assert len(np.unique([move.mask for move in moves])) > 1
    stacked = losses._outputs(team, team.policy.weights, losses.encode(team, observations), masks).detach()
    for i, move in enumerate(moves):
        plain = PlainNetwork.of(saved[i]["policy"])(observations[i]).detach()
        assert move.action == pytest.approx(plain.tanh().numpy(), abs=1e-4)
        assert stacked[i, :, : ACTIONS[i], 0].numpy() == pytest.approx(plain.numpy(), abs=1e-4)


def test_agents_with_ids_differ_and_agree_in_training_in_play_and_as_modules():
    torch.manual_seed(0)
    config = SharedConfig(env="spread", hidden_dim=8, agent_ids=True)
    team = Team(ALGORITHMS["sharedmaddpg"], config, JointSpaces([ONE] * 3, [ONE] * 3))
    team.policy.weights.detach().normal_()
    seen = torch.randn(7, 1)
    stacked = losses._outputs(team, team.policy.weights, torch.stack([seen] * 3)).detach()[..., 0]
    assert not torch.allclose(stacked[0], stacked[1]) and not torch.allclose(stacked[1], stacked[2])
    saved = model_content(team, config)["agent_params"]
    for own, actor, agent in zip(stacked, team.actors(), saved, strict=True):
        torch.testing.assert_close(PlainNetwork.of(agent["policy"])(seen).detach(), own, atol=1e-4, rtol=0)
        assert actor.move(seen.numpy()).action == pytest.approx(own.tanh().numpy(), abs=1e-4)


def test_an_encoder_learns_from_its_own_agents_critic_alone():
    torch.manual_seed(0)
    images = spaces.Box(0, 255, (6, 8, 2), np.uint8)
    config = TeamConfig(env="spread", hidden_dim=8)
    team = Team(ALGORITHMS["maddpg"], config, JointSpaces([images] * 2, [spaces.Discrete(3)] * 2))
    pictures = list(torch.randint(256, (2, 7, *images.shape), dtype=torch.uint8))
    batch = random_batch((1, 1), (3, 3))._replace(observations=pictures, next_observations=pictures)
    seen = losses.encode(team, pictures)
    assert team.actors()[1].move(pictures[1].numpy()).features == pytest.approx(
        seen[1].detach().numpy(), abs=1e-6
    )

    losses.critic_losses(team, batch, seen, 0.9)[0].backward()
    assert [bool(team.encoder(i).net[0].conv.weight.grad.any()) for i in range(2)] == [True, False]
    before = team.encoder(1).net[0].conv.weight.clone()
    update(team, batch, config)
    assert not torch.equal(team.encoder(1).net[0].conv.weight, before)


@pytest.mark.parametrize(("method", "kind"), [("teammaddpg", TeamRegConfig), ("coachmaddpg", CoachRegConfig)])
def test_every_tensor_of_a_loss_is_on_the_chosen_device(method, kind):
    """`meta` stands in for CUDA: it too refuses to mix with the CPU's tensors."""
    joint = JointSpaces([spaces.Box(0, 255, (4, 4, 1), np.uint8), ONE], [spaces.Discrete(3), ONE])
    team = Team(ALGORITHMS[method], kind(env="spread", hidden_dim=8, device="meta"), joint)
    buffer = ReplayBuffer(joint, 4, Path())
    buffer.steps = 4
    batch = buffer.sample(2, np.random.default_rng(0), "meta")
    seen = losses.encode(team, batch.observations)
    found = [losses.critic_losses(team, batch, seen, 0.9), losses.actor_losses(team, seen, 0.1)]
    if team.coach:
        found += [losses.mask_loss(team, seen), losses.coached_value_loss(team, seen)]
    else:
        found += [losses.prediction_losses(team, seen, 1, 1)]
    assert {loss.device.type for loss in found} == {"meta"}
