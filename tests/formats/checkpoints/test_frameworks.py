"""Against files that each trainer wrote, and its own actions: see `frameworks/make.py`."""

import json
import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import rollscope
from rollscope.engine.policy_loaders import load_policy
from rollscope.errors import FormatError
from rollscope.formats.plan import QuestionError
from tests.engine.test_readings import TRAINERS, planned
from tests.formats.checkpoints.agents import Payload, act, item_at, plan, policy_of

CASES = Path(__file__).parent / "frameworks"
RSL_RL = "elu,linear,unscaled,scaled,obs_clip=0,obs_epsilon=0.01"
NAMES = sorted(path.parent.name for path in CASES.glob("*/expected.json"))


@pytest.fixture
def copied(tmp_path):
    def copy(name):
        folder = shutil.copytree(CASES / name, tmp_path / "run")
        for packed in folder.glob("*.xz"):
            packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        return folder

    return copy


def twice(observation):
    if isinstance(observation, dict):
        return {"image": np.uint8([observation["image"]] * 2), "mission": [observation["mission"]] * 2}
    return np.float32([observation] * 2)


@pytest.mark.parametrize("name", NAMES)
def test_an_episodes_actions_equal_the_trainers_own_whatever_was_played_before(name, copied):
    expected = json.loads((CASES / name / "expected.json").read_text())
    policy = policy_of(plan(copied(name), env=expected["env"]))
    state = act(policy, twice(expected["observations"][-1])).state
    for time, observation in enumerate(expected["observations"]):
        output = act(policy, twice(observation), starts=[time == 0, False], state=state)
        state = output.state
        assert output.actions.ravel()[0] == pytest.approx(expected["actions"][time], abs=1e-5)
        if "values" in expected:
            assert output.signals["value"][0] == pytest.approx(expected["values"][time], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "listed", "mode"),
    [
        ("d3rlpy_cql", ("DISCRETE CQL", None, None, 20), None),
        ("rsl_rl_2", ("PPO", None, 42, 2 * 8 * 4), None),
        ("rl_games_gru", ("PPO", "CartPole-v1", 7, 64), "greedy"),
        ("sbx_tqc", ("TQC", None, 3, 0), None),
        ("rllib_ppo", ("PPO", "Pendulum-v1", 9, None), "greedy"),
        ("sample_factory_lstm", ("APPO", "Pendulum-v1", 5, 4096), "sample"),
        ("rl_starter_files_text", ("PPO", "MiniGrid-GoToDoor-5x5-v0", 4, 32), "sample"),
    ],
)
def test_the_env_seed_and_step_come_from_the_config(name, listed, mode, copied):
    item = item_at(folder := copied(name))
    assert (item.algorithm, item.env, item.seed, item.step, item.run) == (*listed, str(folder))
    assert mode is None or plan(folder).default_mode == mode


def test_tianshous_log_and_skrls_config_give_the_env_and_seed(tmp_path):
    shutil.copy(TRAINERS / "CartPole-v1/tianshou_dqn/policy.pth", tmp_path)
    shutil.copy(CASES / "tianshou_events", tmp_path / "events.out.tfevents.1")
    item = item_at(tmp_path / "policy.pth")
    assert (item.env, item.seed) == ("CartPole-v1", 11)
    item = item_at(TRAINERS / "Pendulum-v1/skrl_ppo")
    assert (item.seed, item.step) == (0, 256)


@pytest.mark.parametrize(
    ("name", "deviation"),
    [
        ("rsl_rl_2", lambda saved: saved["model_state_dict"]["std"]),
        ("rl_games", lambda saved: saved["model"]["a2c_network.sigma"].exp()),
        ("sample_factory", lambda saved: saved["model"]["action_parameterization.learned_stddev"].exp()),
    ],
)
def test_a_gaussian_has_the_saved_spread(name, deviation):
    agent = plan(CASES / name, env="Pendulum-v1")
    gaussian = torch.distributions.Normal(0, deviation(torch.load(agent.item.path, weights_only=False)))
    output = act(policy_of(agent), twice([1, 0, 0]), greedy=False)
    assert output.signals["entropy"][0] == pytest.approx(gaussian.entropy().item(), abs=1e-5)
    assert output.actions[0] != output.actions[1]


def test_they_roll_out_with_no_flags():
    rollouts = rollscope.roll_out(CASES / "sample_factory_gru", CASES / "rllib_dqn", episodes=2)
    assert [len(rollout.returns) for rollout in rollouts] == [2, 2]


def test_a_recurrent_network_without_its_config_is_refused_with_what_is_missing(copied):
    shutil.rmtree((folder := copied("rsl_rl_6_gru")) / "params")
    assert "agent.yaml" in item_at(folder).problem
    with pytest.raises(FormatError, match=r"agent\.yaml"):
        plan(folder, env="Pendulum-v1")


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("rsl_rl_2", RSL_RL),
        ("rsl_rl_6", RSL_RL),
        ("rl_games", "elu,linear,bounds,scaled,obs_clip=5,obs_epsilon=1e-5"),
    ],
)
def test_a_plain_network_without_its_config_is_bare_weights_with_its_scaler(name, reading, copied, tmp_path):
    shutil.rmtree((folder := copied(name)) / "params")
    expected = json.loads((folder / "expected.json").read_text())
    policy = load_policy(planned(folder, tmp_path, env=expected["env"], reading=reading).spec)
    actions = act(policy, np.float32(expected["observations"])).actions
    np.testing.assert_allclose(actions.ravel(), expected["actions"], atol=1e-5)


@pytest.mark.parametrize(
    ("tensor", "named"), [(torch.ones(8, 8), "gate.weight"), (torch.ones(8, 3, 2, 2), "convolutional")]
)
def test_a_tensor_that_has_no_place_is_refused(tensor, named, copied):
    path = copied("rsl_rl_6") / "model_1.pt"
    saved = torch.load(path)
    saved["actor_state_dict"]["gate.weight"] = tensor
    torch.save(saved, path)
    assert named in item_at(path).problem


def test_an_rllib_module_away_from_its_connectors_asks_about_normalisation(tmp_path):
    (module,) = (CASES / "rllib_ppo").glob("**/default_policy")
    with pytest.raises(QuestionError):
        plan(shutil.copytree(module, tmp_path / "module"), env="Pendulum-v1")


@pytest.mark.parametrize("name", ["model.d3", "module_state.pkl"])
def test_a_file_that_would_run_code_is_refused(name, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps({"torch": Payload(tmp_path / "ran")}))
    assert name in item_at(tmp_path).problem
    assert not (tmp_path / "ran").exists()


def test_rl_games_divides_bytes_by_255(copied):
    policy, seen = policy_of(plan(copied("rl_games"), env="Pendulum-v1")), np.uint8([[10, 200, 90]])
    assert act(policy, seen).actions == act(policy, np.float32(seen) / 255).actions
    assert act(policy, seen).actions != act(policy, np.float32(seen)).actions
