"""How good each policy is under an uncertain reward, and the feature counts that published bounds use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.reward_files.rex_text import Chain, FeatureCounts, Predictions, counts_text
from rollscope.rewards.auditing.scores import ScoredSet
from rollscope.rewards.models.loading import check_mixed
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import CountKind
from rollscope.stats.correlation import ranks
from rollscope.stats.paired import judge_change, paired_difference, unpaired_difference
from rollscope.stats.risk import Risk, risk, tail_size


@dataclass(frozen=True, eq=False)
class PolicyReturns:
    name: str
    expected: Array
    """[K]: the policy's mean return under each member, mask or posterior sample."""
    episodes: Array | None = None
    """[n, K]: the same for each episode, where they are known."""
    true_returns: Array | None = None
    seeds: Sequence[int] | None = None
    """Of each episode, where it was rolled out here."""

    @property
    def true_mean(self) -> float | None:
        if self.true_returns is None or not np.isfinite(self.true_returns).all():
            return None
        return float(np.mean(self.true_returns))

    @property
    def reward_spread(self) -> float:
        """The standard deviation of the expected return between rewards. More episodes do not shrink it."""
        return float(self.expected.std())

    @property
    def episode_spread(self) -> float | None:
        """The standard deviation between episodes, under the mean reward."""
        if self.episodes is None or len(self.episodes) < 2:
            return None
        return float(self.episodes.mean(axis=1).std(ddof=1))


@dataclass(frozen=True, kw_only=True, eq=False)
class ReturnDistributions:
    name: str
    policies: Sequence[PolicyReturns]
    pooled: bool = False
    """Pool every episode's return under every reward, as the published ensemble and dropout scripts
    do. That mixes episode noise into the tail. Otherwise the tail is that of the expected return."""
    reference: str | None = None
    """The policy that returns are measured from, under each reward separately."""
    notes: tuple[str, ...] = ()

    def samples(self, policy: PolicyReturns) -> Array:
        return policy.episodes.ravel() if self.pooled and policy.episodes is not None else policy.expected

    def risks(self, alpha: float) -> list[Risk]:
        return [risk(self.samples(policy), alpha) for policy in self.policies]

    def rows(self, alpha: float) -> list[dict[str, Any]]:
        return [
            {
                "name": policy.name,
                "mean": found.mean,
                "var": found.var,
                "cvar": found.cvar,
                "samples": found.n,
                "reward_sd": policy.reward_spread,
                "episode_sd": policy.episode_spread,
                "true_mean": policy.true_mean,
            }
            for policy, found in zip(self.policies, self.risks(alpha), strict=True)
        ]

    def ranks_by_alpha(self, alphas: Sequence[float]) -> Array:
        """[alphas, policies]: 1 for the policy with the highest value at risk."""
        return np.array([ranks(-np.array([found.var for found in self.risks(alpha)])) for alpha in alphas])

    def close_to_best(self) -> str | None:
        """A policy that the luck of the episodes alone may have put behind the one with the best mean."""
        best = max(self.policies, key=lambda policy: policy.expected.mean())
        others = [policy for policy in self.policies if policy is not best]
        for other in sorted(others, key=lambda policy: -policy.expected.mean()):
            if best.episodes is None or other.episodes is None:
                continue
            paired = best.seeds is not None and best.seeds == other.seeds
            compare = paired_difference if paired else unpaired_difference
            gap = compare(best.episodes.mean(axis=1), other.episodes.mean(axis=1), comparisons=len(others))
            if judge_change(gap) != "better":
                return other.name
        return None

    def notes_at(self, alpha: float) -> list[str]:
        if tail_size(fewest := min(len(self.samples(policy)) for policy in self.policies), alpha):
            return list(self.notes)
        too_few = f"{self.name} has {fewest} samples, too few for α = {alpha:g}"
        return [*self.notes, f"{too_few}, so VaR and CVaR are both the worst one."]

    def from_weakest(self) -> "ReturnDistributions":
        """Rankings fix a reward only up to an offset, which differs from member to member."""
        by_truth = all(policy.true_mean is not None for policy in self.policies)
        weakest = min(
            self.policies, key=lambda one: (one.true_mean or 0.0) if by_truth else one.expected.mean()
        )
        policies = []
        for policy in self.policies:
            episodes = None if policy.episodes is None else policy.episodes - weakest.expected
            policies.append(replace(policy, expected=policy.expected - weakest.expected, episodes=episodes))
        return replace(self, policies=policies, reference=weakest.name)


def under_reward(reward: Reward, sets: Sequence[ScoredSet]) -> ReturnDistributions:
    if reward.uncertainty is None:
        raise UsageError(
            f"{reward.name} is a single reward, with no uncertainty. Fit an ensemble, "
            "a dropout net or a posterior."
        )
    if not (reward.spec and reward.spec.chain):
        check_mixed(reward.name, reward.record)
    policies = []
    for one in sets:
        returns, own = np.array([score.sampled_returns for score in one.scores]), one.episodes
        seeds = [episode.seed or 0 for episode in own.episodes] if own.spec else None
        policies.append(PolicyReturns(own.name, returns.mean(axis=0), returns, own.true_returns, seeds))
    found = ReturnDistributions(name=reward.label, policies=policies, notes=reward.notes)
    return found.from_weakest() if reward.uncertainty == "ensemble" and len(policies) > 1 else found


def under_chain(name: str, chain: Chain, counts: Sequence[FeatureCounts]) -> ReturnDistributions:
    policies = []
    for one in counts:
        check_counts_fit(name, chain, one)
        episodes = None if one.episodes is None else one.episodes @ chain.samples.T
        policies.append(PolicyReturns(one.name, chain.samples @ one.mean, episodes, one.true_returns))
    return ReturnDistributions(name=name, policies=policies, notes=chain.notes)


def check_counts_fit(name: str, chain: Chain, counts: FeatureCounts) -> None:
    weights, features = len(chain.best), len(counts.mean)
    if weights != features:
        hint = {
            1: "The chain seems to have a bias: count the features with the episode length as the last.",
            -1: "The last count seems to be a bias, the episode length: count the features without it.",
        }.get(weights - features, "Count the features of the network that the chain was sampled on.")
        raise MismatchError(
            f"{name} has {weights} weights, but {counts.name} has {features} feature counts. {hint}"
        )


def from_predictions(name: str, files: Sequence[Predictions]) -> ReturnDistributions:
    if len(widths := {one.predicted.shape[1] for one in files}) > 1:
        raise MismatchError(
            f"These files hold {' and '.join(map(str, sorted(widths)))} predictions per episode, "
            "so they come from different rewards. Choose those of one ensemble or one dropout net."
        )
    policies = [
        PolicyReturns(one.name, one.predicted.mean(axis=0), one.predicted, one.true_returns) for one in files
    ]
    return ReturnDistributions(name=name, policies=policies)


def count_features(
    scored: ScoredSet, kind: CountKind = "learned", horizon: int | None = None
) -> FeatureCounts:
    """`horizon` is for the last two kinds, which count only that many steps."""
    episodes = scored.episodes
    if kind in ("learned", "bias"):
        rows = np.array([score.feature_sums for score in scored.scores])
        rows = np.column_stack([rows, episodes.lengths]) if kind == "bias" else rows
    else:
        if kind != "onehot" and (horizon is None or horizon < 1):
            raise UsageError(f"{kind} counts need a horizon of at least 1 step. Give --horizon.")
        rewards = [episode.rewards for episode in episodes.episodes if episode.rewards is not None]
        if len(rewards) < len(episodes.episodes):
            raise UsageError(f"{episodes.name} has no true rewards, so no signs. Count learned features.")
        rows = np.array([_signs(steps, kind, horizon or 0) for steps in rewards])
    known = np.isfinite(episodes.true_returns).all()
    return FeatureCounts(
        name=episodes.name,
        mean=rows.mean(axis=0),
        episodes=rows,
        true_returns=episodes.true_returns if known else None,
        lengths=episodes.lengths,
    )


def _signs(rewards: Array, kind: CountKind, horizon: int) -> list[int]:
    played = rewards if kind == "onehot" else rewards[:horizon]
    negative, zero, positive = (int(np.sum(np.sign(played) == sign)) for sign in (-1, 0, 1))
    if kind == "onehot-terminal":
        return [negative, zero, positive, horizon - len(played)]
    if kind == "onehot-padded":
        zero += horizon - len(played)
    return [negative, zero, positive]


def file_names(counts: Sequence[FeatureCounts], kind: CountKind) -> list[str]:
    """Safe and distinct, whatever the policies are called."""
    names = (one.name.replace("ε", "eps") for one in counts)
    stems = [re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:100] or "policy" for name in names]
    ending = "_fcounts.txt" if kind in ("learned", "bias") else "_fcounts_onehot.txt"
    if len(set(stems)) < len(stems):
        stems = [f"{stem}_{place}" for place, stem in enumerate(stems)]
    return [stem + ending for stem in stems]


def count_files(sets: Sequence[ScoredSet], kind: CountKind, horizon: int | None) -> dict[str, str]:
    """The text of each set's file, by the file's name."""
    counts = [count_features(one, kind, horizon) for one in sets]
    return dict(zip(file_names(counts, kind), map(counts_text, counts), strict=True))
