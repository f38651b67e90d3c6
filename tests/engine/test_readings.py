"""Bare weights get their trainer's own actions and the published score, or a question."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rollscope
from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.errors import UsageError
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint
from tests.formats.checkpoints.agents import act

TRAINERS = Path(__file__).parents[1] / "formats" / "checkpoints" / "trainers"
# Tianshou, TorchRL and CleanRL record no reading, and these are too little trained for a trial to tell.
TOLD = {
    "tianshou_ddpg": "relu,tanh,bounds",
    "tianshou_sac": "relu,tanh,bounds,before",
    "tianshou_dqn": "relu",
    "tianshou_dueling": "relu",
}
TOLD |= {"tianshou_ppo": "relu,linear,bounds", "cleanrl_dqn": "relu", "cleanrl_c51": "relu,atoms"}
TOLD |= {"torchrl_sac": "relu,tanh,bounds", "torchrl_ppo": "tanh,tanh,bounds", "torchrl_dqn": "tanh"}
TOLD |= {"cleanrl_ppo": "tanh", "cleanrl_ppo_continuous": "tanh,linear,unscaled"}
TOLD |= {f"cleanrl_{name}_continuous": "relu,tanh,saved" for name in ("ddpg", "td3", "sac")}
NOT_ONE_CHAIN = ("d3rlpy_bcq", "d3rlpy_discrete_bcq")


def planned(path, root, **overrides):
    items = [one for one in scan_paths([path]) if one.kind == "checkpoint"]
    item = next((one for one in items if not one.problem), items[0])
    return plan_checkpoint(item, Overrides(**overrides), RolloutOptions(), root)


def cases(*, runs):
    found = sorted(TRAINERS.glob("*/*/actions.json"))
    return [
        pytest.param(one.parent, id=one.parent.name)
        for one in found
        if (one.parent.name in NOT_ONE_CHAIN) != runs
    ]


@pytest.mark.parametrize("folder", cases(runs=True))
def test_actions_equal_the_trainers_own(folder, tmp_path):
    expected = json.loads((folder / "actions.json").read_text())
    raw = {"statistics": "none"} if folder.name == "cleanrl_ppo_continuous" else {}
    spec = planned(folder, tmp_path, env=folder.parent.name, reading=TOLD.get(folder.name), **raw).spec
    actions = act(load_policy(spec), np.array(expected["observations"], np.float32)).actions
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


def test_cleanrls_continuous_ppo_asks_for_the_statistics_that_it_never_saves(tmp_path):
    with pytest.raises(QuestionError, match=r"CleanRL.*\n.*--statistics"):
        planned(TRAINERS / "Pendulum-v1/cleanrl_ppo_continuous", tmp_path)


@pytest.mark.parametrize("folder", cases(runs=False))
def test_a_policy_of_several_networks_is_refused(folder, tmp_path):
    with pytest.raises(UsageError):
        planned(folder, tmp_path, env=folder.parent.name)


# The means in the corpus's README. Box2D amplifies rounding, so there the slack is the error of a mean.
PUBLISHED = [
    pytest.param("tianshou/log/CartPole-v1/dqn", 294, 1),
    pytest.param("tianshou/log/CartPole-v1/discrete_sac", 193, 1),
    pytest.param("tianshou/log/CartPole-v1/pg", 9.4, 0.06),
    pytest.param("tianshou/log/CartPole-v1/ppo", 10.0, 0.06),
    pytest.param("tianshou/log/Pendulum-v1/ppo_con", -1541, 1),
    pytest.param("tianshou/log/Pendulum-v1/sac", -170, 1),
    pytest.param("tianshou/log/Pendulum-v1/ddpg", -468, 1),
    pytest.param("ppo-pytorch/PPO_preTrained/CartPole-v1", 500, 0),
    pytest.param("ppo-pytorch/PPO_preTrained/LunarLander-v2", 236, 30, marks=pytest.mark.slow),
    pytest.param("td3-pytorch/preTrained/LunarLanderContinuous-v2", 266, 25, marks=pytest.mark.slow),
]
WALKER, ASKS = "ppo-pytorch/PPO_preTrained/BipedalWalker-v2", "tianshou/log/Pendulum-v1/td3"


def test_every_published_agent_is_held_to_its_score(corpus):
    found = {Path(one.path).parent for one in scan_paths([corpus / "wild"]) if one.kind == "checkpoint"}
    assert found == {corpus / "wild" / one for one in (WALKER, ASKS, *(one.values[0] for one in PUBLISHED))}


@pytest.mark.parametrize(("folder", "mean", "slack"), PUBLISHED)
def test_published_weights_score_as_a_plain_forward_pass(folder, mean, slack, corpus):
    [rollout] = rollscope.roll_out(corpus / "wild" / folder)
    assert rollout.mean.value == pytest.approx(mean, abs=slack)
    assert sum("bare weights were read as" in note for note in rollout.notes) == 1
    assert not folder.startswith("tianshou") or rollout.proof.logged is not None


@pytest.mark.slow
def test_a_continuous_actor_with_no_spread_needs_only_its_env(corpus):
    [rollout] = rollscope.roll_out(corpus / "wild" / WALKER, env="BipedalWalker-v3")
    spec, saved = rollout.record.spec, torch.load(next((corpus / "wild" / WALKER).iterdir()))
    [episode] = run_episodes(load_policy(spec), spec, [0])
    values = torch.tensor(episode.observations[: len(episode.actions)])
    for place in (0, 2, 4):
        values = (values @ saved[f"actor.{place}.weight"].T + saved[f"actor.{place}.bias"]).tanh()
    np.testing.assert_allclose(episode.actions, values, atol=1e-5)
    # Rounding alone moves a plain forward pass from 145 with torch to 211 with NumPy, both in float32.
    assert rollout.mean.value == pytest.approx(230, abs=100)


def test_an_open_reading_is_asked_and_the_pick_is_remembered_until_auto(corpus, tmp_path, command):
    run = shutil.copytree(corpus / "wild" / ASKS, tmp_path / "Pendulum-v1")

    def rolled(*flags):
        code, document, _ = command("rollout", run, "--json", *flags)
        return code, document["rollouts"][0]

    code, asked = rolled()
    offered = {one["arguments"]["reading"]: one["trial_score"] for one in asked["answers"]}
    assert (code, asked["returns"]) == (1, []) and {"relu,tanh,twice", "relu,tanh,bounds"} <= offered.keys()
    for flags in (("--reading", "relu,tanh,twice"), ()):
        code, rollout = rolled(*flags)
        assert (code, rollout["mean"]) == (0, pytest.approx(-631, abs=1))
    assert rolled("--action-scale", "bounds")[1]["mean"] == pytest.approx(-601, abs=1)
    assert rolled()[1]["mean"] == pytest.approx(-631, abs=1)
    assert rolled("--reading", "auto")[0] == 1


def test_a_run_is_asked_about_once_and_its_reading_is_told_once(corpus, tmp_path, command):
    (run := tmp_path / "Pendulum-v1").mkdir()
    for step in (100, 200):
        shutil.copyfile(corpus / "wild/tianshou/log/Pendulum-v1/td3/policy.pth", run / f"policy_{step}.pth")
    assert command("rollout", run)[1].count("--reading relu,tanh,twice") == 1
    assert command("rollout", run, "--reading", "relu,tanh,twice")[1].count("read as relu layers") == 1


def test_a_tensor_on_the_way_to_the_actions_is_never_ignored(tmp_path):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).state_dict()
    for extra in ({"input_gain": torch.ones(4)}, {"obs_mean": torch.ones(4)}, {"action_low": torch.ones(2)}):
        torch.save({**layers, **extra}, path := tmp_path / "CartPole-v1.pt")
        with pytest.raises(UsageError, match=next(iter(extra))) as refusal:
            planned(path, tmp_path, reading="relu")
        assert not isinstance(refusal.value, QuestionError)
