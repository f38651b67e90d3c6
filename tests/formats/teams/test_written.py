"""Run folders that the authors' own programs wrote (written/make.py), with those programs' actions."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rollscope
from rollscope.envs.teams.catalog import joint_spaces
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.scan import scan_paths
from rollscope.formats.teams.seats import load_team
from rollscope.policies.protocol import PolicyInput
from rollscope.rollout_options import Overrides

ALGORITHMS = {
    "baselines": "MADDPG",
    "shared": "SharedMADDPG",
    "team": "TeamMADDPG",
    "coach": "CoachMADDPG",
    "bounce": "MADDPG",
}


@pytest.mark.parametrize(("name", "algorithm"), ALGORITHMS.items())
def test_a_team_acts_as_in_the_program_that_trained_it(name, algorithm, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("written") / f"{name}.zip", tmp_path)
    (item,) = (one for one in scan_paths([tmp_path / "storage"]) if one.kind == "checkpoint")
    plan, expected = plan_agent(item, Overrides()), np.load(tmp_path / "expected.npz")
    assert item.algorithm == algorithm
    assert plan.env.kwargs.get("time_as_offset", False) == (name == "bounce")
    seen = np.hstack(expected["observations"])
    step = PolicyInput(observations=seen, starts=np.ones(6, bool), rngs=[None] * 6, greedy=True)
    actions = load_team(plan.policy, joint_spaces(plan.env), plan.env.id).act(step).actions
    np.testing.assert_allclose(actions, np.hstack(expected["actions"]), atol=1e-5)


def test_the_authors_bounce_adds_the_time_to_each_number_a_step_late():
    views = []
    for as_offset in (False, True):
        env = rollscope.parallel_env("bounce", time_as_offset=as_offset)
        env.reset(seed=0)
        for _ in range(3):
            seen, *_ = env.step(dict.fromkeys(env.agents, np.array([0.5, -0.5], np.float32)))
        views.append(seen[env.agents[0]])
    assert views[0][10] == pytest.approx(0.03)
    np.testing.assert_allclose(views[1], views[0][:10] + 0.02, atol=1e-6)
