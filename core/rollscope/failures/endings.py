"""Which episodes fail, and in which way.

Termination is a fall in one env and the goal in another. So it is judged by the user's limit, or else
the env's success flag, or else what a well-known env documents, or else what each way of ending was paid.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.failures.known_envs import Ending, KnownEnv, Outcome
from rollscope.failures.options import FailureOptions
from rollscope.stats.correlation import ranks
from rollscope.wording import number_text

Kind = Literal["penalty", "bonus", "early", "limit", "horizon"]
_CLEARLY = 0.8
"""How often an episode of one kind must outscore one of another."""
_FEWEST_APART = 5
_FAR_DEVIATIONS, _FAR_SHARE = 5, 0.25


@dataclass(frozen=True)
class _Split:
    """Divides one ending by length, or by one number of the last observation."""

    cut: float
    place: int | None = None
    name: str = ""

    def refined(self, ending: Ending, episode: Episode) -> Ending:
        if self.place is None:
            return ending._replace(late=episode.length > self.cut)
        assert episode.observations is not None
        side = "above" if episode.observations[-1, self.place] > self.cut else "below"
        return ending._replace(words=f"{ending.words} at {self.name} {side} {self.cut:g}")


class Judge:
    """Fitted to one set of episodes, and then applied unchanged to fresh ones and to branches."""

    def __init__(
        self,
        episodes: Sequence[Episode],
        scores: Sequence[float],
        *,
        known: KnownEnv | None,
        names: Callable[[], Sequence[str]],
        has_time_limit: bool,
        options: FailureOptions,
    ) -> None:
        """`scores` are of the options' metric. `names` are those of an observation's numbers."""
        self._known, self._options = known, options
        flags = {episode.success for episode in episodes}
        self._has_flag = True in flags or flags == {False}
        self._payments = _Payments(episodes, has_time_limit)
        plain = [self._plain(episode) for episode in episodes]
        self._floor = _floor(
            [_paid(one) for one, end in zip(episodes, plain, strict=True) if end.outcome == "neither"]
        )
        self._splits: dict[Ending, _Split] = {}
        members = defaultdict(list)
        for episode, score in zip(episodes, scores, strict=True):
            members[self(episode, score)].append(episode)
        for ending, own in members.items():
            if ending.failed and (split := _split(own, names if ending.timed and not known else None)):
                self._splits[ending] = split

    def __call__(self, episode: Episode, score: float) -> Ending:
        ending = self._plain(episode)
        if self._options.has_limit:
            ending = self._by_limit(ending, score)
        elif ending.outcome == "neither" and _paid(episode) < self._floor:
            ending = Ending(f"{ending.words} but score{{s}} under {number_text(self._floor)}", "failure")
        return self._splits[ending].refined(ending, episode) if ending in self._splits else ending

    @property
    def basis(self) -> str:
        if self._options.has_limit:
            return "An episode counts as a failure by the limit that you gave."
        if self._has_flag:
            return "An episode counts as a failure unless the env's success flag is set at its end."
        how = "its documented endings" if self._known else "what each ending was paid"
        return f"The env sets no success flag, so failure is judged by {how}, and by outlying low returns."

    def _plain(self, episode: Episode) -> Ending:
        if self._has_flag:
            return self._by_flag(episode)
        if self._known and episode.observations is not None:
            ending = self._known.ending(episode, episode.observations[-1])
        else:
            ending = self._payments.ending(episode)
        return ending._replace(words="reach{es} the step cap") if episode.capped and ending.failed else ending

    def _by_flag(self, episode: Episode) -> Ending:
        if episode.success:
            return Ending("succeed{s}", "goal")
        if self._payments.kind(episode) in ("limit", "horizon"):
            return Ending("reach{es} the step cap" if episode.capped else "run{s} out of time", "failure")
        return Ending("end{s} without success", "failure", timed=True)

    def _by_limit(self, ending: Ending, score: float) -> Ending:
        low, high, metric = self._options.fail_below, self._options.fail_above, self._options.metric
        if low is not None and score < low:
            return Ending(f"{ending.words} with {metric} below {low:g}", "failure")
        if high is not None and score > high:
            return Ending(f"{ending.words} with {metric} above {high:g}", "failure")
        return Ending(f"lack{{s}} {metric}" if np.isnan(score) else f"pass{{es}} on {metric}", "neither")


class _Payments:
    """What the rewards say of each way to end."""

    def __init__(self, episodes: Sequence[Episode], has_time_limit: bool) -> None:
        on_the_way = np.concatenate([_rewards(episode)[:-1] for episode in episodes])
        low, high = np.quantile(on_the_way, [0.005, 0.995]) if len(on_the_way) else (-np.inf, np.inf)
        reach = high - low + 1e-6
        self._usual = low - reach, high + reach
        # Many envs report their own time limit as termination.
        longest = max(episode.length for episode in episodes)
        at_longest = [episode for episode in episodes if episode.length == longest]
        is_shared = len(at_longest) >= max(3, len(episodes) // 10) and all(e.terminated for e in at_longest)
        self._horizon = longest if is_shared else None

        by_kind: dict[Kind, list[Episode]] = defaultdict(list)
        for episode in episodes:
            by_kind[self.kind(episode)].append(episode)
        paid = {kind: np.array(list(map(_paid, own))) for kind, own in by_kind.items()}
        self._outcomes: dict[Kind, Outcome] = {}
        for kind, own in paid.items():
            others = [theirs for other, theirs in paid.items() if other not in (kind, "penalty")]
            if kind == "penalty" or any(_chance_above(theirs, own) >= _CLEARLY for theirs in others):
                self._outcomes[kind] = "failure"
            elif kind == "early" and len(paid) == 1:
                self._outcomes[kind] = "failure" if has_time_limit and _lasting_pays(episodes) else "neither"
            else:
                is_best = any(_chance_above(own, theirs) >= _CLEARLY for theirs in paid.values())
                self._outcomes[kind] = (
                    "goal" if kind == "bonus" or (kind == "early" and is_best) else "neither"
                )
        good = [own.min() for kind, own in paid.items() if self._outcomes[kind] != "failure"]
        self._bar = min(good) if good else np.nextafter(max(map(_paid, episodes)), np.inf)

    def kind(self, episode: Episode) -> Kind:
        if not episode.terminated:
            return "limit"
        last, is_whole = _rewards(episode)[-1], episode.length == self._horizon
        if self._usual[0] <= last <= self._usual[1]:
            return "horizon" if is_whole else "early"
        # A final score is not a penalty just because nothing else is paid.
        return "horizon" if is_whole else "penalty" if last < self._usual[0] else "bonus"

    def ending(self, episode: Episode) -> Ending:
        kind = self.kind(episode)
        unseen: Outcome = "failure" if kind == "penalty" or _paid(episode) < self._bar else "neither"
        outcome = self._outcomes.get(kind, unseen)
        if kind in ("limit", "horizon"):
            words = "run{s} out of time" if outcome == "failure" else "run{s} to the end"
            return Ending(words, outcome)
        early = {"failure": "end{s} early", "goal": "finish{es}", "neither": "end{s}"}[outcome]
        return Ending(early if kind == "early" else f"end{{s}} with a {kind}", outcome, timed=True)


def _rewards(episode: Episode) -> Array:
    assert episode.rewards is not None
    return episode.rewards


def _paid(episode: Episode) -> float:
    return float(_rewards(episode).sum(dtype=np.float64))


def _chance_above(first: Array, second: Array) -> float:
    """That a draw from the first is the higher. Ties count half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean() / (2 * len(second)))


def _lasting_pays(episodes: Sequence[Episode]) -> bool:
    lengths, paid = np.array([(episode.length, _paid(episode)) for episode in episodes]).T
    if len(episodes) < _FEWEST_APART or not (np.ptp(lengths) and np.ptp(paid)):
        return False
    return bool(np.corrcoef(ranks(lengths), ranks(paid))[0, 1] >= _CLEARLY)


def _floor(returns: Sequence[float]) -> float:
    """A return below this is far from the usual ones, both for their spread and for their size."""
    ordered, floor = np.sort(returns), -np.inf
    # From the top down: the usual ones are all that come before the first wide gap.
    for count in range(max(_FEWEST_APART, len(ordered) // 5), len(ordered) + 1):
        usual = ordered[-count:]
        reach = max(_FAR_DEVIATIONS * usual.std(ddof=1), _FAR_SHARE * abs(usual.mean()), 1e-9)
        floor = usual.mean() - reach
        rest = ordered[:-count]
        # A minority is the usual only if the rest lie together, well away from it.
        gap = 3 * rest.std() if len(rest) > count else 0
        if len(rest) and rest[-1] < min(floor, usual[0] - gap):
            return round_between(rest[-1], min(floor, usual[0]))
    return float(floor)


def _split(episodes: Sequence[Episode], names: Callable[[], Sequence[str]] | None) -> _Split | None:
    """Two plainly different ways to end alike: early and late, or in two places."""
    if gap := _wide_gap(np.log([episode.length for episode in episodes]), at_least=np.log(2)):
        return _Split(float(np.exp(np.mean(gap))))
    if names is None or episodes[0].observations is None:
        return None
    lasts = np.array([one.observations[-1] for one in episodes if one.observations is not None], dtype=float)
    widths = {}
    for place, values in enumerate(lasts.T):
        # A flag always falls into two groups.
        if np.isfinite(values).all() and not np.isin(values, (0, 1)).all() and (gap := _wide_gap(values)):
            widths[place, gap] = (gap[1] - gap[0]) / np.ptp(values)
    if not widths:
        return None
    place, gap = max(widths, key=widths.__getitem__)
    return _Split(round_between(*gap), place, names()[place])


def _wide_gap(values: Array, at_least: float = 0) -> tuple[float, float] | None:
    """One that is half of the whole range, with several values on each side."""
    ordered = np.sort(values)
    inner = ordered[_FEWEST_APART - 1 : len(ordered) - _FEWEST_APART + 1]
    if len(ordered) < 2 * _FEWEST_APART or (gaps := np.diff(inner)).max() <= max(
        np.ptp(ordered) / 2, at_least
    ):
        return None
    return float(inner[gaps.argmax()]), float(inner[gaps.argmax() + 1])


def round_between(low: float, high: float) -> float:
    """The number with the fewest digits that lies strictly between.

    >>> round_between(0.57, 0.64), round_between(-3, 8), round_between(1212, 1290)
    (0.6, 0.0, 1250.0)
    """
    middle = (float(low) + float(high)) / 2
    return next(
        (cut + 0.0 for digits in range(-12, 16) if low < (cut := round(middle, digits)) < high), middle
    )
