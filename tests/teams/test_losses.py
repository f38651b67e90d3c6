"""Each loss and gradient against a hand's work, on networks that are set to be linear maps."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rollscope.envs.teams.protocol import JointSpaces
from rollscope.teams.methods import METHODS
from rollscope.teams.options import ALGORITHMS
from rollscope.teams.training import losses
from rollscope.teams.training.losses import update
from rollscope.teams.training.networks import Team

ONE = spaces.Box(-1, 1, (1,))
# One transition of two agents, each with one number to see and one to choose.
BATCH = losses.Batch(
    observations=[torch.tensor([[1.0]]), torch.tensor([[2.0]])],
    actions=[torch.tensor([[0.5]]), torch.tensor([[-1.0]])],
    rewards=torch.tensor([[1.0, -2.0]]),
    next_observations=[torch.tensor([[3.0]]), torch.tensor([[0.0]])],
    continues=torch.ones(1, 2),
)
SEEN = torch.stack(BATCH.observations)


def close(expected):
    return pytest.approx(np.array(expected), abs=2e-3)


def make(method, actions=ONE, **settings):
    """Nothing moves and nothing is clipped, unless the settings say so."""
    settings = {"hidden_dim": 16, "lr": 0.0, "tau": 0.0, "grad_clip_value": 1e6, "gamma": 0.5, **settings}
    config = next(one.config for one in METHODS if one.name == method)(env="spread", **settings)
    torch.manual_seed(0)
    return Team(ALGORITHMS[method], config, JointSpaces([ONE, ONE], [actions, actions])), config


def set_linear(stack, rows, row, slopes, bias):
    """Make one network give `slopes @ x + bias[0]` at each output; with no slopes, the constants `bias`.

    Two units at ±1000 fix the layer norm's variance, so a third passes through it, and past ReLU, unchanged.
    """
    layers = {name: block[row] for name, block in stack.layers(rows.detach()).items() if "emb" not in name}
    for values in layers.values():
        values.zero_()
    layers["fc3.bias"][0] = torch.tensor(bias)
    if slopes:
        signs, gain = torch.tensor([1.0, -1.0]), 1000 * math.sqrt(2 / 16)
        layers["fc1.weight"][2:4] = signs[:, None] * torch.tensor(slopes)
        layers["fc2.weight"][2:4, 2] = signs
        layers["fc2.bias"][0, 2:4] = -20 * signs
        for fc, ln in (("fc1", "ln1"), ("fc2", "ln2")):
            layers[f"{fc}.bias"][0, :2] = 1000 * signs
            layers[f"{ln}.weight"][0, 2], layers[f"{ln}.bias"][0, 2] = gain, 20
        layers["fc3.weight"][:, 2] = 1
        layers["fc3.bias"][0] -= 20


def set_team(team, critics, actions=(0.6, -0.8)):
    """Actors give constant actions, and target actors 0.5 and 0. A target critic is twice its critic."""
    for row, slopes in enumerate(critics):
        set_linear(team.critic, team.critic.weights, row, slopes, [0.0])
        set_linear(team.critic, team.critic.targets, row, [2 * slope for slope in slopes], [0.0])
        set_linear(team.policy, team.policy.weights, row, None, np.arctanh(np.atleast_1d(actions[row])))
        set_linear(team.policy, team.policy.targets, row, None, [math.atanh((0.5, 0.0)[row])])


def steps_of(team, config):
    """The losses, and for each optimiser step in order, which stack took it and on which gradients."""
    steps = []
    for name in ("critic", "policy", "coach"):
        if stack := getattr(team, name):

            def note(*_, name=name, stack=stack):
                steps.append((name, stack.layers(stack.weights.grad.clone())))

            stack.optimizer.register_step_pre_hook(note)
    found = update(team, BATCH, config)
    return {name: loss.numpy() for name, loss in found.items()}, steps


def last_bias(gradients):
    return gradients["fc3.bias"][:, 0].numpy()


# Slopes on (o0, o1, a0, a1).
CRITICS = ([1.0, 0.0, 2.0, 1.0], [0.0, 1.0, 3.0, -1.0])


def test_maddpg_critics_read_everyone_and_each_actor_climbs_only_its_own():
    team, config = make("maddpg")
    set_team(team, CRITICS)
    found, steps = steps_of(team, config)
    # Q = (1 + 1 - 1, 2 + 1.5 + 1) = (1, 4.5). Q' = 2·(3 + 1, 1.5) = (8, 3). Targets: (1 + 4, -2 + 1.5).
    assert found["critic_loss"] == pytest.approx([(1 - 5) ** 2, (4.5 + 0.5) ** 2], abs=0.02)
    assert found["actor_loss"] == close([-(1 + 1.2 - 0.8), -(2 + 1.8 + 0.8)])
    assert [name for name, _ in steps] == ["critic", "policy"]
    assert last_bias(steps[0][1]) == pytest.approx(np.array([[2 * -4], [2 * 5]]), abs=0.01)
    # -dQ_i/da_i · tanh'. Were critic 1 to reach actor 0, its slope of 3 would show.
    assert last_bias(steps[1][1]) == close([[-2 * (1 - 0.36)], [1 * (1 - 0.64)]])
    assert team.critic.weights.grad is None


def test_a_terminated_agent_does_not_bootstrap():
    team, _ = make("maddpg")
    set_team(team, CRITICS)
    batch = BATCH._replace(continues=torch.tensor([[0.0, 1.0]]))
    assert losses.critic_losses(team, batch, SEEN, 0.5).tolist() == pytest.approx(
        [(1 - 1) ** 2, 25], abs=0.02
    )


def test_the_output_penalty_is_on_what_goes_into_tanh():
    team, _ = make("maddpg")
    set_team(team, CRITICS)
    extra = losses.actor_losses(team, SEEN, penalty=0.5) - losses.actor_losses(team, SEEN)
    assert extra.tolist() == close([0.5 * math.log(2) ** 2, 0.5 * math.log(3) ** 2])


def test_ddpg_critics_read_their_own_pair():
    team, config = make("independent-ddpg")
    set_team(team, ([1.0, 2.0], [1.0, -1.0]))
    found, steps = steps_of(team, config)
    # Q = (2, 3). Q' = (8, 0). Targets: (5, -2).
    assert found["critic_loss"] == pytest.approx([9, 25], abs=0.02)
    assert found["actor_loss"] == close([-2.2, -2.8])
    assert last_bias(steps[1][1]) == close([[-2 * 0.64], [0.36]])


def test_the_shared_critic_reads_each_agents_own_inputs_first():
    team, config = make("sharedmaddpg")
    set_team(team, CRITICS[:1])
    found, steps = steps_of(team, config)
    # Q = o_own + 2·a_own + a_other = (1, 0.5). Both next actions are 0.5, so Q' = (9, 3),
    # and the targets are (5.5, -0.5).
    assert found["critic_loss"] == pytest.approx([4.5**2, 1], abs=0.02)
    assert found["actor_loss"] == close([-(1 + 1.8), -(2 + 1.8)])
    assert last_bias(steps[0][1]) == pytest.approx(np.array([[(2 * -4.5 + 2 * 1) / 2]]), abs=0.01)
    # The teammate's action comes from the same weights, but is held fixed: the slope is 2, not 3.
    assert last_bias(steps[1][1]) == close([[-2 * 0.64]])


def test_with_ids_the_shared_critic_reads_agents_in_their_order_and_is_told_whose_value_to_give():
    team, config = make("sharedmaddpg", agent_ids=True)
    set_team(team, CRITICS[:1])
    team.critic.layers(team.critic.weights.detach())["ids"][0, 1, 2:4] = torch.tensor([3.0, -3.0])
    found, steps = steps_of(team, config)
    # Q = o0 + 2·a0 + a1, and 3 more for agent 1: (1, 4). Q' = 9 for both, so the targets are (5.5, 2.5).
    assert found["critic_loss"] == pytest.approx([4.5**2, 1.5**2], abs=0.02)
    assert found["actor_loss"] == close([-(1 + 1.8), -(1 + 1.8 + 3)])
    # Each id learns from its own agent's error alone.
    ids = steps[0][1]["ids"][0]
    assert ((ids[:, 2] - ids[:, 3]).numpy()) == pytest.approx([2 * -4.5 / 2, 2 * 1.5 / 2], abs=0.02)
    assert last_bias(steps[1][1]) == close([[-(2 + 1) / 2 * 0.64]])


def test_teamreg_scales_the_predictor_by_lambda_1_and_the_predicted_by_lambda_2():
    team, config = make("teammaddpg", lambdat_1=0.1, lambdat_2=3.0)
    # Agent 0 does 0.6 and expects 0 of agent 1, who does -0.8 and expects 0.8 of agent 0.
    set_team(team, CRITICS, actions=([0.6, 0.0], [0.8, -0.8]))
    found, steps = steps_of(team, config)
    assert found["ts_loss"] == close([0.8**2 / 2, 0.2**2 / 2])
    assert [name for name, _ in steps] == ["critic", "policy", "policy"]
    assert last_bias(steps[1][1]) == close([[-1.28, 0], [0, 0.36]])
    assert last_bias(steps[2][1]) == close(
        [[3 * -0.2 * 0.64, 0.1 * 0.8 * 1], [0.1 * 0.2 * 0.36, 3 * -0.8 * 0.36]]
    )


def test_teamreg_on_discrete_actions_is_the_divergence_from_what_was_done():
    team, _ = make("teammaddpg", spaces.Discrete(2))
    # Outputs are [action, agent]. Agent 1 picks (1/4, 3/4), and agent 0 expects (1/2, 1/2) of it.
    set_linear(team.policy, team.policy.weights, 0, None, [0.0, 0.0, 0.0, 0.0])
    set_linear(team.policy, team.policy.weights, 1, None, [0.0, 0.0, 0.0, math.log(3)])
    errors = losses.prediction_losses(team, SEEN, 2.0, 0.0)
    assert errors.tolist() == close([(0.25 * math.log(0.5) + 0.75 * math.log(1.5)) / 2, 0])
    errors.sum().backward()
    gradients = last_bias(team.policy.layers(team.policy.weights.grad))
    assert gradients == close([[0, 2 * 0.25 / 2, 0, 2 * -0.25 / 2], [0, 0, 0, 0]])


def test_a_discrete_action_is_one_hot_with_the_gradient_of_a_softmax(monkeypatch):
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.full_like(like, 1 / math.e))  # No noise.
    team, _ = make("independent-ddpg", spaces.Discrete(2))
    for row in range(2):
        set_linear(team.policy, team.policy.weights, row, None, [0.0, math.log(3)])
        set_linear(team.critic, team.critic.weights, row, [0.0, 1.0, 5.0], [0.0])
    found = losses.actor_losses(team, SEEN)
    assert found.tolist() == close([-5, -5])
    found[0].backward()
    slope = (5 - 1) * 0.25 * 0.75
    assert last_bias(team.policy.layers(team.policy.weights.grad)) == close([[slope, -slope], [0, 0]])


def test_masks_are_drawn_in_proportion_to_their_softmax():
    torch.manual_seed(0)
    logits = torch.tensor([0.1, 0.2, 0.7]).log().expand(1, 20_000, 3)
    drawn = losses._one_hot(losses._with_gumbel_noise(logits))
    assert drawn.mean(dim=1)[0].tolist() == pytest.approx([0.1, 0.2, 0.7], abs=0.01)


def coached_team(**settings):
    team, config = make("coachmaddpg", n_masks=2, lambdac_1=0.3, lambdac_2=0.7, lambdac_3=5.0, **settings)
    set_team(team, CRITICS)
    layers = team.policy.layers(team.policy.weights.detach())
    layers["emb.weight"].zero_()
    layers["emb.bias"][:, 0] = torch.tensor([[0.0, 0.0], [0.0, math.log(3)]])
    set_linear(team.coach, team.coach.weights, 0, None, [0.0, math.log(3)])
    return team, config


def test_coachreg_takes_two_more_steps_with_their_own_scales():
    team, config = coached_team()
    found, steps = steps_of(team, config)
    assert [name for name, _ in steps] == ["critic", "policy", "policy", "coach", "policy", "coach"]
    # The coach picks (1/4, 3/4), as agent 1 does; agent 0 picks (1/2, 1/2).
    divergence = 0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    assert found["JE_loss"] == close(divergence / 2)
    agents, coach = steps[2][1], steps[3][1]
    assert agents["emb.bias"][:, 0].numpy() == close(0.3 * 2 * np.array([[0.25, -0.25], [0, 0]]) / 2)
    assert not any(gradient.any() for name, gradient in agents.items() if "emb" not in name)
    slope = 0.25 * (math.log(0.5) - divergence)
    assert last_bias(coach) == close(5 * np.array([[slope, -slope]]) / 2)

    assert found["JPGE_loss"] == close(-(1.4 + 4.6) / 2)
    # Here every critic reaches every actor: the slopes are (2 + 3)/2 and (1 - 1)/2.
    assert last_bias(steps[4][1]) == close(0.7 * 2 * np.array([[-2.5 * 0.64], [0]]))
    assert not steps[4][1]["emb.bias"].any()
    assert team.critic.weights.grad is None


def test_the_coach_learns_from_the_value_of_its_mask_at_scale_one():
    team, config = make("coachmaddpg", n_masks=2, lambdac_2=0.7)
    torch.manual_seed(1)
    _, steps = steps_of(team, config)
    torch.manual_seed(1)
    losses.critic_losses(team, BATCH, SEEN, 0.5), losses.actor_losses(team, SEEN)  # The same draws.
    (plain,) = torch.autograd.grad(losses.coached_value_loss(team, SEEN), team.coach.weights)
    assert last_bias(team.coach.layers(plain)).any()
    assert last_bias(steps[5][1]) == pytest.approx(last_bias(team.coach.layers(plain)), rel=1e-4)


def test_each_agents_gradient_is_clipped_alone_and_targets_follow():
    team, config = make("maddpg", grad_clip_value=0.5, tau=0.25)
    set_team(team, CRITICS)
    _, steps = steps_of(team, config)
    assert last_bias(steps[1][1]) == close([[-0.5], [0.36]])
    followed = 0.75 * np.arctanh([[0.5], [0]]) + 0.25 * np.arctanh([[0.6], [-0.8]])
    assert last_bias(team.policy.layers(team.policy.targets)) == close(followed)
