"""The figures in docs/demos.md. Run with `pytest -s -m slow --timeout 0 tests/imitation`."""

from dataclasses import replace

import numpy as np
import pytest

from data.recipe import breakout
from data.recipe.imitation import EXPERT, LEVEL, clone_bot, pendulum_airl
from rollscope import load_imitator, roll_out, train
from rollscope.engine.policy_loaders import load_policy
from rollscope.imitation.airl import pair_accuracy
from rollscope.learning.episode_sets import stream_transitions
from rollscope.policies.protocol import PolicyInput

pytestmark = pytest.mark.slow
CAP = 400


def imitate(method, **options):
    return load_imitator(train(method, **options)[0])


def reported(trial):
    means = {role: one.mean for role, one in trial.rollouts.items()}
    print(f"\n{trial.record.method} on {trial.record.env.id}: {trial.headline()}", trial.success_rates)
    print(*(f"  {role}: {m.value:.4g} ({m.low:.4g} to {m.high:.4g})" for role, m in means.items()), sep="\n")
    return trial


@pytest.fixture(scope="module")
def breakout_expert():
    breakout.main()
    return breakout.FOLDER / f"{breakout.ENV_ID}.zip"


def test_a_clone_follows_go_to_locals_missions(tmp_path):
    rates = reported(clone_bot(LEVEL, tmp_path).evaluate(episodes=500)).success_rates
    assert rates["learner"] >= max(0.75, rates["wrong mission"] + 0.3)


def test_airl_closes_most_of_the_gap_on_pendulum(tmp_path):
    gaps = [reported(pendulum_airl(tmp_path, seed).evaluate(episodes=100)).gap_closed for seed in range(3)]
    assert min(gaps) >= 0.8


def test_a_clone_solves_go_to_obj(tmp_path):
    clone = clone_bot("BabyAI-GoToObj-v0", tmp_path, episodes=2000, steps=600)
    assert reported(clone.evaluate(episodes=500)).success_rates["learner"] >= 0.95


def test_a_clone_matches_its_demonstrator_on_pendulum(tmp_path):
    trial = reported(imitate("bc", demos=EXPERT, out=tmp_path).evaluate(episodes=100))
    # Returns here are costs, so 90% as good means a cost of at most 1 / 0.9 times as much.
    assert trial.target.value / trial.rollouts["learner"].mean.value >= 0.9


def test_a_clone_beats_random_on_breakout(breakout_expert, tmp_path):
    clone = imitate("bc", demos=breakout_expert, out=tmp_path, demo_episodes=30, max_steps=CAP, steps=2000)
    rollouts = reported(clone.evaluate(max_steps=CAP)).rollouts
    assert rollouts["learner"].mean.low > rollouts["random"].mean.high


def test_airls_discriminator_tells_fresh_expert_steps_from_random_ones_on_breakout(breakout_expert, tmp_path):
    options = {
        "steps": 4096,
        "discriminator_steps": 25,
        "discriminator_batch_size": 32,
        "epochs": 1,
        "checks": 1,
    }
    run = imitate(
        "airl",
        demos=breakout_expert,
        out=tmp_path,
        demo_episodes=30,
        max_steps=CAP,
        check_episodes=1,
        **options,
    )
    own, expert, random = roll_out(run, breakout_expert, "random", episodes=4, seed=500_000, max_steps=CAP)
    policy, f = load_policy(replace(own.record.spec, mode="greedy")), run.reward(shaped=True).model

    def logits(rollout):
        for episode in rollout.episodes():
            for steps in stream_transitions(episode, rollout.record.spec.env):
                size = len(steps)
                step = PolicyInput(
                    observations=steps.states, starts=np.ones(size, bool), rngs=[None] * size, greedy=True
                )
                yield f.of(steps) - np.log(
                    policy.act(step).signals["probabilities"][range(size), steps.actions]
                )

    high, low = (np.concatenate(list(logits(rollout))) for rollout in (expert, random))
    accuracy = (np.mean(high > 0) + np.mean(low < 0)) / 2
    print(f"\n{len(high)} expert and {len(low)} random steps: accuracy {accuracy:.3f}")
    print(f"  pairs in order: {pair_accuracy(high, low):.3f}")
    assert accuracy >= 0.75
