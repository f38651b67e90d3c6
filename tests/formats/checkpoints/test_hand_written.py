"""Hand-written networks, whole modules and the files beside them, against the torch modules themselves."""

import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rollscope
from rollscope import user_code
from rollscope.engine.policy_loaders import load_policy
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.env_names import env_in_path
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint
from tests.formats.checkpoints.agents import Payload, act, item_at, plan
from tests.formats.checkpoints.test_state_dicts import mlp, seeded, weights  # noqa: F401

STATES = 3 * torch.randn(64, 4, generator=torch.Generator().manual_seed(0))
ANGLES = STATES[:, :3]


@pytest.fixture
def played(tmp_path):
    def run(content, env="CartPole-v1", name="agent.pt", **overrides):
        (folder := tmp_path / env).mkdir(exist_ok=True)
        torch.save(content, folder / name)
        asked = Overrides(statistics="none", **overrides)
        spec = plan_checkpoint(item_at(folder / name), asked, RolloutOptions(), tmp_path).spec
        return act(load_policy(spec), (ANGLES if env == "Pendulum-v1" else STATES).numpy())

    return run


def relu_mlp(*sizes):
    network = mlp(*sizes, activation=nn.ReLU)
    network[-1].bias.zero_()  # So that no one action always wins.
    return network


def assert_greedy(output, values):
    assert len(set(output.actions)) > 1
    np.testing.assert_array_equal(output.actions, values.argmax(1))


@pytest.mark.parametrize(
    ("value", "advantage"), [("V", "A"), ("value_stream", "adv"), ("fc_val", "advantage")]
)
def test_duelling_streams_beside_a_target_copy(value, advantage, played):
    stem, values, advantages = nn.Linear(4, 8), relu_mlp(8, 8, 1), relu_mlp(8, 8, 2)
    online = nn.ModuleDict({value: values, advantage: advantages, "stem": stem})
    output = played(weights(online=online, target=mlp(4, 2)), reading="relu")
    hidden = stem(STATES).relu()
    expected = values(hidden) + advantages(hidden) - advantages(hidden).mean(1, keepdim=True)
    np.testing.assert_array_equal(output.actions, expected.argmax(1))
    np.testing.assert_allclose(output.signals["value"], expected.amax(1), atol=1e-5)


@pytest.mark.parametrize("outputs", ["atoms", "atoms_first", "quantiles", "quantiles_first"])
def test_distributions_whose_size_was_not_saved(outputs, played):
    network = relu_mlp(4, 32, 2 * 9)
    table = network(STATES).view(64, 9, 2).mT if "first" in outputs else network(STATES).view(64, 2, 9)
    values = table.softmax(2) @ torch.linspace(0, 200, 9) if "atoms" in outputs else table.mean(2)
    output = played(weights(net=network), reading=f"relu,{outputs}")
    assert_greedy(output, values)
    assert ("value" in output.signals) == ("quantiles" in outputs)


def test_an_untrained_distribution_is_asked_about_and_is_never_read_as_logits(played):
    network = relu_mlp(4, 8, 2 * 9)
    network[-1].bias[:9] = torch.linspace(0, 90, 9)
    with pytest.raises(QuestionError, match="--reading relu,atoms"):
        played(weights(net=network), activation="relu")
    with pytest.raises(UsageError, match="18 outputs"):
        played(weights(net=network), reading="relu,logits")


@pytest.mark.parametrize(
    "names",
    [
        ("weight_mu", "bias_mu", "weight_sigma", "weight_epsilon"),
        ("mu_W", "mu_bias", "sigma_W", "eps_p"),
        ("weight", "bias", "sigma_weight", "epsilon_input"),
    ],
)
def test_rainbow_acts_on_its_mean_weights(names, played):
    layers = {"fc": (4, 8), "fc_h_v": (8, 8), "fc_h_a": (8, 8), "fc_z_v": (8, 5), "fc_z_a": (8, 10)}
    net, support = {name: nn.Linear(*sizes) for name, sizes in layers.items()}, torch.linspace(-3, 9, 5)
    saved = {
        f"{name}.{part}": tensor
        for name, one in net.items()
        for part, tensor in zip(names, (one.weight, one.bias, one.weight + 1, one.weight + 2), strict=True)
    }
    hidden = net["fc"](STATES).relu()
    value, advantage = (net[f"fc_z_{s}"](net[f"fc_h_{s}"](hidden).relu()).view(64, -1, 5) for s in "va")
    expected = (value + advantage - advantage.mean(1, keepdim=True)).softmax(2) @ support
    output = played({**saved, "support": support}, reading="relu,atoms")
    np.testing.assert_allclose(output.signals["value"], expected.amax(1), atol=1e-5)
    np.testing.assert_array_equal(output.actions, expected.argmax(1))


@pytest.mark.parametrize("point", ["mean", "mode"])
def test_a_beta_head(point, played):
    net = {"l1": nn.Linear(3, 8), "alpha_head": nn.Linear(8, 1), "beta_head": nn.Linear(8, 1)}
    raw = (net[name](net["l1"](ANGLES).tanh()) for name in ("alpha_head", "beta_head"))
    beta = torch.distributions.Beta(*(nn.functional.softplus(one) + 1 for one in raw))
    output = played(weights(**net), "Pendulum-v1", reading=f"tanh,beta_{point},bounds")
    np.testing.assert_allclose(output.actions, 4 * getattr(beta, point) - 2, atol=1e-5)


def test_prelu_and_layer_norm_in_an_actor_and_its_critic(played):
    def network(outputs):
        first = nn.Linear(4, 8), nn.LayerNorm(8), nn.PReLU(init=0.7)
        return nn.Sequential(*first, nn.Linear(8, 8), nn.PReLU(init=-0.4), nn.Linear(8, outputs))

    actor, critic = network(2), network(1)
    signals = played(weights(actor=actor, critic=critic)).signals
    np.testing.assert_allclose(signals["probabilities"], actor(STATES).softmax(1), atol=1e-6)
    np.testing.assert_allclose(signals["value"], critic(STATES)[:, 0], atol=1e-6)


def test_a_critic_beside_its_actor_gives_the_value_curve_if_its_weights_show_how(played, tmp_path):
    actor = weights(l1=nn.Linear(3, 8), l2=nn.Linear(8, 8), l3=nn.Linear(8, 1))
    critics = [relu_mlp(4, 64, 64, 1) for _ in range(2)]
    (folder := tmp_path / "Pendulum-v1").mkdir()

    def output():
        for number, critic in enumerate(critics, 1):
            torch.save(critic.state_dict(), folder / f"td3_critic_{number}.pt")
        return played(actor, "Pendulum-v1", "td3_actor.pt", reading="tanh,tanh,bounds")

    assert "value" not in output().signals
    for critic in critics:
        critic[2].weight.add_(0.05)  # Training under ReLU leaves weights that lean one way.
    found = output()
    inputs = torch.cat([ANGLES, torch.tensor(found.actions)], dim=1)
    np.testing.assert_allclose(
        found.signals["value"], torch.min(*(q(inputs) for q in critics))[:, 0], atol=1e-5
    )


def test_critics_and_target_copies_are_listed_and_are_no_failures(tmp_path, command):
    (folder := tmp_path / "CartPole-v1").mkdir()
    kinds = {
        "actor": "checkpoint",
        "actor_target": "target",
        "actor_t": "target",
        "critic_target": "critic",
        "vf": "critic",
    }
    for name, kind in kinds.items():
        torch.save(weights(fc=nn.Linear(4, 1 if kind == "critic" else 2)), folder / f"{name}.pt")
    assert {Path(one.path).stem: (one.kind, one.problem) for one in scan_paths([folder])} == {
        name: (kind, None) for name, kind in kinds.items()
    }
    code, document, _ = command("rollout", folder, "--json", "--episodes", "1")
    assert (code, len(document["rollouts"])) == (0, 1)
    with pytest.raises(UsageError, match=r"vf\.pt.*is a critic"):
        rollscope.roll_out(folder / "vf.pt")
    (folder / "actor.pt").unlink()
    (folder / "actor_t.pt").unlink()
    assert item_at(folder).path == str(folder / "actor_target.pt")


def test_the_one_env_that_fits_is_used_unless_the_path_names_another(tmp_path):
    for name in ("quantile_run", "MyBalance-v0"):
        (tmp_path / name).mkdir()
        torch.save(weights(net=mlp(4, 8, 2)), tmp_path / name / "agent.pt")
    assert plan(tmp_path / "quantile_run").env.id == "CartPole-v1"
    with pytest.raises(QuestionError):
        plan(tmp_path / "MyBalance-v0")
    with pytest.raises(MismatchError, match=r"inputs fit.*--network"):
        plan(tmp_path / "MyBalance-v0", env="InvertedPendulum-v5")


@pytest.mark.parametrize("name", ["Isaac-Ant-v0", "Safe-Hopper-v4", "MiniGrid-sweep-v2", "my-Ant-v9"])
def test_a_folder_that_is_no_env_id_names_no_env(name):
    assert env_in_path(Path("/runs", name, "agent.pt")) is None


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_network_saved_with_pickle_dump(is_whole, protocol, tmp_path):
    network = relu_mlp(4, 32, 2)
    content = network if is_whole else network.state_dict()
    (path := tmp_path / "CartPole-v1.pkl").write_bytes(pickle.dumps(content, protocol))
    spec = plan_checkpoint(item_at(path), Overrides(reading="relu"), RolloutOptions(), tmp_path).spec
    assert_greedy(act(load_policy(spec), STATES.numpy()), network(STATES))


def test_likely_agents_that_cannot_be_read_say_what_they_are(tmp_path):
    (tmp_path / "agent.zip").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "dqn.cleanrl_model").write_bytes(b"\x81\xa6params\x80")
    torch.save({"W1": torch.zeros(2, 2)}, tmp_path / "policy.pt")
    problems = [one.problem for one in scan_paths([tmp_path])]
    assert all(word in text for word, text in zip(("LFS", "Flax", "W1"), problems, strict=True))


@pytest.mark.parametrize("between", [nn.ELU, lambda: nn.LeakyReLU(0.3), nn.Hardswish])
def test_a_whole_module_of_torchs_own_classes(between, played):
    network = nn.Sequential(mlp(4, 32, 32, 2, activation=between), nn.Dropout(0.5)).eval()
    network[0][-1].bias.zero_()
    assert_greedy(played({"model": network, "epoch": 3}), network(STATES))


ACTOR = """
    import torch
    from torch import nn

    class Actor(nn.Module):
        def __init__(self, state_dim, action_dim, width, max_action, between=nn.ReLU):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(state_dim, width), between(), nn.Linear(width, action_dim))
            self.max_action, self.squash, self.device = max_action, torch.tanh, torch.device("cuda")

        def forward(self, states):
            return self.max_action * self.squash(self.net(states))
"""


def test_a_whole_module_of_the_users_class_runs_once_it_is_imported(played, own_module):
    name = own_module(ACTOR, trust=False)
    actor = importlib.import_module(name).Actor(3, 1, 8, 1.5, nn.Hardswish)
    with pytest.raises(UsageError, match=f"--import.*{name}:Actor"):
        played(actor, "Pendulum-v1")
    user_code.import_modules([name])
    np.testing.assert_allclose(played(actor, "Pendulum-v1").actions, actor(ANGLES), atol=1e-6)


def test_code_inside_a_whole_module_never_runs(played, tmp_path):
    network = mlp(4, 8, 2, activation=nn.Hardswish)
    network.extra = Payload(tmp_path / "ran")
    with pytest.raises(rollscope.RollscopeError, match="never runs code"):
        played(network)
    assert not (tmp_path / "ran").exists()


def test_a_class_takes_its_arguments_from_the_user_and_the_env(played, own_module):
    name = own_module(ACTOR)
    actor = importlib.import_module(name).Actor(3, 1, 8, 2.0, nn.ELU)

    def actions(arguments, **overrides):
        return played(
            actor.state_dict(), "Pendulum-v1", network=f"{name}:Actor{arguments}", **overrides
        ).actions

    np.testing.assert_allclose(actions("(width=8, between=nn.ELU)"), actor(ANGLES), atol=1e-6)
    unit = "(3, 1, 8, 1, nn.ELU)"
    np.testing.assert_allclose(actions(unit, action_scale="bounds"), actor(ANGLES), atol=1e-6)
    for arguments, named in {
        "": "width=",
        "(width=9)": "width=9",
        "(print())": "plain",
        unit: "--action-scale",
    }.items():
        with pytest.raises(UsageError, match=named):
            actions(arguments)
