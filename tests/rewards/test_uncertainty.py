import numpy as np
import pytest

from rollscope.errors import MismatchError, UsageError
from rollscope.formats.reward_files.rex_text import Chain, FeatureCounts
from rollscope.rewards.auditing.scores import score_set
from rollscope.rewards.auditing.uncertainty import count_features, file_names, under_chain, under_reward
from rollscope.rewards.models.reward import Reward
from tests.rewards.toys import episode, episode_set, first_number

CHAIN = Chain(
    samples=np.array([[1.0, -6], [1, 2], [1, 5], [1, 7]]), log_likelihoods=np.zeros(4), best=np.ones(2)
)


def test_a_risky_policy_leads_on_the_mean_and_trails_at_small_alpha():
    counts = [
        FeatureCounts(name="safe", mean=np.array([1.0, 0])),
        FeatureCounts(name="risky", mean=np.array([0.0, 1])),
    ]
    found = under_chain("chain", CHAIN, counts)
    assert [(one.mean, one.var, one.cvar) for one in found.risks(0.5)] == [(1, 1, 1), (2, 5, -2)]
    assert found.ranks_by_alpha([0.1, 0.5]).tolist() == [[1, 2], [2, 1]]
    assert "too few" in found.notes_at(0.1)[0]


def test_weights_and_counts_of_different_lengths_are_named():
    with pytest.raises(MismatchError, match=r"2 weights.*long.*3 .*bias"):
        under_chain("chain", CHAIN, [FeatureCounts(name="long", mean=np.ones(3))])


def test_members_offsets_are_removed_and_episode_noise_is_kept_apart():
    heads = np.array([[1.0, 100], [3.0, -100]])
    reward = Reward(
        name="pair",
        features=lambda steps: steps.states[:, :1],
        head=heads.mean(0),
        uncertainty="ensemble",
        sample_heads=heads,
    )
    sets = [
        episode_set([episode([v], [v]) for v in values], name)
        for name, values in (("good", (4, 8)), ("weak", (1, 1)))
    ]
    found = under_reward(reward, [score_set(reward, one) for one in sets])
    good, weak = found.policies
    assert (found.reference, weak.expected.tolist(), good.expected.tolist()) == ("weak", [0, 0], [5, 15])
    assert (good.reward_spread, good.episode_spread) == pytest.approx((5, np.std([6, 14], ddof=1)))


@pytest.mark.parametrize(
    ("kind", "horizon", "expected"),
    [
        ("learned", None, [10]),
        ("bias", None, [10, 4]),
        ("onehot", None, [1, 1, 2]),
        ("onehot-terminal", 10, [1, 1, 2, 6]),
        ("onehot-padded", 10, [1, 7, 2]),
        ("onehot-terminal", 2, [1, 1, 0, 0]),
    ],
)
def test_feature_counts(kind, horizon, expected):
    scored = score_set(first_number(), episode_set([episode([1, 2, 3, 4], [-3, 0, 2, 5])]))
    assert count_features(scored, kind, horizon).mean.tolist() == expected


def test_a_fixed_horizon_must_be_given():
    with pytest.raises(UsageError, match="horizon"):
        count_features(score_set(first_number(), episode_set([episode([1], [1])])), "onehot-padded")


@pytest.mark.parametrize(
    ("names", "stems"),
    [(["ppo", "sac"], ["ppo", "sac"]), (["ppo", "ppo", "ppo 1"], ["ppo_0", "ppo_1", "ppo_1_2"])],
)
def test_no_two_policies_share_a_count_file(names, stems):
    counts = [FeatureCounts(name=name, mean=np.zeros(1)) for name in names]
    assert file_names(counts, "learned") == [f"{stem}_fcounts.txt" for stem in stems]
