"""Stable-Baselines 2 zips with the names that it gives its variables, against plain NumPy."""

import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest

from rollscope.errors import FormatError
from rollscope.formats.plan import QuestionError
from tests.formats.checkpoints.agents import act, item_at, plan, policy_of, serialized

RNG = np.random.default_rng(0)


class Variables(dict):
    """Computes a layer, and keeps its random weights under TensorFlow's names."""

    def dense(self, inputs, scope, size, names=("w", "b")):
        kernel, bias = RNG.normal(0, 0.5, (inputs.shape[1], size)), RNG.normal(0, 0.5, size)
        self.update({f"{scope}/{names[0]}:0": kernel, f"{scope}/{names[1]}:0": bias})
        return inputs @ kernel + bias

    def norm(self, inputs, scope):
        gain, offset = self[f"{scope}/gamma:0"], self[f"{scope}/beta:0"] = RNG.normal(
            size=(2, inputs.shape[1])
        )
        return (inputs - inputs.mean(1, keepdims=True)) / inputs.std(1, keepdims=True) * gain + offset

    def save(self, folder, env_id, **data):
        env, path = gym.make(env_id), folder / f"{env_id}.pkl"
        np.savez(parameters := io.BytesIO(), **self)
        data["policy"] = {"__module__": "stable_baselines.common.policies"}
        spaces = {name: serialized(getattr(env, name)) for name in ("observation_space", "action_space")}
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("data", json.dumps({**data, **spaces}))
            archive.writestr("parameters", parameters.getvalue())
        return path


def test_ppo2_with_a_shared_layer_and_a_chosen_activation(tmp_path):
    net, states = Variables(), RNG.normal(size=(6, 4))
    shared = net.dense(states, "model/shared_fc0", 5).clip(0)
    logits = net.dense(net.dense(shared, "model/pi_fc0", 3).clip(0), "model/pi", 2)
    value = net.dense(shared, "model/vf", 1)
    net.dense(shared, "model/q", 2)
    path = net.save(
        tmp_path, "CartPole-v1", noptepochs=4, policy_kwargs={"act_fun": "<function relu at 0x7f>"}
    )
    signals = act(policy_of(plan(path, statistics="none")), states).signals
    np.testing.assert_allclose(
        signals["probabilities"], np.exp(logits) / np.exp(logits).sum(1, keepdims=True), atol=1e-5
    )
    np.testing.assert_allclose(signals["value"], value[:, 0], atol=1e-5)
    assert item_at(path).algorithm == "PPO2"


def test_duelling_dqn_with_layer_normalisation(tmp_path):
    net, states, streams = Variables(), RNG.normal(size=(6, 6)), []
    for scope, size in (("deepq/model/action_value", 3), ("deepq/model/state_value", 1)):
        hidden = net.dense(states, f"{scope}/fully_connected", 5, ("weights", "biases"))
        hidden = net.norm(hidden, f"{scope}/LayerNorm").clip(0)
        streams.append(net.dense(hidden, f"{scope}/fully_connected_1", size, ("weights", "biases")))
    values = streams[1] + streams[0] - streams[0].mean(1, keepdims=True)
    path = net.save(tmp_path, "Acrobot-v1", exploration_fraction=0.1)
    with pytest.raises(QuestionError, match="--statistics none"):
        plan(path)
    (tmp_path / "config.yml").write_text("{n_timesteps: 1000, policy: MlpPolicy}")
    output = act(policy_of(plan(path)), states)
    np.testing.assert_array_equal(output.actions, values.argmax(1))
    np.testing.assert_allclose(output.signals["value"], values.max(1), atol=1e-5)


@pytest.mark.parametrize(("last", "data"), [("dense", {"policy_delay": 2}), ("pi", {"actor_lr": 0.1})])
def test_td3_and_ddpg_scale_to_the_action_box(last, data, tmp_path):
    net, states, names = Variables(), RNG.normal(size=(6, 3)), ("kernel", "bias")
    actions = 2 * np.tanh(
        net.dense(net.dense(states, "model/pi/fc0", 5, names).clip(0), f"model/pi/{last}", 1, names)
    )
    policy = policy_of(plan(net.save(tmp_path, "Pendulum-v1", **data), statistics="none"))
    np.testing.assert_allclose(act(policy, states).actions, actions, atol=1e-5)


def test_a_recurrent_policy_is_refused_and_not_run_without_its_memory(tmp_path):
    net, states = Variables({"model/lstm1/wx:0": np.zeros((4, 16))}), RNG.normal(size=(1, 4))
    net.dense(states, "model/pi", 2), net.dense(states, "model/vf", 1)
    path = net.save(tmp_path, "CartPole-v1", noptepochs=4)
    assert "lstm1" in item_at(path).problem
    with pytest.raises(FormatError, match="lstm1"):
        plan(path)
