"""Files laid out as atari-irl saves them, against the same networks computed plainly in NumPy."""

import pickle
import sys
import types
import zlib

import joblib
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from rollscope import scan
from rollscope.engine.policy_loaders import load_policy
from rollscope.errors import FormatError, MismatchError
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.policies.protocol import PolicyInput
from rollscope.rollout_options import Overrides
from rollscope.specs import RolloutSpec

PONG = "PongNoFrameskip-v4"
CONVOLUTIONS = ((8, 4, 32, 4, 20), (4, 32, 64, 2, 9), (3, 64, 64, 1, 7))
FRAMES = np.random.default_rng(1).integers(256, size=(2, 84, 84, 4), dtype=np.uint8)


@pytest.fixture
def foreign(monkeypatch):
    """Makes objects of classes that are pickled under Baselines' name."""
    module = types.ModuleType("baselines")
    monkeypatch.setitem(sys.modules, "baselines", module)

    def make(name, **fields):
        setattr(module, name, type(name, (), {"__module__": "baselines"}))
        vars(made := getattr(module, name)()).update(fields)
        return made

    return make


def layer(rng, *shape):
    bias = (1, shape[-1], 1, 1) if len(shape) == 4 else shape[-1:]
    return [(rng.normal(size=size) / np.prod(shape[:-1]) ** 0.5).astype(np.float32) for size in (shape, bias)]


def convolve(images, kernel, bias, stride):
    patches = sliding_window_view(images, kernel.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
    return np.einsum("bhwcij,ijco->bhwo", patches, kernel, optimize=True) + bias.ravel()


def cnn_policy(value_first=True):
    """Its arrays, and its probabilities and values on FRAMES."""
    rng, arrays, signal = np.random.default_rng(0), [], FRAMES / 255
    for side, before, after, stride, _ in CONVOLUTIONS:
        arrays += layer(rng, side, side, before, after)
        signal = np.maximum(convolve(signal, *arrays[-2:], stride), 0)
    dense, policy, value = layer(rng, 3136, 16), layer(rng, 16, 6), layer(rng, 16, 1)
    hidden = np.maximum(signal.reshape(2, -1) @ dense[0] + dense[1], 0)
    heads = value + policy if value_first else policy + value
    return (
        arrays + dense + heads,
        softmax(hidden @ policy[0] + policy[1], axis=1),
        (hidden @ value[0] + value[1])[:, 0],
    )


def write_expert(folder, arrays, wrapper, policy_class):
    folder.mkdir()
    joblib.dump(arrays, folder / "model")
    joblib.dump({"policy": policy_class, "nsteps": 128}, folder / "model_args.pkl")
    joblib.dump({"mean_reward": np.float64(20.1), "update": 300, "seed": 7}, folder / "annotations.pkl")
    joblib.dump(pickle.dumps(wrapper, 3), folder / "env_params.pkl")


def act(folder, observations, env=None):
    (item,) = scan(folder)
    plan = plan_agent(item, Overrides(env=env))
    policy = load_policy(RolloutSpec(policy=plan.policy, env=plan.env, max_steps=1))
    step = PolicyInput(observations=observations, starts=np.ones(2, bool), rngs=[None] * 2, greedy=True)
    return item, plan, policy.act(step)


@pytest.mark.parametrize("value_first", [True, False])
def test_an_expert_folder_on_frames(tmp_path, foreign, value_first):
    arrays, probabilities, values = cnn_policy(value_first)
    write_expert(tmp_path / "pong", arrays, foreign("VecFrameStack", nstack=4), type(foreign("CnnPolicy")))
    item, plan, output = act(tmp_path, FRAMES)
    assert (item.format, item.env, item.seed, item.step) == ("atari-irl-ppo", PONG, 7, 300)
    assert [wrapper.name for wrapper in plan.env.wrappers] == ["baselines_atari"]
    np.testing.assert_allclose(output.signals["probabilities"], probabilities, atol=1e-5)
    np.testing.assert_allclose(output.signals["value"], values, atol=1e-5)
    with pytest.raises(MismatchError, match="BreakoutNoFrameskip-v4"):
        act(tmp_path, FRAMES, "BreakoutNoFrameskip-v4")


@pytest.mark.parametrize("value_first", [True, False])
def test_an_expert_on_vectors_gets_its_normalisation(tmp_path, foreign, value_first):
    rng = np.random.default_rng(0)
    policy, value = (layer(rng, 3, 64) + layer(rng, 64, 64) + layer(rng, 64, 1) for _ in range(2))
    arrays = policy[:4] + value + policy[4:] if value_first else policy + value
    moments = foreign("RunningMeanStd", mean=np.array([1.0, 2, 3]), var=np.array([4.0, 1, 0.01]), count=9)
    wrapper = foreign("VecNormalize", ob_rms=moments, clipob=10.0, epsilon=1e-8, venv=None)
    write_expert(
        tmp_path / "expert", [*arrays, np.zeros((1, 1), np.float32)], wrapper, type(foreign("MlpPolicy"))
    )
    item, _, output = act(tmp_path, np.float32([[3, 2, 3.1], [1, 0, 9]]), "Pendulum-v1")
    assert "--env" in item.problem
    hidden = np.tanh(
        np.tanh(np.array([[1, 0, 1], [0, -2, 10]]) @ policy[0] + policy[1]) @ policy[2] + policy[3]
    )
    np.testing.assert_allclose(output.actions, hidden @ policy[4] + policy[5], atol=1e-4)


def test_a_compressed_snapshot_with_adams_state(tmp_path, foreign):
    arrays, probabilities, _ = cnn_policy()
    adam = [np.float32(0.9), np.float32(0.999), *(np.ones_like(array) for array in arrays for _ in range(2))]
    snapshot = {
        "itr": 40,
        "ablation": "normal",
        "reward_params": {"config": {"env_spec": foreign("EnvSpec", size=6)}, "tf_params": arrays[:2]},
        "policy_params": {"config": {"policy_model": type(foreign("CnnPolicy"))}, "tf_params": arrays + adam},
    }
    joblib.dump(snapshot, path := tmp_path / "itr_40.pkl", compress=3)
    item, _, output = act(tmp_path, FRAMES, PONG)
    assert (item.algorithm, item.step) == ("AIRL", 40)
    np.testing.assert_allclose(output.signals["probabilities"], probabilities, atol=1e-5)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(FormatError, match="cut short"):
        act(tmp_path, FRAMES, PONG)


def test_a_cloner_acts_on_its_trained_logits(tmp_path):
    rng, arrays, signal = np.random.default_rng(0), [], FRAMES.astype(float)
    for side, before, after, stride, size in CONVOLUTIONS:
        convolution = layer(rng, side, side, before, after)
        mean, variance, offset, scale = rng.uniform(0.1, 0.3, (4, 1, size, size, after)).astype(np.float32)
        arrays += [*convolution, mean, variance, offset, scale]
        signal = (convolve(signal, *convolution, stride) - mean) / np.sqrt(variance + 1e-3) * scale + offset
        signal = np.maximum(signal, 0.2 * signal)
    final = layer(rng, 3136, 6)
    content = {
        "params": arrays + final + layer(rng, 6, 6),
        "kwargs": {"obs_shape": (84, 84, 4), "n_actions": 6},
    }
    joblib.dump(content, tmp_path / "clone.pkl")
    _, plan, output = act(tmp_path, FRAMES, PONG)
    expected = softmax(signal.reshape(2, -1) @ final[0] + final[1], axis=1)
    np.testing.assert_allclose(output.signals["probabilities"], expected, atol=1e-4)
    assert "never trains" in " ".join(plan.notes)
    joblib.dump({**content, "params": arrays[:8]}, tmp_path / "clone.pkl")
    with pytest.raises(FormatError, match=r"clone\.pkl.*84x84x4"):
        act(tmp_path, FRAMES, PONG)


def test_a_snapshot_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    (tmp_path / "params.pkl").write_bytes(zlib.compress(pickle.dumps({"reward_params": Trap()})))
    with pytest.raises(FormatError, match=r"params\.pkl"):
        act(tmp_path, FRAMES, PONG)
    assert not (tmp_path / "written").exists()
