import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import SAC
from torch.distributions import Normal, kl_divergence

from rollscope.envs.batch import symmetric_box
from rollscope.hierarchy.options import KlConfig
from rollscope.hierarchy.partner_envs import DiscriminatorEnv
from rollscope.hierarchy.training.dsac import (
    MotionBuffer,
    PayBonus,
    TrainDiscriminator,
    bonus_weight,
    discriminator_learning_rate,
    discriminator_loss,
    imitation_bonus,
)
from rollscope.hierarchy.training.kl_finetune import (
    RememberingBuffer,
    hold_actor_near_start,
    kl_coefficient,
    kl_term,
)
from rollscope.learning.saved_state import SavedRun
from rollscope.learning.sb3_runs import BatchVecEnv

LEARNER = (torch.tensor([[1.0, 0.0]]), torch.tensor([[1.0, 1.0]]).log())
SOURCE = (torch.tensor([[0.0, 0.0]]), torch.tensor([[2.0, 1.0]]).log())


def test_discriminator_loss_labels_the_learner_high():
    loss = discriminator_loss(torch.tensor([0.75, 0.95]), torch.tensor([0.45, 0.05]))
    assert loss.item() == pytest.approx((0.2**2 + 0.4**2) / 4)


def test_the_bonus_grows_as_the_learner_passes_for_the_expert():
    bonus = imitation_bonus(torch.tensor([1.0, 0.5, 0.0]))
    assert bonus.tolist() == pytest.approx([0, 2 * math.log(2), 10], abs=1e-5)


def test_discriminator_schedules():
    assert [bonus_weight(elapsed, True) for elapsed in (0, 0.5, 0.9)] == [0.5, 0.25, 0.1]
    assert bonus_weight(0.9, False) == 0.5
    assert [discriminator_learning_rate(elapsed, 0.5) for elapsed in (0, 0.25, 0.6)] == [5e-4, 2.5e-4, 0]


def motion_buffer():
    batch = SimpleNamespace(count=1, learner_motions=np.ones((1, 6)), expert_motions=-np.ones((1, 6)))
    buffer = MotionBuffer(8, symmetric_box(1), symmetric_box(1), "cpu", batch=batch)
    for _ in range(8):
        buffer.add(*np.zeros((3, 1, 1)), np.array([3.0]), np.zeros(1), [{}])
    return buffer


def test_the_bonus_comes_from_the_discriminator_as_it_is_when_drawn():
    buffer = motion_buffer()
    buffer.motions.weight = 0.25
    last = buffer.motions.discriminator[-2].requires_grad_(False)
    last.weight.zero_()
    for logit, probability in ((0, 0.5), (-math.log(3), 0.25)):
        last.bias.fill_(logit)
        expected = 0.75 * 3 + 0.25 * -2 * math.log(probability)
        assert buffer.sample(1).rewards.item() == pytest.approx(expected, abs=1e-5)


def test_ppo_is_paid_the_bonus_of_the_step_that_it_has_just_taken():
    batch, twin = (DiscriminatorEnv("car").make_batch(3) for _ in range(2))
    env, plain = PayBonus(BatchVecEnv(batch, 2, 0), batch, SavedRun(None), 0), BatchVecEnv(twin, 2, 0)
    env.motions.weight = 0.25
    env.reset(), plain.reset()
    for _ in range(3):
        paid, own = (one.step(np.ones((3, 2)))[1] for one in (env, plain))
        verdicts = env.motions.judge(twin.learner_motions.astype("f4")).detach().numpy()[:, 0]
        assert paid == pytest.approx(0.75 * own + 0.25 * -2 * np.log(verdicts), abs=1e-5)


@pytest.mark.parametrize(("step", "weight", "learns"), [(100, 0, True), (300, 0.35, True), (600, 0.2, False)])
def test_the_discriminator_learns_until_its_stop_and_pays_from_step_200(step, weight, learns):
    torch.manual_seed(0)
    buffer = motion_buffer()
    model = SimpleNamespace(replay_buffer=buffer, gradient_steps=20)
    callback = TrainDiscriminator(model, 1000, decay=True, stop=0.5, seed=0)
    callback.num_timesteps = step

    def gap():
        return (buffer.motions.judge(np.ones(6, "f4")) - buffer.motions.judge(-np.ones(6, "f4"))).item()

    before = gap()
    callback.on_rollout_end()
    assert buffer.motions.weight == pytest.approx(weight)
    assert gap() > before if learns else gap() == before


@pytest.mark.parametrize(
    ("form", "expected"),
    [("regular", math.log(2) + 2 / 8 - 0.5), ("backwards", -math.log(2) + 5 / 2 - 0.5), ("mean", 1)],
)
def test_kl_forms_by_hand(form, expected):
    assert kl_term(form, LEARNER, SOURCE).item() == pytest.approx(expected)


def test_kl_agrees_with_torch():
    one, other = torch.randn(2, 2, 5, 3, generator=torch.Generator().manual_seed(0))
    reference = kl_divergence(Normal(one[0], one[1].exp()), Normal(other[0], other[1].exp()))
    assert kl_term("regular", one, other).item() == pytest.approx(
        reference.sum(dim=1).mean().item(), rel=1e-5
    )


@pytest.mark.parametrize(("decay", "expected"), [(True, [0.01, 0.005, 1e-7]), (False, [0.01, 0.01, 0])])
def test_kl_schedule(decay, expected):
    config = KlConfig(env="car", kl_coef=0.01, kl_stop=0.5, kl_decay=decay)
    assert [kl_coefficient(elapsed, config) for elapsed in (0, 0.25, 0.5)] == pytest.approx(expected)


def test_the_kl_gradient_joins_the_actors_and_is_clipped():
    def gradient_on_mean_bias(coefficient):
        model = SAC(
            "MlpPolicy",
            gym.make("Pendulum-v1"),
            replay_buffer_class=RememberingBuffer,
            buffer_size=8,
            seed=0,
            policy_kwargs={"net_arch": [4]},
        )
        model.learn(4)
        hold_actor_near_start(model, KlConfig(env="car", kl_type="mean", kl_coef=coefficient))
        model.actor.mu.bias.data += 0.5
        model.train(1, batch_size=4)
        gradients = [parameter.grad.ravel() for parameter in model.actor.parameters()]
        return model.actor.mu.bias.grad.item(), torch.cat(gradients).norm().item()

    # The derivative of 0.1 * (μ - μe)² at a gap of 0.5.
    assert gradient_on_mean_bias(0.1)[0] - gradient_on_mean_bias(0)[0] == pytest.approx(0.1, abs=1e-5)
    assert gradient_on_mean_bias(1000)[1] == pytest.approx(20, rel=1e-4)
