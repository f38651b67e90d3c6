"""Every algorithm, saved by stock Stable-Baselines3 and compared with its own `predict`."""

import io

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer

from rollscope.errors import FormatError
from tests.formats.checkpoints.agents import SpacesOnly, act, edit_zip, item_at, load_for

VECTOR = spaces.Box(-2, 2, (5,))
IMAGE = spaces.Box(0, 255, (44, 36, 2), np.uint8)
MIXED = spaces.Dict([("speed", VECTOR), ("camera", IMAGE), ("gear", spaces.Discrete(3))])
GOAL = spaces.Dict({"observation": VECTOR, "achieved_goal": VECTOR, "desired_goal": VECTOR})
TORQUES = spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5]))
CHOICE, CHOICES, SWITCHES = spaces.Discrete(4), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 8}}

CASES = {
    "PPO": (PPO, "MlpPolicy", VECTOR, CHOICE, {}),
    "PPO clipped Gaussian": (PPO, "MlpPolicy", VECTOR, TORQUES, {"activation_fn": torch.nn.ELU}),
    "PPO gSDE squashed": (PPO, "MlpPolicy", VECTOR, TORQUES, {"use_sde": True, "squash_output": True}),
    "PPO one-hot input": (PPO, "MlpPolicy", spaces.Discrete(6), CHOICES, {"net_arch": {"pi": [6], "vf": []}}),
    "PPO switches": (PPO, "MlpPolicy", CHOICES, SWITCHES, {}),
    "PPO CNN": (PPO, "CnnPolicy", IMAGE, CHOICE, SMALL_CNN),
    "PPO multi-input": (PPO, "MultiInputPolicy", MIXED, CHOICE, {"share_features_extractor": False}),
    "A2C": (A2C, "MlpPolicy", VECTOR, TORQUES, {}),
    "TRPO": (TRPO, "MlpPolicy", VECTOR, CHOICE, {}),
    "DQN": (DQN, "MlpPolicy", VECTOR, CHOICE, {}),
    "DQN CNN": (DQN, "CnnPolicy", IMAGE, CHOICE, SMALL_CNN),
    "QR-DQN": (QRDQN, "MlpPolicy", VECTOR, CHOICE, {"n_quantiles": 5}),
    "SAC": (SAC, "MlpPolicy", VECTOR, TORQUES, {}),
    "SAC gSDE": (SAC, "MlpPolicy", VECTOR, TORQUES, {"use_sde": True}),
    "SAC CNN": (SAC, "CnnPolicy", IMAGE, TORQUES, SMALL_CNN),
    "SAC+HER": (SAC, "MultiInputPolicy", GOAL, TORQUES, {}),
    "TD3": (TD3, "MlpPolicy", VECTOR, TORQUES, {"net_arch": {"pi": [6], "qf": [7, 5]}}),
    "DDPG": (DDPG, "MlpPolicy", VECTOR, TORQUES, {}),
    "TQC": (TQC, "MlpPolicy", VECTOR, TORQUES, {"n_quantiles": 5}),
    "CrossQ": (CrossQ, "MlpPolicy", VECTOR, TORQUES, {}),
    "ARS": (ARS, "MlpPolicy", VECTOR, TORQUES, {}),
    "ARS discrete": (ARS, "MlpPolicy", VECTOR, CHOICE, {}),
    "ARS linear": (ARS, "LinearPolicy", VECTOR, TORQUES, {}),
    "RecurrentPPO": (RecurrentPPO, "MlpLstmPolicy", VECTOR, TORQUES, {"lstm_hidden_size": 6}),
    "MaskablePPO": (MaskablePPO, "MlpPolicy", VECTOR, CHOICE, {}),
    "MaskablePPO choices": (MaskablePPO, "MlpPolicy", VECTOR, CHOICES, {}),
    "MaskablePPO switches": (MaskablePPO, "MlpPolicy", VECTOR, SWITCHES, {}),
}


def make(case, path, **more):
    algorithm, policy, observations, actions, arguments = CASES[case]
    arguments = {**({} if "Linear" in policy else {"net_arch": [7, 6]}), **arguments, **more}
    kwargs = {"use_sde": True} if arguments.pop("use_sde", False) else {}
    if algorithm in (DQN, QRDQN, SAC, TD3, DDPG, TQC, CrossQ):
        kwargs["buffer_size"] = 10
    if "HER" in case:
        kwargs["replay_buffer_class"] = HerReplayBuffer
    model = algorithm(policy, SpacesOnly(observations, actions), policy_kwargs=arguments, seed=1, **kwargs)
    # Fresh output layers are almost zero, and would let a wrong network pass.
    for name, tensor in model.policy.state_dict().items():
        if tensor.is_floating_point():
            scale = 1.5 * tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.05
            tensor.uniform_(0.5, 1.5) if "var" in name else tensor.normal_(0, scale)
            if tensor.ndim > 1 and "log_std" not in name:  # Or the mean brightness decides everything.
                tensor -= tensor.mean(dim=tuple(range(1, tensor.ndim)), keepdim=True)
    model.policy.set_training_mode(False)
    model.save(path)
    return model, load_for(path, observations, actions), sample(observations, 64)


def sample(space, size):
    batched = batch_space(space, size)
    batched.seed(0)
    return batched.sample()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "renamed.zip"


@pytest.mark.parametrize("case", CASES)
def test_greedy_actions_equal_stock_predict(case, path):
    model, policy, observations = make(case, path)
    expected = model.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(act(policy, observations).actions, expected, atol=1e-5)
    assert len(np.unique(expected, axis=0)) > 1
    assert item_at(path).algorithm == case.split()[0]


@pytest.mark.parametrize(
    "case", ["PPO", "A2C", "PPO switches", "PPO one-hot input", "PPO CNN", "PPO multi-input"]
)
def test_value_and_entropy_equal_stock(case, path):
    model, policy, observations = make(case, path)
    output = act(policy, observations)
    inputs = model.policy.obs_to_tensor(observations)[0]
    with torch.no_grad():
        values, _, entropy = model.policy.evaluate_actions(inputs, torch.tensor(output.actions).float())
    np.testing.assert_allclose(output.signals["value"], values[:, 0], atol=1e-4)
    np.testing.assert_allclose(output.signals["entropy"], entropy, atol=1e-4)


@pytest.mark.parametrize("case", ["DQN", "QR-DQN", "TD3", "SAC", "SAC CNN", "CrossQ", "TQC"])
def test_value_of_off_policy_agents_is_the_critics(case, path):
    model, policy, observations = make(case, path)
    output, inputs = act(policy, observations), model.policy.obs_to_tensor(observations)[0]
    with torch.no_grad():
        if "DQN" in case:
            values = model.q_net(inputs) if case == "DQN" else model.quantile_net(inputs).mean(dim=1)
            expected = values.max(dim=1).values
        else:
            critics = model.critic(inputs, torch.tensor(model.policy.scale_action(output.actions)))
            expected = critics.mean(dim=(1, 2)) if case == "TQC" else torch.min(*critics)[:, 0]
    np.testing.assert_allclose(output.signals["value"], expected, atol=1e-3)


@pytest.mark.parametrize(
    "case", ["PPO", "PPO switches", "PPO one-hot input", "A2C", "PPO gSDE squashed", "SAC", "SAC gSDE"]
)
def test_sampling_has_the_stock_distribution_and_ignores_global_seeds(case, path):
    model, policy, observations = make(case, path)
    same = np.repeat(observations[:1], 3000, axis=0)
    if model.use_sde:
        model.policy.reset_noise(len(same))
    expected, actions = model.predict(same)[0], act(policy, same, greedy=False).actions
    assert expected.std(axis=0).max() > 0.05
    assert (abs(actions.mean(axis=0) - expected.mean(axis=0)) <= 0.12 * expected.std(axis=0) + 1e-3).all()
    np.testing.assert_allclose(actions.std(axis=0), expected.std(axis=0), rtol=0.12, atol=0.03)
    np.testing.assert_array_equal(actions[:5], act(policy, same, greedy=False).actions[:5])


def test_dqn_samples_at_its_saved_exploration_rate(path):
    _, _, observations = make("DQN", path)
    edit_zip(path, {"exploration_rate": 0.4})
    policy, same = load_for(path, VECTOR, CHOICE), np.repeat(observations[:1], 2000, axis=0)
    others = act(policy, same, greedy=False).actions != act(policy, same).actions
    assert others.mean() == pytest.approx(0.4 * 3 / 4, abs=0.04)


@pytest.mark.parametrize(
    "critic", [{}, {"enable_critic_lstm": False}, {"enable_critic_lstm": False, "shared_lstm": True}]
)
def test_memory_carries_within_an_episode_and_is_cleared_between(critic, path):
    model, policy, observations = make("RecurrentPPO", path, n_lstm_layers=2, **critic)
    ours = theirs = None
    for step in range(4):
        starts = np.array([step == 0, step in (0, 2)])
        pair = observations[2 * step : 2 * step + 2]
        output = act(policy, pair, starts=starts, state=ours)
        expected, theirs = model.predict(pair, theirs, starts, deterministic=True)
        np.testing.assert_allclose(output.actions, expected, atol=1e-5)
        ours = output.state
        if step == 2:
            afresh = act(policy, pair).actions
            np.testing.assert_allclose(output.actions[1], afresh[1], atol=1e-6)
            assert abs(output.actions[0] - afresh[0]).max() > 1e-4


@pytest.mark.parametrize("greedy", [True, False])
def test_masked_actions_are_never_taken(greedy, path):
    _, policy, observations = make("MaskablePPO", path)
    masks = np.ones((64, 4), bool)
    masks[np.arange(64), act(policy, observations).actions] = False
    output = act(policy, observations, greedy=greedy, action_masks=masks)
    assert policy.needs_action_masks and masks[np.arange(64), output.actions].all()
    assert output.signals["probabilities"][~masks].max() == 0


def as_saved(weights):
    torch.save(weights, buffer := io.BytesIO(), _use_new_zipfile_serialization=False)
    return {"policy.pth": buffer.getvalue()}


def test_atari_weights_from_before_the_extractor_had_three_names(path):
    model, policy, observations = make("PPO CNN", path)
    old = {name: value for name, value in model.policy.state_dict().items() if name[:3] not in ("pi_", "vf_")}
    edit_zip(path, entries=as_saved(old))
    np.testing.assert_array_equal(
        act(load_for(path, IMAGE, CHOICE), observations).signals["probabilities"],
        act(policy, observations).signals["probabilities"],
    )


def test_layers_that_actor_and_critic_used_to_share(path):
    make("PPO", path)
    layers = {
        "mlp_extractor.shared_net.0": torch.nn.Linear(5, 7),
        "mlp_extractor.policy_net.0": torch.nn.Linear(7, 3),
        "action_net": torch.nn.Linear(3, 4),
        "value_net": torch.nn.Linear(7, 1),
    }
    weights = {
        f"{name}.{part}": value
        for name, layer in layers.items()
        for part, value in layer.state_dict().items()
    }
    edit_zip(path, {"policy_kwargs": {"net_arch": [7, {"pi": [3]}]}}, as_saved(weights))
    observations = sample(VECTOR, 8)
    output = act(load_for(path, VECTOR, CHOICE), observations)
    shared, own, action, value = layers.values()
    with torch.no_grad():
        hidden = shared(torch.tensor(observations)).tanh()
        np.testing.assert_allclose(
            output.signals["probabilities"], action(own(hidden).tanh()).softmax(1), atol=1e-6
        )
        np.testing.assert_allclose(output.signals["value"], value(hidden)[:, 0], atol=1e-6)


def test_gsde_with_its_own_noise_network(path):
    model, policy, observations = make("SAC gSDE", path)
    weights = {
        **model.policy.state_dict(),
        "actor.sde_features_extractor.0.weight": torch.zeros(3, 5),
        "actor.sde_features_extractor.0.bias": torch.tensor([3.0, 4.0, -9.0]),
        "actor.log_std": torch.zeros(3, 2),
    }
    edit_zip(path, {"policy_kwargs": {"use_sde": True, "sde_net_arch": [3]}}, as_saved(weights))
    output = act(load_for(path, VECTOR, TORQUES), observations)
    np.testing.assert_array_equal(output.actions, act(policy, observations).actions)
    # ReLU leaves (3, 4, 0), so each of the two actions has a deviation of 5.
    np.testing.assert_allclose(output.signals["entropy"], np.log(2 * np.pi * np.e * 25), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda weights: weights.pop("action_net.bias"), "no weights for action_net.bias"),
        (lambda weights: weights.update(attention=torch.zeros(1)), "no place for its weights attention"),
    ],
)
def test_weights_that_do_not_fill_the_network_are_refused(change, complaint, path):
    weights = make("PPO", path)[0].policy.state_dict()
    change(weights)
    edit_zip(path, entries=as_saved(weights))
    with pytest.raises(FormatError, match=complaint):
        load_for(path, VECTOR, CHOICE)


def test_metadata_cannot_declare_a_network_that_fills_the_memory(path):
    make("RecurrentPPO", path)
    edit_zip(path, {"policy_kwargs": {"lstm_hidden_size": 6, "n_lstm_layers": 10**9}})
    with pytest.raises(FormatError, match="far larger network"):
        load_for(path, VECTOR, TORQUES)


def test_a_diverged_network_does_not_pass_for_one_that_picks_action_zero(path):
    weights = make("PPO", path)[0].policy.state_dict()
    weights["action_net.bias"].fill_(np.nan)
    edit_zip(path, entries=as_saved(weights))
    assert np.isnan(act(load_for(path, VECTOR, CHOICE), sample(VECTOR, 2)).actions).all()
