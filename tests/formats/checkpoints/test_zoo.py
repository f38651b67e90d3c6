"""Agents that other people published, against the returns of stock Stable-Baselines3."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from gymnasium import spaces

from rollscope.envs.packages import package_for
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.planning import agent_facts, fitting_envs
from rollscope.formats.checkpoints.sb2 import describe_sb2
from rollscope.rollout_options import Overrides
from rollscope.specs import FileRef, PolicySpec
from tests.formats.checkpoints.agents import act, item_at, load_for, plan, play

GOAL_ENV = """
    import gymnasium as gym
    import numpy as np

    class Goal(gym.Env):
        sizes = {"observation": 10, "achieved_goal": 3, "desired_goal": 3}
        observation_space = gym.spaces.Dict({k: gym.spaces.Box(-9, 9, (n,)) for k, n in sizes.items()})
        action_space = gym.spaces.Box(-1, 1, (4,))

        def reset(self, seed=None, options=None):
            self.hand = np.array([1.34, 0.75, 0.53])
            self.goal = self.hand + np.random.default_rng(seed).uniform(-0.15, 0.15, 3)
            return self.observe(), {}

        def step(self, action):
            self.hand = self.hand + 0.03 * action[:3]
            return self.observe(), -np.linalg.norm(self.hand - self.goal), False, False, {}

        def observe(self):
            state = np.append(self.hand, np.zeros(7))
            return {"observation": state, "achieved_goal": self.hand, "desired_goal": self.goal}
"""


def expectations(corpus, *, classic):
    for folder, expected in json.loads((corpus / "zoo-expected.json").read_text()).items():
        if (package_for(expected["run_on"]) is None) == classic:
            planned = plan(corpus / "zoo" / folder / expected["checkpoint"])
            assert (planned.item.env, planned.env.id) == (expected["trained_on"], expected["run_on"])
            assert planned.item.problem is None and planned.statistics in ("unused", "matched")
            yield folder, planned, np.array(expected["returns"])


def returns(planned, count):
    return np.array([episode.true_return for episode in play(planned, range(count))])


def test_classic_control_agents_match_episode_by_episode(corpus):
    matching = {
        folder: np.isclose(returns(planned, 20), expected, rtol=1e-3, atol=1e-4).sum()
        for folder, planned, expected in expectations(corpus, classic=True)
    }
    assert len(matching) == 13 and min(matching.values()) >= 19, matching


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_simulated_agents_match_within_sampling_error(corpus, count):
    pytest.importorskip("Box2D")
    errors = {
        folder: abs(returns(planned, count).mean() - expected.mean())
        / (expected.std() * np.sqrt(1 / count + 1 / 20))
        for folder, planned, expected in expectations(corpus, classic=False)
    }
    assert len(errors) == 9 and max(errors.values()) < 3, errors


def test_each_forgotten_step_would_have_cost_the_score(corpus):
    ant = corpus / "zoo/trpo/Ant-v3_1/Ant-v3.zip"
    assert any("Contact forces" in note for note in plan(ant).notes)
    assert plan(ant, env="Ant-v4").env == plan(ant).env
    for alternative in plan(ant).alternatives:
        assert returns(plan(ant, **vars(alternative.overrides)), 1) < 2000, alternative.label
    assert len(plan(ant).alternatives) == 2


@pytest.mark.parametrize(
    ("path", "kind", "algorithm", "env", "needs"),
    [
        ("zoo/a2c/HopperBulletEnv-v0_1", "checkpoint", "A2C", "HopperBulletEnv-v0", "pip install pybullet"),
        (
            "zoo/her/FetchReach-v1_1",
            "checkpoint",
            "SAC+HER",
            "FetchReach-v1",
            "pip install gymnasium-robotics",
        ),
        ("zoo/ppo/BreakoutNoFrameskip-v4_1", "run", "PPO", "BreakoutNoFrameskip-v4", "no checkpoint"),
        (
            "legacy/FetchPush-v1.zip",
            "checkpoint",
            "SAC+HER",
            "FetchPush-v1",
            "pip install gymnasium-robotics",
        ),
        ("legacy/antbullet_vanilla_ppo2_6e7", "checkpoint", "PPO2", None, "28 inputs and gives 8 continuous"),
    ],
)
def test_awkward_files_are_listed_with_what_they_need(corpus, path, kind, algorithm, env, needs):
    if env and "pip" in needs and package_for(env).installed:
        pytest.skip("Its simulator is installed here.")
    item = item_at(corpus / path)
    assert (item.kind, item.algorithm, item.env) == (kind, algorithm, env)
    assert needs in item.problem
    if kind == "run":
        with pytest.raises(FormatError, match=needs):
            plan(corpus / path)
    else:
        facts = {fact.name: fact.value for fact in agent_facts(item, Overrides())}
        assert facts["Observations"].startswith("Box(") and "Cannot run" in facts


def test_the_first_version_of_her_steers_a_hand_to_its_goal(corpus, own_module):
    planned = plan(corpus / "zoo/her/FetchReach-v1_1", env=f"{own_module(GOAL_ENV)}:Goal")
    for episode in play(planned, range(3), max_steps=30):
        assert -episode.rewards[-1] < 0.05 < -episode.rewards[0]


def test_a_published_stable_baselines_2_actor_against_plain_numpy(corpus):
    path = corpus / "legacy/FetchPush-v1.zip"
    agent = describe_sb2(path, Overrides())
    spec = PolicySpec(kind="sb2", files={"weights": FileRef.of(path)}, options=agent.options)
    observations = np.random.default_rng(0).normal(0, 0.05, (4, 31))
    saved = np.load(io.BytesIO(zipfile.ZipFile(path).read("parameters")))
    values = observations
    for layer, activation in (("fc0", lambda x: x.clip(0)), ("fc1", lambda x: x.clip(0)), ("dense", np.tanh)):
        values = activation(values @ saved[f"model/pi/{layer}/kernel:0"] + saved[f"model/pi/{layer}/bias:0"])
    policy = load_for(spec, agent.observation_space, spaces.Box(-1, 1, (4,)))
    np.testing.assert_allclose(act(policy, observations).actions, values, atol=1e-5)


def test_facts_name_their_sources(corpus):
    item = item_at(corpus / "zoo/ppo/Swimmer-v3_1")
    facts = {fact.name: (fact.value, fact.source) for fact in agent_facts(item, Overrides())}
    assert facts["Wrapper"] == ("time_feature", "config.yml")
    assert facts["Runs on"] == ("Swimmer-v4", "args.yml")
    assert facts["Normalisation"] == ("matched", "vecnormalize.pkl")
    assert facts["gamma"] == ("0.9999", "Swimmer-v3.zip")


def test_fitting_envs_start_with_its_own(corpus):
    fitting = fitting_envs(item_at(corpus / "zoo/sac/HalfCheetah-v3_1"))
    assert fitting == ["HalfCheetah-v4", "HalfCheetah-v5", "Walker2d-v4", "Walker2d-v5"]


def test_scanning_needs_no_gymnasium_and_planning_no_torch_and_both_are_silent(corpus, tmp_path):
    pytest.importorskip("Box2D")
    script = """
import sys, pathlib
from rollscope.formats.scan import scan_paths
items = [item for item in scan_paths([pathlib.Path(sys.argv[1])]) if item.kind == "checkpoint"]
assert len(items) == 6 and "gymnasium" not in sys.modules
from rollscope.formats.checkpoints.planning import Overrides, plan_agent
plans = [plan_agent(item, Overrides()) for item in items]
assert "torch" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", script, corpus / "zoo/ppo"], capture_output=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, b"", []), done.stderr
