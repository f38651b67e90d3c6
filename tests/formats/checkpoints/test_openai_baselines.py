"""Against files that TensorFlow and joblib wrote, and the outputs that TensorFlow computed."""

import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollscope.errors import FormatError, MismatchError
from rollscope.formats.checkpoints.tf_saver import read_index
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from tests.formats.checkpoints.agents import act, item_at, plan, play, policy_of

WRITTEN = Path(__file__).parent / "written_by_tensorflow"
EXPECTED = dict(np.load(WRITTEN / "expected.npz"))
FRAMES = (np.arange(2 * 84 * 84 * 4) % 251).astype(np.uint8).reshape(2, 84, 84, 4)
STATES = np.float32([[0.6, -0.8, 1.0], [-1.0, 0.0, -3.0]])


@pytest.mark.parametrize("form", [".index", "_dict", "_list"])
def test_the_cnn_computes_what_tensorflow_did(form):
    planned = plan(WRITTEN / f"cnn{form}", env="BreakoutNoFrameskip-v4")
    assert [wrapper.name for wrapper in planned.env.wrappers] == ["baselines_atari"]
    signals = act(policy_of(planned), FRAMES).signals
    np.testing.assert_allclose(signals["probabilities"], EXPECTED["cnn_policy"], rtol=1e-3)
    np.testing.assert_allclose(signals["value"], EXPECTED["cnn_value"], atol=1e-4)


@pytest.mark.parametrize("form", [".index", "_dict", "_list"])
def test_the_mlp_computes_what_tensorflow_did(form):
    with pytest.raises(QuestionError, match="--statistics none"):
        plan(WRITTEN / f"mlp{form}", env="Pendulum-v1")
    planned = plan(WRITTEN / f"mlp{form}", env="Pendulum-v1", statistics="none")
    output = act(policy_of(planned), STATES)
    np.testing.assert_allclose(output.actions, EXPECTED["mlp_policy"], atol=1e-6)
    np.testing.assert_allclose(output.signals["value"], EXPECTED["mlp_value"], atol=1e-6)


def test_each_checkpoint_takes_its_own_env_stat(tmp_path):
    for name, mean in (("00050", 5.0), ("00100", 1.0)):
        shutil.copy(WRITTEN / "mlp_dict", tmp_path / name)
        running = SimpleNamespace(mean=np.full(3, mean), var=np.full(3, 4.0), count=10.0)
        (tmp_path / f"{name}.env_stat.pkl").write_bytes(pickle.dumps({"ob_rms": running, "ret_rms": None}))
    planned = plan(tmp_path / "00100", env="Pendulum-v1")
    assert (planned.statistics, planned.item.step, planned.item.algorithm) == ("matched", 100, "PPO2")
    np.testing.assert_allclose(
        act(policy_of(planned), 2 * STATES + 1).actions, EXPECTED["mlp_policy"], atol=1e-6
    )


def test_the_game_is_read_from_the_folder_and_no_checkpoint_is_lost_to_padding(tmp_path):
    (folder := tmp_path / "breakout_25").mkdir()
    for name in ("00050", "100000"):
        shutil.copy(WRITTEN / "cnn_dict", folder / name)
    assert [(item.step, item.env, item.problem) for item in scan_paths([tmp_path])] == [
        (step, "BreakoutNoFrameskip-v4", None) for step in (50, 100000)
    ]
    planned = plan(folder / "00050")
    assert planned.default_mode == "sample" and play(planned, max_steps=3)[0].length == 3
    with pytest.raises(MismatchError, match=r"Discrete\(4\).*Discrete\(6\)"):
        plan(folder / "00050", env="PongNoFrameskip-v4")


def test_a_published_checkpoint_runs_on_any_env_of_its_sizes(corpus, own_module):
    name = own_module("""
        import gymnasium as gym

        class Legs(gym.Env):
            observation_space, action_space = gym.spaces.Box(-9, 9, (28,)), gym.spaces.Box(-99, 99, (8,))
    """)
    path = corpus / "legacy/antbullet_vanilla_ppo2_6e7"
    data, values = path.read_bytes(), np.random.default_rng(0).normal(size=(3, 28))
    actions = act(policy_of(plan(path, env=f"{name}:Legs", statistics="none")), values).actions

    def find(variable, *shape):
        """Its bytes follow the first `NEWTRUE SETITEMS BUILD` after its name."""
        start = data.index(b"\x88ub", data.index(f"ppo2_model/pi/{variable}:0".encode())) + 3
        return np.frombuffer(data, "<f4", np.prod(shape), start).reshape(shape)

    for layer, size in (("mlp_fc0", 128), ("mlp_fc1", 64)):
        values = np.tanh(values @ find(f"{layer}/w", values.shape[1], size) + find(f"{layer}/b", size))
    np.testing.assert_allclose(actions, values @ find("w", 64, 8) + find("b", 8), atol=1e-4)


def test_incomplete_or_unsupported_files_are_listed_with_their_problem(tmp_path):
    shutil.copy(WRITTEN / "mlp.index", tmp_path)
    assert "mlp.data-00000-of-00001" in item_at(tmp_path / "mlp.index").problem
    data = (WRITTEN / "mlp_dict").read_bytes()
    (tmp_path / "00001").write_bytes(data[:900])
    assert "cut short" in item_at(tmp_path / "00001").problem
    (tmp_path / "00002").write_bytes(data.replace(b"pi/mlp_fc1", b"pi/lstm_00"))
    assert "lstm_00/b" in item_at(tmp_path / "00002").problem


@given(st.integers(0, 470), st.binary(min_size=1, max_size=4))
def test_a_damaged_index_gives_variables_or_a_format_error(tmp_path, position, damage):
    data = (WRITTEN / "cnn.index").read_bytes()
    (path := tmp_path / "cnn.index").write_bytes(data[:position] + damage + data[position + len(damage) :])
    try:
        index = read_index(path)
    except FormatError as error:
        assert str(path) in str(error)
    else:
        assert index is None or len(index.variables) <= 12
