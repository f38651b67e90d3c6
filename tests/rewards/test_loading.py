import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.rewards.auditing.scores import score_episode, score_set
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.reward import callable_reward
from rollscope.rewards.options import RewardSpec
from tests.rewards.toys import episode, episode_set, frame_episode, published_weights, save_params


def opened(path, **options):
    return open_reward(RewardSpec(source=str(path), **options))


def on_frames(reward, frames):
    return reward(frames, np.zeros(len(frames)), frames)


@pytest.fixture
def game():
    return frame_episode(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trex/breakout_progress_masking.params", [0.291793, 3.236910]),
        ("drex/breakout_five_bins_noop_earlystop.params", [0.236751, 0.976143]),
    ],
)
def test_the_published_nets_give_their_check_values(corpus, name, expected):
    frames = np.array([np.zeros(28224), np.arange(28224) % 251], np.uint8).reshape(2, 84, 84, 4)
    assert on_frames(opened(corpus / name, env="Unmasked-v0"), frames) == pytest.approx(expected, abs=2e-5)
    sigmoid = opened(corpus / name, env="Unmasked-v0", transform="sigmoid")
    assert on_frames(sigmoid, frames) == pytest.approx(1 / (1 + np.exp(-np.array(expected))), abs=1e-5)


def test_the_game_in_the_name_masks_its_rows_and_an_unknown_game_warns(tmp_path, game):
    reward = opened(save_params(tmp_path / "seaquest_x.params", published_weights()))
    frames = game.observations[[0, 0, 0]]
    frames[1, :12], frames[1, 68:], frames[2, 12] = 7, 9, 0
    rewards = on_frames(reward, frames)
    assert rewards[0] == pytest.approx(rewards[1], abs=1e-7)
    assert abs(rewards[0] - rewards[2]) > 1e-4
    assert not reward.notes
    assert "Boxing" in opened(reward.spec.source, env="ALE/Boxing-v5").notes[0]


@pytest.mark.parametrize(
    "layout",
    [
        {"channels": (32, 16, 16, 16)},
        {"channels": (16, 32, 32, 16), "width": 128, "embedding": 64},
        {"channels": (16, 32, 32, 16), "width": 128, "embedding": 64, "bias": False},
        {"embedding": 30, "bias": False},
    ],
)
def test_every_layout_scores_as_the_layers_written_out_do(tmp_path, game, layout):
    weights = published_weights(**layout)
    unstripped = {
        **weights,
        "fc_var.weight": torch.zeros(3, 3),
        "inverse_dynamics1.weight": torch.zeros(4, 128),
    }
    score = score_episode(opened(save_params(tmp_path / "net.params", unstripped)), game, None)

    functional, signal = torch.nn.functional, torch.tensor(game.observations[1:]).permute(0, 3, 1, 2) / 255
    for index, stride in enumerate((3, 2, 1, 1), start=1):
        layer = weights[f"conv{index}.weight"], weights[f"conv{index}.bias"]
        signal = functional.leaky_relu(functional.conv2d(signal, *layer, stride=stride))
    signal = functional.leaky_relu(signal.reshape(5, -1) @ weights["fc1.weight"].T + weights["fc1.bias"])
    if "fc_mu.weight" in weights:
        signal = signal @ weights["fc_mu.weight"].T + weights["fc_mu.bias"]
    expected = signal @ weights["fc2.weight"][0] + weights.get("fc2.bias", 0)
    assert score.rewards == pytest.approx(expected.numpy(), abs=1e-5)
    assert score.feature_sums == pytest.approx(signal.sum(0).numpy(), abs=1e-4)


@pytest.mark.parametrize("transform", ["raw", "sigmoid"])
def test_an_ensemble_gives_each_members_own_return_in_numeric_order(tmp_path, game, transform):
    paths = [save_params(tmp_path / str(n) / "reward.params", published_weights(seed=n)) for n in (2, 10)]
    alone = [score_episode(opened(path, transform=transform), game, None).rewards for path in paths]
    together = score_episode(opened(tmp_path, transform=transform), game, None)
    assert together.sampled_returns == pytest.approx(np.sum(alone, axis=1))
    assert together.rewards == pytest.approx(np.mean(alone, axis=0))


def test_a_description_nested_too_deeply_is_damage(tmp_path):
    save_file({"0/weight": np.zeros(1)}, tmp_path / "deep.reward", {"rollscope_reward": "[" * 100_000})
    with pytest.raises(FormatError, match=r"deep\.reward.*damaged"):
        opened(tmp_path / "deep.reward")


def test_an_ensemble_has_no_map_reward():
    with pytest.raises(UsageError, match=r"is an ensemble.*`map`"):
        opened("demo/rewards/pendulum-ensemble.reward", estimator="map")


def test_a_dropout_mask_holds_for_the_whole_episode_and_scoring_repeats(tmp_path, game):
    weights = published_weights()
    path = save_params(tmp_path / "net.params", weights)
    first, again = (score_episode(opened(path, dropout=True), game, None) for _ in range(2))
    assert np.array_equal(first.sampled_returns, again.sampled_returns)
    # Held masks give this spread. Redrawn at each of the 5 steps, it would be about 2.2 times less.
    held = np.linalg.norm(weights["fc2.weight"][0].numpy() * first.feature_sums)
    assert len(first.sampled_returns) == 100
    assert first.sampled_returns.std() == pytest.approx(held, rel=0.2)
    assert first.sampled_returns.mean() == pytest.approx(first.rewards.sum(), abs=0.4 * held)


@pytest.mark.parametrize("columns", [64, 65])
def test_a_chain_on_a_published_trunk_with_and_without_a_bias(tmp_path, game, columns):
    rows = np.random.default_rng(0).normal(size=(21, columns + 1))
    rows[:, -1], rows[7, -1] = -5, -1
    np.savetxt(tmp_path / "chain.txt", rows, delimiter=",")
    path = save_params(tmp_path / "net.params", published_weights())
    options = {"chain": str(tmp_path / "chain.txt"), "burn_in": 0}
    mean, best = (score_episode(opened(path, estimator=e, **options), game, None) for e in ("mean", "map"))
    returns = rows[:, :-1] @ np.append(mean.feature_sums, 5)[:columns]
    assert mean.sampled_returns == pytest.approx(returns[[0, 20]])
    assert (mean.rewards.sum(), best.rewards.sum()) == pytest.approx((returns[[0, 20]].mean(), returns[7]))
    with pytest.raises(MismatchError, match=f"{columns} weights.*30 features"):
        opened(save_params(path, published_weights(embedding=30)), **options)


def test_bad_rewards_are_named(tmp_path):
    weights = published_weights()
    with pytest.raises(MismatchError, match=r"84x84x4 Atari frames.*vectors of 2"):
        score_set(opened(save_params(tmp_path / "a.params", weights)), episode_set([episode([1])]))
    with pytest.raises(FormatError, match=r"NaN .* fc1\.bias"):
        opened(save_params(tmp_path / "b.params", {**weights, "fc1.bias": weights["fc1.bias"] * np.nan}))
    with pytest.raises(FormatError, match=r"fc1 weights \[64, 10\]"):
        opened(save_params(tmp_path / "c.params", {**weights, "fc1.weight": torch.zeros(64, 10)}))
    with pytest.raises(UsageError, match="--import os"):
        opened("os:getcwd")


def test_a_callable_sees_each_transition_with_the_real_final_observation():
    reward = callable_reward(lambda state, action, after: 10 * state[0] + after[0])
    assert score_episode(reward, episode([1, 2, 3]), None).rewards.tolist() == [12, 23, 30]

    def whole_batch(states, actions, after):
        return states[:, 0]

    with pytest.raises(MismatchError, match="batched = True"):
        score_episode(callable_reward(whole_batch), episode([1, 2]), None)
    whole_batch.batched = True
    assert score_episode(callable_reward(whole_batch), episode([1, 2]), None).rewards.tolist() == [1, 2]
    with pytest.raises(MismatchError, match="NaN"):
        score_episode(callable_reward(lambda *_: None), episode([1]), None)


def test_a_function_may_return_a_tensor_with_a_gradient():
    gain = torch.tensor([2.0], requires_grad=True)
    reward = callable_reward(lambda state, action, after: gain * float(state[0]))
    assert score_episode(reward, episode([1, 2]), None).rewards.tolist() == [2, 4]
