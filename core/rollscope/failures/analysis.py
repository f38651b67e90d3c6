"""From one rollout's episodes to its groups, their rules, and the moments at which failures begin."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Literal

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import RollscopeError, UsageError
from rollscope.failures.endings import Judge
from rollscope.failures.known_envs import Ending, known_env
from rollscope.failures.options import FailureOptions
from rollscope.failures.parting import FEWEST_GOOD, Parting, find_parting
from rollscope.failures.starts import FEWEST_FOR_A_RULE, Condition, StartFeatures, Tally, find_rule
from rollscope.rollouts.results import Rollout
from rollscope.specs import EnvSpec
from rollscope.stats.intervals import Estimate, binomial_interval
from rollscope.wording import counted
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import ATARI_CAP, DEFAULT_CAP

_MOST_STEPS, _MOST_EPISODES, _FEWEST_READ = 2_000_000, 5000, 200
_MOST_CENTRAL = 6
Pattern = Literal["holds", "did not hold", "unchecked", "none", "too few", "no numbers"]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What the starts say about a set of episodes."""

    pattern: Pattern
    conditions: tuple[Condition, ...] = ()
    fresh: Tally | None = None

    @property
    def rule(self) -> str | None:
        """In words, and only if it holds."""
        return " and ".join(map(str, self.conditions)) if self.pattern == "holds" else None

    @property
    def sentence(self) -> str:
        if self.rule and (fresh := self.fresh):
            return (
                f"Likelier when {self.rule}: on fresh seeds, {fresh.hits_inside:,} of {fresh.inside:,} such "
                f"starts, against {fresh.hits_outside:,} of {fresh.outside:,} others."
            )
        return {
            "did not hold": "No pattern in the starts: the best rule did not hold on fresh seeds.",
            "unchecked": "The starts may predict it, but no rule has been checked on fresh seeds.",
            "none": "No pattern was found in the starts.",
            "too few": "Too few episodes go this way, or another, to look for a pattern in the starts.",
            "no numbers": "No pattern was sought in the starts: the observation is not a short vector.",
        }[self.pattern]


@dataclass(frozen=True, kw_only=True)
class Group:
    """Episodes that go and end alike."""

    name: str
    """What they do, such as `tip forwards within 60 steps`."""
    failed: bool
    seeds: tuple[int, ...]
    share: Estimate
    typical: int
    """The seed of the one that is much like the others."""
    mean_return: float
    starts: Prediction | None
    """None for a group that does not fail."""


class Analysis:
    """Of the episodes up to the first that is missing. Those that finish first tend to be the short ones."""

    def __init__(self, rollout: Rollout, options: FailureOptions) -> None:
        record, spec = rollout.record, rollout.record.spec
        pairs = zip(rollout.seeds, record.seeds, strict=False)
        self.seeds = [seed for seed, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        if spec is None or not self.seeds:
            raise UsageError(f"{rollout.name} has no episodes yet. {rollout.error or 'Wait for its job.'}")
        if spec.branch:
            raise UsageError(f"{rollout.id} is a branch. Give the rollout that it was branched from.")
        room = max(_FEWEST_READ, min(_MOST_EPISODES, int(_MOST_STEPS / np.mean(rollout.lengths))))
        del self.seeds[room:]
        self._metric, self._env = rollout.scored_by(options.metric).metric, spec.env
        self.episodes = open_workspace().episodes.episodes(
            record.key, range(record.first_seed, self.seeds[-1] + 1)
        )
        changed = [*spec.env.kwargs, *(one.name for one in spec.env.variations)]
        self._known = known_env(spec.env.id, changed, self.episodes[0])
        self._features = StartFeatures(self.episodes, self._known)
        self.judge = Judge(
            self.episodes,
            self._scores(rollout, self.episodes),
            known=self._known,
            names=lambda: self._observed,
            has_time_limit=spec.max_steps not in (DEFAULT_CAP, ATARI_CAP),
            options=options,
        )
        self.endings = self.endings_of(rollout, self.episodes)
        self.failed = np.array([ending.failed for ending in self.endings])
        self._partings: dict[int, Parting | None] = {}

    def endings_of(self, rollout: Rollout, episodes: Sequence[Episode]) -> list[Ending]:
        return list(map(self.judge, episodes, self._scores(rollout, episodes)))

    @cached_property
    def starts(self) -> Array | None:
        return None if self.episodes[0].observations is None else self._features.of(self.episodes)

    @cached_property
    def candidates(self) -> dict[Ending | None, Prediction]:
        """For each way to fail, and under None for failing at all, where there are several."""
        ways = list(dict.fromkeys(ending for ending in self.endings if ending.failed))
        return {way: self._candidate(_hits(way, self.endings)) for way in [*ways, *[None] * (len(ways) > 1)]}

    @property
    def needs_fresh_seeds(self) -> bool:
        return any(one.conditions for one in self.candidates.values())

    def checked(self, fresh: Rollout | None) -> dict[Ending | None, Prediction]:
        """All of the fresh episodes count, or none: stopping when a rule looks good would flatter it."""
        if not self.needs_fresh_seeds or fresh is None or len(fresh.seeds) < fresh.record.episodes:
            return self.candidates
        episodes = fresh.episodes()
        features, endings = self._features.of(episodes), self.endings_of(fresh, episodes)
        rules = {way: one.conditions for way, one in self.candidates.items() if one.conditions}
        checked = dict(self.candidates)
        for way, rule in rules.items():
            tally = Tally.of(rule, features, _hits(way, endings))
            checked[way] = Prediction(pattern="did not hold", fresh=tally)
            if tally.confirms(len(rules)):
                names = self._features.names(self._observed)
                named = tuple(replace(one, name=names[one.feature]) for one in rule)
                checked[way] = Prediction(pattern="holds", conditions=named, fresh=tally)
        return checked

    def groups(self, predictions: dict[Ending | None, Prediction]) -> list[Group]:
        """Failures first, and the larger first."""
        members = defaultdict(list)
        for episode, ending in zip(self.episodes, self.endings, strict=True):
            members[ending].append(episode)
        longest = max(episode.length for episode in self.episodes)
        groups = [
            Group(
                name=ending.said_of(len(own)) + (_when(own, longest) if ending.timed or ending.late else ""),
                failed=ending.failed,
                seeds=tuple(int(one.seed or 0) for one in own),
                share=binomial_interval(len(own), len(self.episodes)),
                typical=self._typical(own),
                mean_return=float(np.mean([one.true_return or 0 for one in own])),
                starts=predictions.get(ending),
            )
            for ending, own in members.items()
        ]
        return sorted(groups, key=lambda group: (not group.failed, -len(group.seeds)))

    def place_of(self, seed: int) -> int:
        if seed not in self.seeds:
            raise UsageError(f"No episode here has seed {seed}. Give {self.seeds[0]} to {self.seeds[-1]}.")
        return seed - self.seeds[0]

    def parting(self, seed: int) -> Parting | None:
        """None for a good episode. If too few are good, those that last longer stand in for them."""
        episode = self.episodes[place := self.place_of(seed)]
        if self.failed[place] and seed not in self._partings:
            good = self._good()
            others, name = (good, "good") if len(good) >= FEWEST_GOOD else (self._longer(episode), "longer")
            found = find_parting(episode, others)
            self._partings[seed] = found and found._replace(words=f"{found.words} the {name} ones")
        return self._partings.get(seed)

    def nearest_good(self, seed: int) -> int | None:
        """The good episode whose start is most like this one's."""
        place, good = self.place_of(seed), np.flatnonzero(~self.failed)
        if not len(good) or not self.failed[place]:
            return None
        starts = np.zeros((len(self.seeds), 1)) if self.starts is None else _standardised(self.starts)
        return self.seeds[int(good[np.square(starts[good] - starts[place]).sum(axis=1).argmin()])]

    def _good(self) -> list[Episode]:
        return [episode for episode, failed in zip(self.episodes, self.failed, strict=True) if not failed]

    def _longer(self, episode: Episode) -> list[Episode]:
        """Each is cut off before its own end begins. Where lasting does not pay, they are no better."""
        cut = []
        for one in self.episodes:
            steps = one.length - episode.length // 5 - 1
            if steps >= episode.length and (one.true_return or 0) > (episode.true_return or 0):
                assert one.rewards is not None
                seen = None if one.observations is None else one.observations[: steps + 1]
                cut.append(
                    Episode(actions=one.actions[:steps], rewards=one.rewards[:steps], observations=seen)
                )
        return cut

    def _typical(self, episodes: Sequence[Episode]) -> int:
        """Of the few that are most like the rest, one that can be seen going wrong is the better film."""
        central = _central_first(episodes)[: min(_MOST_CENTRAL, len(episodes) // 3 + 1)]
        return next((seed for seed in central if (found := self.parting(seed)) and found.step), central[0])

    def _candidate(self, hits: Array) -> Prediction:
        if self.starts is None:
            return Prediction(pattern="no numbers")
        if min(hits.sum(), (~hits).sum()) < FEWEST_FOR_A_RULE:
            return Prediction(pattern="too few")
        rule = find_rule(self.starts, hits, self._features.costs(self.starts.shape[1]))
        return Prediction(pattern="unchecked" if rule else "none", conditions=rule)

    def _scores(self, rollout: Rollout, episodes: Sequence[Episode]) -> list[float]:
        scores = rollout.by_seed(self._metric)
        return [scores.get(episode.seed or 0, np.nan) for episode in episodes]

    @cached_property
    def _observed(self) -> Sequence[str]:
        if self._known and self._known.names:
            return self._known.names
        example = self.episodes[0].observations
        plain = [f"observation[{place}]" for place in range(0 if example is None else example.shape[1])]
        # The env may be one that this process has not been told to import.
        with suppress(RollscopeError):
            if len(keyed := open_workspace().runner.quick.submit(_keys, self._env).result()) == len(plain):
                return keyed
        return plain


def _keys(env: EnvSpec) -> list[str]:
    """In a worker. The parts of a dict observation, in the order in which they are stored."""
    from gymnasium import spaces

    from rollscope.envs.factory import view_of

    def named(name: str, space: spaces.Space[object]) -> list[str]:
        if isinstance(space, spaces.Dict):
            return [one for key, part in space.items() for one in named(f"{name}.{key}".lstrip("."), part)]
        size = spaces.flatdim(space)
        return [name] if name and size == 1 else [f"{name or 'observation'}[{i}]" for i in range(size)]

    return named("", view_of(replace(env, wrappers=(), variations=())).observations)


def _hits(way: Ending | None, endings: Sequence[Ending]) -> Array:
    return np.array([ending.failed if way is None else ending == way for ending in endings])


def _when(episodes: Sequence[Episode], longest: int) -> str:
    first, last = min(one.length for one in episodes), max(one.length for one in episodes)
    if first == last:
        return f" after {counted(last, 'step')}"
    return f" within {last:,} steps" if last <= longest / 4 else f" after {first:,} to {last:,} steps"


def _standardised(values: Array) -> Array:
    spread = values.std(axis=0)
    return np.asarray((values - np.median(values, axis=0)) / np.where(spread > 0, spread, 1))


def _central_first(episodes: Sequence[Episode]) -> list[int]:
    """Their seeds."""
    course = _standardised(np.array([(one.length, one.true_return) for one in episodes], dtype=float))
    distances = np.abs(course).mean(axis=1)
    if lasts := [one.observations[-1] for one in episodes if one.observations is not None]:
        distances += np.abs(_standardised(np.nan_to_num(lasts).astype(float))).mean(axis=1)
    return [int(episodes[place].seed or 0) for place in distances.argsort(kind="stable")]
