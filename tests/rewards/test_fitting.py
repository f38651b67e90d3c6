from dataclasses import replace

import numpy as np
import pytest

from rollscope.engine.running import run_episodes
from rollscope.episode import Episode
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.formats.reward_files.fitted import write_fitted
from rollscope.policies.baselines import FunctionPolicy
from rollscope.rewards.auditing.audit import BEYOND, DEMONSTRATION, Audit
from rollscope.rewards.auditing.scores import score_set
from rollscope.rewards.fitting import methods
from rollscope.rewards.fitting.methods import fit_episodes
from rollscope.rewards.fitting.training_steps import TrainingSteps, draw_pieces
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.networks import RewardNet
from rollscope.rewards.options import FitOptions, RewardSpec
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec
from tests.rewards.toys import episode, episode_set, graded_sets

SHORT = {
    "updates": 60,
    "width": 16,
    "learning_rate": 0.01,
    "pairs_per_update": 16,
    "chain_steps": 1500,
    "chains": 8,
}


def fitted_reward(folder, sets, env=None, **options):
    write_fitted(folder / "fit.reward", fit_episodes(sets, FitOptions(**{**SHORT, **options}), env))
    return open_reward(RewardSpec(source=str(folder / "fit.reward")))


def audited(reward, sets):
    return Audit(reward=reward, sets=[score_set(reward, one) for one in sets])


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({}, None),
        ({"pieces": "snippets", "with_actions": True, "label_noise": 0.1}, None),
        ({"method": "ensemble", "members": 3}, 3),
        ({"method": "dropout"}, 100),
        ({"method": "brex"}, 2000),
        ({"method": "brex", "pretraining": "ss"}, 2000),
    ],
)
def test_each_method_orders_fresh_episodes(tmp_path, options, samples):
    rng = np.random.default_rng(0)
    reward = fitted_reward(tmp_path, graded_sets(rng), **options)
    assert audited(reward, graded_sets(rng)).overall.spearman.value > 0.9
    assert (reward.sample_heads is None) if samples is None else (len(reward.sample_heads) == samples)


def test_a_fit_repeats_reports_its_curves_and_scores_as_its_torch_net_does(tmp_path):
    sets, reports = graded_sets(np.random.default_rng(0)), []
    first = fit_episodes(
        sets, FitOptions(**SHORT), progress=lambda done, total, **metrics: reports.append(metrics)
    )
    losses = [metrics["loss"] for metrics in reports if metrics]
    assert losses[-1] < losses[0] / 2
    assert first.record.held_out_accuracy == pytest.approx(
        max(first.record.history["held_out_accuracy"]), abs=1e-4
    )
    states = sets[0].episodes[0].observations
    expected = (
        RewardNet.from_weights(first.members[0]).numpy_features(states) @ first.members[0]["fc2.weight"][0]
    )
    found = fitted_reward(tmp_path, sets)(states, np.zeros(len(states)), states)
    assert found == pytest.approx(expected + first.members[0]["fc2.bias"], abs=1e-5)


def test_the_episodes_left_out_are_audited_as_beyond_the_demonstrations(tmp_path):
    sets = graded_sets(np.random.default_rng(0))
    audit = audited(fitted_reward(tmp_path, sets, worst_share=0.5), sets)
    assert {group: found.spearman.n for group, found in audit.by_group.items()} == {
        DEMONSTRATION: 15,
        BEYOND: 15,
    }


def test_steps_and_labels_rank_without_any_true_reward(tmp_path):
    sets = graded_sets(np.random.default_rng(0))
    blind = [replace(one, episodes=[replace(e, rewards=None) for e in one.episodes]) for one in sets]
    assert audited(fitted_reward(tmp_path, blind, rank_by="step"), sets).overall.spearman.value > 0.9
    # These labels prefer the earlier checkpoint.
    rows = [f"{a:05},{b},0" for a in range(100, 700, 100) for b in range(a + 100, 700, 100)]
    (tmp_path / "labels.csv").write_text("\n".join(["A,B,label", *rows]))
    reward = fitted_reward(tmp_path, blind, labels=str(tmp_path / "labels.csv"))
    assert audited(reward, sets).overall.spearman.value < -0.9
    with pytest.raises(MismatchError, match="600"):
        fitted_reward(tmp_path, blind[:-1], labels=str(tmp_path / "labels.csv"))


def test_drex_ranks_by_noise_alone(tmp_path):
    env = EnvSpec(id="CartPole-v1")
    spec = RolloutSpec(policy=PolicySpec(kind="script"), env=env, max_steps=100)
    balanced = run_episodes(FunctionPolicy(lambda seen: int(seen[2] + seen[3] > 0)), spec, range(4))
    blind = episode_set([replace(one, rewards=None) for one in balanced])
    ladder = {
        "noise_levels": (0.0, 0.6, 1.0),
        "episodes_per_level": 6,
        "max_steps": 100,
        "clone_updates": 200,
    }
    reward = fitted_reward(tmp_path, [blind], env, method="drex", **ladder)
    means = {level: np.mean(returns) for level, returns in reward.record.returns_by_noise.items() if returns}
    assert means["0"] > 90 > 40 > means["1"] > means["no-op"]
    upright_and_falling = np.array([[0, 0, 0, 0], [-0.1, -1, 0.15, 1.8]])
    assert np.diff(reward(upright_and_falling, np.zeros(2), upright_and_falling)) < 0
    with pytest.raises(UsageError, match="--env"):
        fitted_reward(tmp_path, [blind], method="drex")


@pytest.mark.parametrize("options", [{}, {"pieces": "whole"}, {"method": "brex", "updates": 4}])
def test_a_fit_on_frames_cannot_read_the_masked_score(tmp_path, options):
    def game(level, rows):
        frames = np.zeros((9, 84, 84, 4), np.uint8)
        frames[:, rows] = 40 * level
        return Episode(observations=frames, actions=np.arange(8) % 3, rewards=np.full(8, level))

    few = {"updates": 2, "pairs_per_update": 1, "learning_rate": 1e-3, "snippet_length": 8, **options}
    sets = [episode_set([game(level, slice(0, 60)) for level in range(6)])]
    reward = fitted_reward(tmp_path, sets, EnvSpec(id="BreakoutNoFrameskip-v4"), **few)
    assert audited(reward, sets).overall.spearman.value > 0.9
    score_only = episode_set([game(level, slice(0, 10)) for level in range(3)])
    assert np.ptp(score_set(reward, score_only).predicted_returns) == 0


def test_snippets_are_equally_long_and_the_better_starts_no_earlier():
    steps = TrainingSteps(inputs=np.zeros((130, 1)), actions=np.zeros(130), lengths=np.array([100, 30]))
    options = FitOptions(pieces="snippets", snippet_length=20)
    for worse, better in ((0, 1), (1, 0)):
        batch = draw_pieces(steps, np.array([[worse, better]]), 50, options, np.random.default_rng(0))
        for pair in range(50):
            first, second = (
                batch.rows[batch.pieces == 2 * pair + side] - 100 * index
                for side, index in enumerate((worse, better))
            )
            assert 10 <= len(first) == len(second) <= 20
            assert 0 <= first[0] <= second[0]
            assert first[-1] < steps.lengths[worse] and second[-1] < steps.lengths[better]


def test_ties_make_no_pair_and_held_out_episodes_are_never_trained_on():
    rng = np.random.default_rng(0)
    assert methods.pairs_by_merit(np.array([1.0, 1, 2]), rng).tolist() == [[0, 2], [1, 2]]
    training, held_out = methods.split_pairs(methods.pairs_by_merit(np.arange(30.0), rng), rng)
    assert len(held_out) and (~np.isin(held_out, training)).any(axis=1).all()


@pytest.mark.parametrize(
    ("rewards", "options", "message"),
    [
        ([[1], [2]], {}, "3 episodes"),
        ([[1]] * 4, {}, "4 .* tied"),
        ([None] * 4, {}, "no true rewards"),
        ([[1], [2], [3]], {"rank_by": "step"}, "no training step"),
        ([[1], [2], [3]], {"updates": 0}, "updates is 0"),
        ([[1], [2], [3]], {"method": "ensemble", "members": 1}, "members is 1"),
        ([[1], [2], [3]], {"method": "drex", "labels": "labels.csv"}, "reads no labels"),
    ],
)
def test_what_cannot_be_fitted_is_named(tmp_path, rewards, options, message):
    with pytest.raises(UsageError, match=message):
        fitted_reward(tmp_path, [episode_set([episode([0], paid) for paid in rewards])], **options)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 2'), "Upgrade"),
    ],
)
def test_a_cut_off_or_newer_file_is_named(tmp_path, spoil, message):
    spec = fitted_reward(tmp_path, graded_sets(np.random.default_rng(0)), updates=1).spec
    (tmp_path / "fit.reward").write_bytes(spoil((tmp_path / "fit.reward").read_bytes()))
    with pytest.raises(FormatError, match=message):
        open_reward(spec)
