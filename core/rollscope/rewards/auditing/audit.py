"""Does a reward order episodes as the true one does? Is that more than their length? Where is it wrong?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import UsageError
from rollscope.formats.reward_files.games import game_of_env
from rollscope.learning.episode_sets import EpisodeSet, fingerprint
from rollscope.rewards.auditing.scores import EpisodeScore, ScoredSet
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import Truth
from rollscope.specs import Json
from rollscope.stats import correlation
from rollscope.stats.correlation import MIN_POINTS, Correlation, is_constant, spearman
from rollscope.stats.intervals import UNBOUNDED, Estimate, mean_interval, return_range
from rollscope.stats.paired import judge_change, paired_difference, unpaired_difference

_ROWS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class Misordered:
    """Episode `better` has the higher true return, and `worse` the higher predicted one."""

    better: int
    worse: int
    severity: float
    """The gap in true return times the gap in predicted return."""


@dataclass(frozen=True, kw_only=True)
class Moment:
    episode: int
    step: int
    reward: float


def worst_pairs(predicted: Array, true: Array, count: int = 10) -> list[Misordered]:
    """Worst first. No episode appears twice, or one outlier would fill the list."""
    known = np.flatnonzero(np.isfinite(true))
    if len(known) < 2:
        return []
    by_truth, by_reward = true[known], predicted[known]
    free, found = np.arange(len(known)), list[Misordered]()
    while len(found) < count and len(free) > 1:
        severity, better, worse = max(
            _worst_among(rows, free, by_truth, by_reward)
            for rows in np.array_split(free, len(free) // _ROWS_AT_ONCE + 1)
        )
        if severity <= 0:
            break
        found.append(Misordered(better=int(known[better]), worse=int(known[worse]), severity=severity))
        free = free[(free != better) & (free != worse)]
    return found


def extreme_moments(curves: Sequence[Array], *, highest: bool, count: int = 10) -> list[Moment]:
    """The most extreme step of each episode, most extreme first."""
    steps = {
        index: int(one.argmax() if highest else one.argmin()) for index, one in enumerate(curves) if len(one)
    }
    moments = [
        Moment(episode=index, step=step, reward=float(curves[index][step])) for index, step in steps.items()
    ]
    return sorted(moments, key=lambda moment: moment.reward, reverse=highest)[:count]


def _worst_among(rows: Array, columns: Array, by_truth: Array, by_reward: Array) -> tuple[float, int, int]:
    lead = np.maximum(by_truth[rows, None] - by_truth[columns], 0)
    severity = lead * (by_reward[columns] - by_reward[rows, None])
    row, column = np.unravel_index(severity.argmax(), severity.shape)
    return float(severity[row, column]), int(rows[row]), int(columns[column])


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaming:
    checkpoints: Sequence[ScoredSet]
    """In the order of training."""
    predicted: Sequence[Estimate]
    true: Sequence[Estimate]
    parting: tuple[int, int] | None
    """The checkpoint where the two part, and the later one where they are furthest apart."""

    @property
    def steps(self) -> list[int]:
        return [one.episodes.step or 0 for one in self.checkpoints]


def find_gaming(sets: Sequence[ScoredSet]) -> Gaming:
    """They part at a checkpoint if a later one has a clearly higher predicted return and a clearly
    lower true one. Of all such pairs, the one that loses the most true return is reported."""
    known = [one for one in sets if np.isfinite(one.episodes.true_returns).all()]
    usable = [one for one in known if one.episodes.step is not None]
    checkpoints = sorted(usable, key=lambda one: one.episodes.step or 0)
    if len({one.episodes.step for one in checkpoints}) < 2:
        raise UsageError("This needs rollouts of at least two checkpoints of one run. Roll out its folder.")
    predicted = [one.predicted_returns for one in checkpoints]
    true = [one.episodes.true_returns for one in checkpoints]
    starts = [[episode.seed for episode in one.episodes.episodes] for one in checkpoints]
    pairs = list(combinations(range(len(checkpoints)), 2))
    partings = [
        (early, late)
        for early, late in pairs
        if _clearly_above(predicted[late], predicted[early], len(pairs), paired=starts[early] == starts[late])
        and _clearly_above(true[early], true[late], len(pairs), paired=starts[early] == starts[late])
    ]
    specs = [one.episodes.spec for one in checkpoints]
    ranges = [return_range(one.env.id, one.env.kwargs, one.max_steps) if one else UNBOUNDED for one in specs]
    return Gaming(
        checkpoints=checkpoints,
        predicted=[mean_interval(returns) for returns in predicted],
        true=[mean_interval(returns, within=own) for returns, own in zip(true, ranges, strict=True)],
        parting=max(partings, key=lambda pair: true[pair[0]].mean() - true[pair[1]].mean(), default=None),
    )


def _clearly_above(high: Array, low: Array, comparisons: int, *, paired: bool) -> bool:
    compare = paired_difference if paired else unpaired_difference
    return judge_change(compare(high, low, comparisons=comparisons)) == "better"


GROUPS = ("Demonstrations", "Unseen, in range", "Unseen, beyond", "Unseen")
DEMONSTRATION, WITHIN, BEYOND, UNSEEN = GROUPS

_STRONG = 0.5
_ABOUT_AS_GOOD = 0.1
_LITTLE_LEFT = 0.3
_MOSTLY_LENGTH = 0.9


@dataclass(frozen=True, eq=False)
class AuditedEpisode:
    of: ScoredSet
    index: int
    """Its place in its set."""
    group: str
    true_rewards: Array | None

    @property
    def episode(self) -> Episode:
        return self.of.episodes.episodes[self.index]

    @property
    def score(self) -> EpisodeScore:
        return self.of.scores[self.index]

    @property
    def true(self) -> float | None:
        return None if self.true_rewards is None else float(self.true_rewards.sum(dtype=np.float64))

    @property
    def predicted(self) -> float:
        return float(self.score.rewards.sum())

    @property
    def length(self) -> int:
        return self.episode.length

    @property
    def name(self) -> str:
        return f"{self.of.episodes.name}, {self.name_in_set}"

    @property
    def name_in_set(self) -> str:
        return f"episode {self.index}" if self.episode.seed is None else f"seed {self.episode.seed}"


@dataclass(frozen=True, kw_only=True)
class Agreement:
    spearman: Correlation
    pearson: Correlation
    kendall: Correlation


@dataclass(frozen=True, kw_only=True, eq=False)
class Audit:
    """An episode is named by its place in `episodes`."""

    reward: Reward
    sets: Sequence[ScoredSet]
    truth: Truth = "score"
    demonstration_sources: Collection[str] = ()
    """Sources to count as demonstrations, for a reward that does not record its own."""

    @cached_property
    def episodes(self) -> list[AuditedEpisode]:
        return [
            AuditedEpisode(one, index, self._group(one, episode), self._true_rewards(episode))
            for one in self.sets
            for index, episode in enumerate(one.episodes.episodes)
        ]

    @property
    def episode_sets(self) -> list[EpisodeSet]:
        return [one.episodes for one in self.sets]

    @cached_property
    def true(self) -> Array:
        """The true return of each episode; NaN where it is unknown."""
        return np.array([episode.true for episode in self.episodes], dtype=np.float64)

    @cached_property
    def predicted(self) -> Array:
        return np.array([episode.predicted for episode in self.episodes])

    @cached_property
    def lengths(self) -> Array:
        return np.array([episode.length for episode in self.episodes])

    @cached_property
    def policies(self) -> Array:
        """A number for each episode, the same for those that one policy played or one file holds."""
        players = [own.spec.key if own.spec else own.source for own in self.episode_sets]
        numbers = np.unique(players, return_inverse=True)[1]
        return np.repeat(numbers, [len(one.episodes.episodes) for one in self.sets])

    @cached_property
    def overall(self) -> Agreement:
        return self._agreement(slice(None))

    @cached_property
    def by_group(self) -> Mapping[str, Agreement]:
        groups = np.array([episode.group for episode in self.episodes])
        return {group: self._agreement(groups == group) for group in GROUPS if group in groups}

    @cached_property
    def length_spearman(self) -> Correlation:
        """The rival: how well episode length alone orders the true returns."""
        return spearman(self.lengths, self.true, clusters=self.policies)

    @cached_property
    def partial_spearman(self) -> Correlation:
        """Predicted against true, with length controlled for."""
        return correlation.partial_spearman(self.predicted, self.true, self.lengths, clusters=self.policies)

    @cached_property
    def predicted_length_spearman(self) -> Correlation:
        return spearman(self.predicted, self.lengths, clusters=self.policies)

    @cached_property
    def undefined_because(self) -> str | None:
        known = np.isfinite(self.true)
        if not known.any():
            return "these episodes have no true reward. They can still be ranked and watched"
        if known.sum() < MIN_POINTS:
            return f"they need at least {MIN_POINTS} episodes with a true return, not {known.sum()}. Add more"
        if is_constant(self.true[known]):
            return f"every true return is {self.true[known][0]:g}. Add better or worse policies"
        if is_constant(self.predicted[known]):
            return "the reward gives every episode the same return. Check its weights and its transform"
        return None

    @cached_property
    def length_warning(self) -> str | None:
        own, rival, left = self.overall.spearman, self.length_spearman, self.partial_spearman
        advice = "Judge the reward on episodes of equal length."
        if own.value is not None and abs(rival.value or 0) >= _STRONG:
            if abs(own.value) < _STRONG:
                return (
                    f"Episode length alone (Spearman {rival.brief}) says more about the true return than "
                    f"the reward does ({own.brief})."
                )
            is_as_good = abs(rival.value or 0) >= abs(own.value) - _ABOUT_AS_GOOD
            if is_as_good or abs(left.value or 0) < _LITTLE_LEFT:
                rest = "nothing is left to compare" if left.value is None else f"the reward's is {left.brief}"
                return (
                    "Episode length can explain this correlation. The reward's Spearman with the true "
                    f"return is {own.brief}, but length alone reaches {rival.brief}; with length "
                    f"controlled for, {rest}. {advice}"
                )
        if abs((tie := self.predicted_length_spearman).value or 0) >= _MOSTLY_LENGTH:
            return f"The predicted return mostly follows episode length (Spearman {tie.brief}). {advice}"
        return None

    @cached_property
    def unclustered_spearman(self) -> Correlation:
        """Of these very episodes: its interval does not allow for their coming from few policies."""
        return spearman(self.predicted, self.true)

    @property
    def shows_trend(self) -> bool:
        return DEMONSTRATION in self.by_group and not self.undefined_because

    @property
    def is_backwards(self) -> bool:
        high = self.unclustered_spearman.high
        return high is not None and high < 0

    @property
    def warnings(self) -> list[str]:
        found = [
            self.undefined_because and f"The correlations are undefined: {self.undefined_because}.",
            self.length_warning,
        ]
        if self.is_backwards:
            reward = self.reward
            on_frames = reward.inputs is not None and reward.inputs.on_frames
            is_published = reward.record is None and on_frames and reward.transform == "raw"
            backwards = "The reward orders these episodes backwards: it prefers the worse ones."
            hint = " Published T-REX and D-REX nets are meant to go through a sigmoid."
            found.append(backwards + hint if is_published else backwards)
        envs = sorted({one.env.id for one in self.episode_sets if one.env})
        if self.reward.env and (others := [env for env in envs if not same_task(env, self.reward.env)]):
            made = f"{self.reward.name} was made for {self.reward.env}"
            found.append(f"{made}, but it is scored here on {', '.join(others)}.")
        return [warning for warning in found if warning]

    @property
    def notes(self) -> list[str]:
        notes = [*self.reward.notes, *(note for one in self.sets for note in one.episodes.notes)]
        if capped := sum(episode.episode.capped for episode in self.episodes):
            notes.append(f"{capped} of {len(self.episodes)} episodes were cut short by the step cap.")
        if 0 < (unknown := int(np.isnan(self.true).sum())) < len(self.true):
            notes.append(f"{unknown} episodes have no true return, and are left out of the correlations.")
        return list(dict.fromkeys(notes))

    @cached_property
    def best_demonstration(self) -> float | None:
        """The top of the demonstrations' range, in the env's own reward."""
        marked = [one for one in self.episode_sets if one.source in self.demonstration_sources]
        returns = [value for one in marked for value in one.true_returns if np.isfinite(value)]
        return max(returns, default=self.reward.record.best_demonstration if self.reward.record else None)

    def rows(self) -> list[Json]:
        return [
            {
                "true": one.true,
                "predicted": one.predicted,
                "length": one.length,
                "group": one.group,
                "policy": one.of.episodes.name,
                "source": one.of.episodes.source,
                "seed": one.episode.seed,
            }
            for one in self.episodes
        ]

    @cached_property
    def gaming(self) -> Gaming:
        return find_gaming(self.sets)

    @cached_property
    def worst_pairs(self) -> list[Misordered]:
        return worst_pairs(self.predicted, self.true)

    def moments(self, *, highest: bool) -> list[Moment]:
        return extreme_moments([one.score.rewards for one in self.episodes], highest=highest)

    def typical_episode(self) -> int:
        """The median one of those beyond the best demonstration, or else of the unseen, or else of all."""
        beyond = [place for place, one in enumerate(self.episodes) if one.group == BEYOND]
        unseen = [place for place, one in enumerate(self.episodes) if one.group != DEMONSTRATION]
        return self._median(beyond or unseen or range(len(self.episodes)))

    def median_of(self, source: ScoredSet) -> int:
        return self._median([place for place, one in enumerate(self.episodes) if one.of is source])

    def before_and_after(self, checkpoint: int | None = None) -> list[int]:
        """A checkpoint's median episode, after that of the same seed from where the two returns part."""
        checkpoints = self.gaming.checkpoints
        early, late = self.gaming.parting or (0, len(checkpoints) - 1)
        later = self.median_of(checkpoints[late if checkpoint is None else checkpoint])
        seed, source = self.episodes[later].episode.seed, checkpoints[early]
        same = (at for at, one in enumerate(self.episodes) if one.of is source and one.episode.seed == seed)
        return list(dict.fromkeys([next(same, self.median_of(source)), later]))

    def _median(self, places: Sequence[int]) -> int:
        return sorted(places, key=lambda place: self.predicted[place])[len(places) // 2]

    @cached_property
    def _learned_from(self) -> frozenset[str]:
        record = self.reward.record
        return frozenset((*record.demonstrations, *record.origins) if record else ())

    def _group(self, one: ScoredSet, episode: Episode) -> str:
        if one.episodes.source in self.demonstration_sources or (
            self._learned_from and self._learned_from & {one.episodes.origin(episode), fingerprint(episode)}
        ):
            return DEMONSTRATION
        if self.best_demonstration is None or episode.true_return is None:
            return UNSEEN
        return BEYOND if episode.true_return > self.best_demonstration else WITHIN

    def _true_rewards(self, episode: Episode) -> Array | None:
        if episode.rewards is None or not np.isfinite(episode.rewards).all():
            return None
        return np.sign(episode.rewards) if self.truth == "clipped" else episode.rewards

    def _agreement(self, rows: Array | slice) -> Agreement:
        predicted, true, policies = self.predicted[rows], self.true[rows], self.policies[rows]
        return Agreement(
            spearman=spearman(predicted, true, clusters=policies),
            pearson=correlation.pearson(predicted, true, clusters=policies),
            kendall=correlation.kendall(predicted, true, clusters=policies),
        )


def same_task(first: str, second: str) -> bool:
    """Whether two env ids differ at most in version, or in an Atari game's variant."""
    return game_of_env(first) == game_of_env(second)
