from dataclasses import replace

import pytest
from gymnasium import spaces

from rollscope.engine.prefix import branch_at
from rollscope.engine.running import run_episodes
from rollscope.errors import EpisodeError
from rollscope.policies.baselines import FunctionPolicy, RandomPolicy
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec

SPEC = RolloutSpec(policy=PolicySpec(kind="random"), env=EnvSpec(id="Pendulum-v1"), max_steps=20)
POLICY = RandomPolicy(spaces.Box(-2, 2, (1,)))


def branched(episode, *wrappers, seed=7):
    start = WrapperSpec(name="fixed_start", kwargs={"seed": seed})
    return replace(SPEC, env=replace(SPEC.env, wrappers=(*wrappers, start)), branch=branch_at(episode, 10))


def test_the_frame_stack_is_full_at_the_hand_over():
    [original], seen = run_episodes(POLICY, SPEC, [7]), []
    spec = branched(original, WrapperSpec(name="frame_stack", kwargs={"n_stack": 3}))
    [again] = run_episodes(FunctionPolicy(lambda stack: seen.append(stack) or [0.0]), spec, [100])
    assert (seen[10] == original.observations[8:11].ravel()).all()
    assert (again.actions[:10] == original.actions[:10]).all() and not again.actions[10:].any()


def test_first_steps_that_lead_elsewhere_are_refused():
    [original] = run_episodes(POLICY, SPEC, [7])
    skipping = WrapperSpec(name="frame_skip", kwargs={"skip": 2})
    for spec in (branched(original, seed=8), branched(original, skipping)):
        with pytest.raises(EpisodeError, match="10 actions"):
            run_episodes(POLICY, spec, [7])
