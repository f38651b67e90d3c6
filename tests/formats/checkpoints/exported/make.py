"""Writes the exports in this folder, and in outputs.json what their own libraries do with fixed observations.

Needs onnx, onnxscript, rsl-rl-lib, tensorboard and keras. Run it in this folder, with KERAS_BACKEND=torch.
"""

import json
import re
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import onnx
import torch
from keras.src.legacy.saving import legacy_h5_format
from rsl_rl.models import MLPModel, RNNModel
from stable_baselines3 import DQN, PPO, SAC
from tensordict import TensorDict
from torch import nn

torch.manual_seed(0)
keras.utils.set_random_seed(0)
SEEN = {size: np.random.default_rng(0).normal(0, 2, (12, size)).round(2).astype("f4") for size in (3, 4)}
outputs = {}


class Deterministic(nn.Module):
    """As Stable-Baselines3's manual wraps a policy or an actor."""

    def __init__(self, policy, deterministic=True):
        super().__init__()
        self.policy, self.deterministic = policy, deterministic

    def forward(self, observation):
        return self.policy(observation, deterministic=self.deterministic)


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.drop = nn.Linear(3, 8), nn.LayerNorm(8), nn.Dropout(0.5)
        self.rest = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
        self.max_action = 2.0

    def forward(self, state):
        hidden = self.drop(nn.functional.silu(self.norm(self.first(state.view(state.size(0), -1)))))
        return self.max_action * torch.tanh(self.rest(hidden))


class CriticFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.critic, self.actor = nn.Linear(4, 8), nn.Linear(8, 1), nn.Linear(8, 2)

    def forward(self, state):
        hidden = self.body(state).relu()
        return self.critic(hidden), nn.functional.softmax(self.actor(hidden), dim=-1)


def shaken(module):
    with torch.no_grad():
        for weight in module.parameters():
            weight.normal_(0, 0.4)
    return module.eval()


def note(name, size, actions):
    outputs[name] = {"observations": SEEN[size].astype(float).round(2).tolist(), "actions": actions.tolist()}


def without_paths(name):
    """Stack traces name files on the machine."""
    if name.endswith(".onnx"):
        model = onnx.load(name, load_external_data=False)
        for node in model.graph.node:
            node.ClearField("metadata_props")
        Path(name).write_bytes(model.SerializeToString())
        return
    with zipfile.ZipFile(name) as archive:
        entries = {one: archive.read(one) for one in archive.namelist() if not one.endswith(".debug_pkl")}
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for one, data in entries.items():
            archive.writestr(one, re.sub(rb'File \\"[^"]*"', b"", data) if one.endswith(".json") else data)


def export(name, module, size, actions, *ways):
    example = (torch.zeros(1, size),)
    for way in ways:
        if way == "onnx":
            torch.onnx.export(module, example, f"{name}.onnx", input_names=["input"], verbose=False)
        elif way == "old.onnx":
            torch.onnx.export(module, example, f"{name}.{way}", input_names=["input"], dynamo=False)
        elif way == "pt2":
            torch.export.save(torch.export.export(module, example), f"{name}.pt2")
        elif way == "script.pt":
            torch.jit.script(module).save(f"{name}.{way}")
        else:
            traced = torch.jit.trace(module.eval(), example)
            traced = torch.jit.optimize_for_inference(torch.jit.freeze(traced)) if "frozen" in way else traced
            traced.save(f"{name}.{way}")
        without_paths(f"{name}.{way}")
        note(f"{name}.{way}", size, actions)


def stable_baselines3():
    torch.distributions.Distribution.set_default_validate_args(False)
    for name, algorithm, env, size, part, ways in (
        ("ppo_discrete", PPO, "CartPole-v1", 4, None, ("onnx", "old.onnx", "trace.pt", "pt2")),
        ("ppo", PPO, "Pendulum-v1", 3, None, ("onnx", "old.onnx", "trace.pt", "frozen.pt", "pt2")),
        ("sac", SAC, "Pendulum-v1", 3, "actor", ("onnx", "old.onnx", "trace.pt", "frozen.pt", "pt2")),
        ("dqn", DQN, "CartPole-v1", 4, "q_net", ("old.onnx",)),
    ):
        model = algorithm("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [8]})
        policy = shaken(model.policy)
        module = policy.q_net if part == "q_net" else Deterministic(policy.actor if part else policy).eval()
        export(name, module, size, model.predict(SEEN[size], deterministic=True)[0], *ways)
        if name == "sac":
            random = Deterministic(policy.actor, deterministic=False)
            torch.onnx.export(random, (torch.zeros(1, 3),), "random.onnx", dynamo=False)


def rsl_rl():
    steps = [TensorDict({"policy": torch.tensor(row[None])}, [1]) for row in SEEN[3]]
    common = (steps[0], {"actor": ["policy"]}, "actor", 1, [8], "elu", True)
    for name in ("mlp", "lstm", "gru"):
        recurrence = {"rnn_type": name, "rnn_hidden_dim": 4, "rnn_num_layers": 2}
        model = MLPModel(*common) if name == "mlp" else RNNModel(*common, **recurrence)
        model.obs_normalizer.update(torch.randn(50, 3) * 2 + 1)
        shaken(model)
        # As `OnPolicyRunner.export_policy_to_jit` and `export_policy_to_onnx` do.
        torch.jit.script(model.as_jit().eval()).save(f"rsl_rl_{name}.pt")
        wrapped = model.as_onnx().eval()
        names = {"input_names": wrapped.input_names, "output_names": wrapped.output_names}
        torch.onnx.export(wrapped, wrapped.get_dummy_inputs(), f"rsl_rl_{name}.onnx", verbose=False, **names)
        actions = torch.cat([model(step) for step in steps]).clip(-2, 2)
        for suffix in ("pt", "onnx"):
            without_paths(f"rsl_rl_{name}.{suffix}")
            note(f"rsl_rl_{name}.{suffix}", 3, actions)


def by_hand():
    actor, both = Actor(), shaken(CriticFirst())
    actor(torch.randn(50, 3))
    both.actor.bias.data -= both(torch.tensor(SEEN[4]))[1].log().mean(0)  # So that it takes both actions.
    export("td3", shaken(actor), 3, actor(torch.tensor(SEEN[3])), "old.onnx", "script.pt", "trace.pt", "pt2")
    export("a2c", both, 4, both(torch.tensor(SEEN[4]))[1].argmax(1), "old.onnx", "script.pt", "pt2")


def with_keras():
    layers = keras.layers
    hidden = [
        layers.Flatten(),
        layers.Dense(8, "relu"),
        layers.Dropout(0.5),
        layers.Dense(8),
        layers.LeakyReLU(),
    ]
    dqn = keras.Sequential([keras.Input((1, 4)), *hidden, layers.Dense(2)])
    state = keras.Input((3,))
    first = layers.BatchNormalization()(layers.Dense(8, "elu")(state))
    second = layers.Activation("swish")(layers.LayerNormalization()(layers.Dense(8)(state)))
    ddpg = keras.Model(state, layers.Dense(1, "tanh")(layers.Concatenate()([first, second])) * 2.0)
    ddpg(SEEN[3], training=True)
    for suffix in ("h5", "keras"):
        dqn.save(f"dqn.{suffix}")
        note(f"dqn.{suffix}", 4, dqn(SEEN[4][:, None]).argmax(1))
        ddpg.save(f"ddpg.{suffix}")
        note(f"ddpg.{suffix}", 3, ddpg(SEEN[3]))
    chain = keras.Sequential(
        [keras.Input((4,)), layers.Dense(8, "tanh"), layers.Dense(8, "tanh"), layers.Dense(2)]
    )
    chain.save_weights("chain.weights.h5")
    with h5py.File("chain.h5", "w") as file:  # As `save_weights` did before Keras 3.
        legacy_h5_format.save_weights_to_hdf5_group(file, chain)
    for name in ("chain.weights.h5", "chain.h5"):
        note(name, 4, chain(SEEN[4]).argmax(1))


for write in (stable_baselines3, rsl_rl, by_hand, with_keras):
    write()
for file in Path().glob("*.data"):
    if not file.stat().st_size:
        file.unlink()
Path("outputs.json").write_text(json.dumps(outputs))
