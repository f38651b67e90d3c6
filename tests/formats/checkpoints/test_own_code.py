"""The code around bare weights is read for their reading and their env, and is never run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rollscope.engine.policy_loaders import load_policy
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.bare.weights import read_bare_weights
from rollscope.formats.plan import QuestionError
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint
from tests.formats.checkpoints.agents import act, item_at, plan
from tests.formats.checkpoints.test_state_dicts import nature_cnn, seeded, weights  # noqa: F401

CLASS = """
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self, inputs, outputs, max_action=2.0):
        super().__init__()
        self.a, self.max_action = None, max_action
        self.fc1 = nn.Linear(inputs, 8)
        self.fc2 = nn.Linear(8, 8)
        self.fc3 = nn.Linear(8, outputs)
        self.between = nn.SiLU()

    def forward(self, x):
        {body}
"""
HIDDEN = "x = F.elu(self.fc2(F.elu(self.fc1(x)))); "


def project(folder, body, sizes=(4, 2), more="", name="agent.pt"):
    """Its script leaves a file behind if it is run."""
    source, names = CLASS.format(body=body), {}
    exec(source, names)
    torch.manual_seed(0)
    network = names["Net"](*sizes).requires_grad_(False)
    (folder / "models").mkdir(parents=True, exist_ok=True)
    (folder / "README.md").touch()
    (folder / "train.py").write_text(f"{source}\nopen({str(folder / 'ran')!r}, 'w')\n{more}")
    torch.save(network.state_dict(), folder / "models" / name)
    return network, folder / "models" / name


def planned(path, **overrides):
    return plan_checkpoint(item_at(path), Overrides(**overrides), RolloutOptions(), path.parent / "home")


def test_a_network_that_has_learned_nothing_is_read_as_its_class_says(tmp_path):
    body = HIDDEN + "return self.max_action * torch.tanh(self.fc3(x))"
    network, path = project(tmp_path, body, (3, 1), "gym.make('Pendulum-v0'); hardcore = False")
    record, states = planned(path), 3 * torch.randn(9, 3)
    np.testing.assert_allclose(
        act(load_policy(record.spec), states.numpy()).actions, network(states), atol=1e-6
    )
    assert "train.py" in record.notes[-1] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "more", ["env = NormalizeObservation(env); normalize_obs = True", "class Own(gym.Env): ..."]
)
def test_code_that_may_change_the_env_does_not_excuse_poor_play(more, tmp_path):
    _, path = project(tmp_path, HIDDEN + "return self.fc3(x)", more=more)
    with pytest.raises(QuestionError):
        planned(path)


@pytest.mark.parametrize(
    ("body", "more", "expected"),
    [
        ("return self.fc3(self.between(self.fc2(self.between(self.fc1(x)))))", "", {"activation": "silu"}),
        ("return self.fc3(self.fc2(self.fc1(x).tanh()).tanh()).softmax(-1)", "", {"outputs": "logits"}),
        (HIDDEN + "return 0.5 * F.tanh(self.fc3(x))", "", {"squash": "tanh", "action_scale": 0.5}),
        (HIDDEN + "return F.tanh(self.fc3(x))", "env.step(2 * u)", {"squash": "tanh", "action_scale": None}),
        (HIDDEN + "return self.fc3(x)", "u = torch.tanh(sample)", {"squash": "tanh"}),
        (HIDDEN + "return self.fc3(x).sigmoid()", "", {"squash": None}),
        ("x = self.fc1(x)\n        if self.a: x = x.relu()\n        return self.fc3(self.fc2(x).relu())", "",
         {"activation": None}),
        ("if self.a: return self.fc3(self.fc2(self.fc1(x).relu()).relu())\n        "
         + HIDDEN + "return self.fc3(x)", "", {"activation": None}),
    ],
)  # fmt: skip
def test_what_a_class_says_and_leaves_open(body, more, expected, tmp_path):
    code = read_bare_weights(project(tmp_path, body, more=more)[1]).code
    assert code.problem is None and {part: getattr(code.reading, part) for part in expected} == expected


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("x = self.fc1(x).relu(); return self.fc3(x + self.fc2(x).relu())", r"x \+ self"),
        ("return self.fc3(self.fc2(self.fc1(x).relu()).tanh())", "relu and tanh"),
        ("return self.fc3(self.fc2(self.fc1(x / 10).relu()).relu())", "x / 10"),
        ("return self.fc3(F.leaky_relu(self.fc2(F.leaky_relu(self.fc1(x), 0.2)), 0.2))", r"0\.2"),
    ],
)
def test_a_class_that_no_reading_covers_is_refused_for_that(body, named, tmp_path):
    _, path = project(tmp_path, body)
    with pytest.raises(UsageError, match=f"train.py.*{named}.*--network"):
        planned(path)
    assert planned(path, reading="relu").spec


def test_notebooks_count_and_classes_that_differ_leave_it_open(tmp_path):
    _, path = project(tmp_path, HIDDEN + "return self.fc3(x)")
    (tmp_path / "broken.py").write_text("print 'self.fc1'")
    assert read_bare_weights(path).code.reading.activation == "elu"
    other = "%pip install gym\n" + CLASS.format(body=HIDDEN.replace("elu", "gelu") + "return self.fc3(x)")
    (tmp_path / "try.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": [other]}]}))
    assert read_bare_weights(path).code.reading.activation is None


@pytest.mark.parametrize(
    ("sizes", "more", "name", "env"),
    [
        ((4, 2), "gym.make('CartPole-v0')", "agent.pt", "CartPole-v0"),
        ((4, 2), "", "cartpole-v0.pt", "CartPole-v0"),
        ((8, 2), "gym.make('LunarLander-v2', continuous=True)", "agent.pt", "LunarLanderContinuous-v3"),
        ((8, 2), "", "lunarlander.pt", "LunarLanderContinuous-v3"),
        ((24, 4), "gym.make('BipedalWalker-v3', hardcore=True)", "agent.pt", "BipedalWalker-v3"),
        ((4, 2), "gym.make('OwnBalance-v0')", "agent.pt", None),
        ((3, 1), "", "cartpole.pt", None),
    ],
)
def test_the_env_that_the_code_or_the_path_names(sizes, more, name, env, tmp_path):
    _, path = project(tmp_path, "return x", sizes, more, name)
    if env:
        assert plan(path).env.id == env
    else:
        with pytest.raises(QuestionError):
            plan(path)


def test_a_network_that_crosses_firm_ice_is_asked_whether_its_lake_was_slippery(tmp_path):
    layer = nn.Linear(16, 4).requires_grad_(False)
    for state, action in {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}.items():
        layer.weight[action, state] = 9
    torch.save(
        {f"fc.{name}": one for name, one in layer.state_dict().items()}, path := tmp_path / "frozenlake.pt"
    )
    with pytest.raises(QuestionError, match="is_slippery"):
        planned(path)
    assert planned(path, env_kwargs={"is_slippery": False}).spec.env.kwargs == {"is_slippery": False}


def test_a_layer_that_its_class_never_calls_is_left_out(tmp_path):
    network, path = project(tmp_path, HIDDEN + "return self.fc3(x)")
    script = tmp_path / "train.py"
    script.write_text(script.read_text().replace("self.between = nn.SiLU()", "self.spare = nn.Linear(7, 5)"))
    torch.save(network.state_dict() | {"spare.weight": torch.ones(5, 7), "spare.bias": torch.ones(5)}, path)
    states = 3 * torch.randn(32, 4)
    actions = act(load_policy(planned(path).spec), states.numpy()).actions
    np.testing.assert_array_equal(actions, network(states).argmax(1))


def test_env_arguments_are_those_that_the_code_always_gives(tmp_path):
    make = "gym.make('Pendulum-v1', g=9.81, render_mode='human')\n"
    _, path = project(tmp_path, "return x", (3, 1), make + "gym.make('Taxi-v3')")
    assert plan(path).env.kwargs == {"g": 9.81}
    assert plan(path, env_kwargs={"g": 3}).env.kwargs == {"g": 3}
    (tmp_path / "test.py").write_text("gym.make(name)")
    with pytest.raises(QuestionError, match=r"several ways(.|\n)*9\.81"):
        plan(path)
    assert plan(path, env="Pendulum-v1").env.kwargs == {}


def test_env_arguments_at_their_default_are_left_out_on_box2d(tmp_path):
    make = "gym.make('LunarLander-v3', gravity=-5.0, enable_wind=False)"
    _, path = project(tmp_path, "return x", (8, 4), make)
    assert plan(path).env.kwargs == {"gravity": -5}


def test_code_that_always_normalises_observations_needs_the_statistics(tmp_path):
    more = "env = gym.wrappers.NormalizeObservation(gym.make('CartPole-v1'))"
    _, path = project(tmp_path, HIDDEN + "return self.fc3(x)", more=more)
    with pytest.raises(QuestionError, match="--statistics"):
        plan(path)
    (tmp_path / "dqn.py").write_text("gym.make('CartPole-v1')")
    assert plan(path).env.id == "CartPole-v1"


TWO_HEADS = """
from torch import nn

class Net(nn.Module):
    def __init__(self, duelling=False):
        super().__init__()
        self.fc1_A = nn.Linear(4, 32)
        self.fc1_C = nn.Linear(4, 32)
        self.fc2_C = nn.Linear(32, 1)
        if duelling:
            self.fc2_D = nn.Linear(32, 2)
        else:
            self.fc2_A = nn.Linear(32, 2, bias=False)

    def forward(self, x, duelling=False):
        hidden = nn.functional.gelu(self.fc1_A(x))
        if duelling:
            return self.fc2_D(hidden)
        return self.fc2_A(hidden)

    def value(self, x):
        return self.fc2_C(self.fc1_C(x).relu())
"""


def test_the_class_tells_an_actor_from_a_critic_whose_names_do_not(tmp_path):
    exec(TWO_HEADS, names := {})
    network, states = names["Net"]().requires_grad_(False), 3 * torch.randn(32, 4)
    (tmp_path / "net.py").write_text(TWO_HEADS)
    torch.save(network.state_dict(), path := tmp_path / "cartpole.pt")
    assert read_bare_weights(path).code.reading.activation == "gelu"
    actions = act(load_policy(planned(path, reading="gelu").spec), states.numpy()).actions
    np.testing.assert_array_equal(actions, network(states).argmax(1))


@pytest.mark.parametrize("ending", ["", ".tanh()"])
def test_a_critic_is_read_as_its_own_class_says_or_gives_no_curve(ending, tmp_path):
    source = CLASS.format(body=f"{HIDDEN.replace('elu', 'gelu')}return self.fc3(x){ending}")
    exec(source := source.replace("Net", "Critic"), names := {})
    _, path = project(tmp_path, HIDDEN + "return self.fc3(x)", more=source, name="actor.pt")
    critic, states = names["Critic"](4, 1).requires_grad_(False), 3 * torch.randn(9, 4)
    torch.save(critic.state_dict(), path.with_name("critic.pt"))
    signals = act(load_policy(planned(path, reading="elu").spec), states.numpy()).signals
    assert ("value" in signals) == (not ending)
    if not ending:
        np.testing.assert_allclose(signals["value"], critic(states)[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("last", "reading"),
    [
        ("Dense(1, activation='tanh')(x) * upper_bound", "relu,tanh,bounds"),
        ("Dense(2, activation='linear')(x)", "relu,linear"),
        ("Dense(2)(x); u = tf.tanh(y)", "relu"),
        ("Dense(1)(Dense(64, activation='tanh')(x))", ""),
    ],
)
def test_what_keras_code_says(last, reading, tmp_path):
    (tmp_path / "train.py").write_text(f"x = Dense(64, activation='relu')(x)\ny = {last}")
    path = shutil.copy(Path(__file__).parent / "exported/chain.h5", tmp_path)
    assert read_bare_weights(Path(path)).code.reading.name == reading


@pytest.mark.slow
def test_a_hand_written_atari_network_is_not_scored_on_frames_that_it_may_never_have_seen(tmp_path):
    layers = dict(zip(("c1", "c2", "c3", "fc", "q"), [*nature_cnn(), nn.Linear(16, 4)], strict=True))
    torch.save(weights(**layers), path := tmp_path / "BreakoutNoFrameskip-v4.pt")
    with pytest.raises(QuestionError, match="frames"):
        planned(path)
    (tmp_path / "frames.py").write_text("screen = cv2.resize(frame, (84, 110))[18:102, :]")
    with pytest.raises(MismatchError, match=r"crops.*frames\.py"):
        plan(path)
