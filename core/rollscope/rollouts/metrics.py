"""One number for each episode: its return or length, a name in `info` boiled down, or a function's."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from rollscope.env_info import MOST_NAMES, Totals, read_totals
from rollscope.episode import Episode
from rollscope.errors import UsageError, describe_error
from rollscope.info_kinds import is_summed, kind_of, sounds_bad
from rollscope.rollouts.conditions import possible_returns
from rollscope.stats.intervals import RATE, UNBOUNDED, Estimate, Range, binomial_interval, mean_interval
from rollscope.stats.sequential import guarded_mean
from rollscope.user_code import imported_modules, is_trusted, resolve
from rollscope.wording import listed, number_text
from rollscope.workspace.fill_in import fill_in_info
from rollscope.workspace.home import open_workspace
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

Reduction = Literal["sum", "mean", "last", "min", "max", "any", "all"]
EpisodeFunction = Callable[[Episode], Any]
Values = list[float | None]
_MEANINGS: dict[Reduction, str] = {
    "sum": "summed over the episode",
    "mean": "averaged over the episode's steps",
    "last": "as last reported in the episode",
    "min": "at its lowest in the episode",
    "max": "at its highest in the episode",
    "any": "true at any step",
    "all": "true at every step that reports it",
}
_OURS = ("return", "length")
_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
_READ_AT_ONCE = 200


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    key: str | None = None
    """Its name in `info`."""
    reduction: Reduction | None = None
    function: EpisodeFunction | None = None
    lower_is_better: bool = False
    is_rate: bool = False
    """Each episode gives 0 or 1."""
    if_absent: float | None = None
    """The value of an episode that never reports it."""

    @property
    def is_return(self) -> bool:
        return self.name == "return" and self.function is None

    @property
    def sign(self) -> int:
        """Times this, more is better."""
        return -1 if self.lower_is_better else 1

    @property
    def label(self) -> str:
        """For an axis, a title or a sentence."""
        if self.is_rate and self.reduction in (None, "last"):
            return f"{self.name} rate"
        return self.name if self.reduction is None or ":" in self.name else f"{self.name} ({self.reduction})"

    @property
    def choice(self) -> dict[str, Any]:
        """The `MetricOptions` that give it, for a snippet or a command."""
        is_usual = not (self.lower_is_better or any(map(sounds_bad, self.name.split(":"))))
        return {
            "metric": None if self.is_return else self.name,
            "lower_is_better": None if is_usual else self.lower_is_better,
        }

    @property
    def meaning(self) -> str:
        """A sentence that says how it is worked out, and which way is better."""
        if self.reduction is not None:
            what = f"the env's {self.key} in info, {_MEANINGS[self.reduction]}"
        elif self.function is not None:
            what = "your function of each episode"
        else:
            ours = {"return": "the sum of the env's rewards", "length": "the number of steps"}
            what = ours.get(self.name, "the env's flag at the last step")
        return f"{self.name} is {what}; {'lower' if self.lower_is_better else 'higher'} counts as better."

    def text(self, value: float | None) -> str:
        return f"{number_text(100 * value)}%" if self.is_rate and value is not None else number_text(value)

    def gap_text(self, value: float | None) -> str:
        """Of a difference between two means."""
        if not self.is_rate or value is None:
            return number_text(value)
        return f"{number_text(100 * min(max(value, -1), 1))} points"


RETURN = Metric(name="return")
MetricLike = str | EpisodeFunction | Metric


@dataclass(frozen=True, eq=False)
class Measures:
    """What one rollout's metrics are worked out from."""

    record: RolloutRecord
    summaries: Sequence[EpisodeSummary]

    @property
    def needs_replay(self) -> bool:
        # The envs that run as arrays report nothing.
        is_silent = self.record.spec is not None and self.record.spec.code.get("simulator") == "arrays"
        return not is_silent and any(summary.info is None for summary in self.summaries)

    @cached_property
    def problem(self) -> str | None:
        """Why its `info` is unknown. Asking starts the replay, where one is needed."""
        failure = fill_in_info(open_workspace(), self.record) if self.needs_replay else None
        return failure and f"Its episodes were stored without the env's info, and a replay failed. {failure}"

    @cached_property
    def totals(self) -> list[dict[str, Totals]]:
        """For each episode. Unless all are known, none is: the rest would be no fair sample."""
        if self.problem:
            return [{} for _ in self.summaries]
        stored = self.summaries
        if self.needs_replay:
            stored = open_workspace().episodes.summaries(self.record.key, self.record.seeds)
        texts = {summary.seed: summary.info for summary in stored}
        return [read_totals(texts.get(summary.seed) or "{}") for summary in self.summaries]

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each metric of the env's, with its name in `info`."""
        found = dict.fromkeys(key for totals in self.totals for key in totals)
        alias = {"success": "is_success"} if "is_success" in found else {}
        return alias | {f"info.{key}" if key in _OURS else key: key for key in found}

    @property
    def has_success(self) -> bool:
        """Every episode's summary says, as those of format 1 may."""
        return bool(self.summaries) and all(summary.success is not None for summary in self.summaries)

    def names(self, *, replay: bool = True) -> list[str]:
        keys = self.keys if replay or not self.needs_replay else ()
        return list(dict.fromkeys([*_OURS, *(["success"] if self.has_success else []), *keys]))

    def values(self, metric: Metric) -> Values:
        if metric.function is not None:
            return [None if value is None else float(value) for value in self.results_of(metric)]
        if metric.key is not None:
            return [_reduced(totals, metric) for totals in self.totals]
        field = "true_return" if metric.is_return else metric.name
        return [None if (value := getattr(one, field)) is None else float(value) for one in self.summaries]

    def estimate(self, metric: Metric, values: Sequence[float]) -> Estimate | None:
        if not values:
            return None
        if stopping := self.record.stopping:
            return guarded_mean(values, looks=stopping.looks, within=self.within(metric))
        if metric.is_rate:
            return binomial_interval(round(sum(values)), len(values))
        return mean_interval(values, within=self.within(metric))

    def within(self, metric: Metric) -> Range:
        """The values that one episode can have."""
        if metric.is_rate:
            return RATE
        if metric.is_return:
            return possible_returns(self.record.spec)
        if metric.function is None and metric.name == "length" and self.record.spec is not None:
            return Range(1, self.record.spec.max_steps, piles=(self.record.spec.max_steps,))
        return Range(low=0) if metric.key and sounds_bad(metric.key) else UNBOUNDED

    def remarks(self, metric: Metric) -> Iterator[str]:
        """What a reader of this metric's mean has to know."""
        count, values = len(self.summaries), self.values(metric)
        if (metric.key or metric.function) and self.problem:
            yield self.problem
        elif missing := values.count(None):
            rest = "it has no score" if missing == count else "its mean leaves them out"
            yield f"{missing} of {count} episodes have no finite {metric.name}, so {rest}."
        if metric.is_rate and metric.reduction == "last":
            lost = sum(
                one.last == 0 != one.max for totals in self.totals if (one := totals.get(metric.key or ""))
            )
            if lost:
                advice = f"{metric.name.removesuffix(':last')}:any counts those too"
                yield f"In {lost} of {count} episodes, {metric.key} was true and then false again: {advice}."

    def results_of(self, metric: Metric) -> list[float | bool | None]:
        assert metric.function is not None
        if (known := self._results.get(id(metric.function))) is None:
            # A page makes its rollouts anew at every click. A function that is only named cannot change.
            run = _remembered if _REFERENCE.fullmatch(metric.name) else _apply
            seeds, hint = tuple(one.seed for one in self.summaries), self.problem
            results = run(metric.function, metric.name, self.record.key, seeds, hint)
            known = self._results[id(metric.function)] = metric.function, results
        return known[1]

    @cached_property
    def _results(self) -> dict[int, tuple[EpisodeFunction, list[float | bool | None]]]:
        return {}


def _reduced(totals: dict[str, Totals], metric: Metric) -> float | None:
    if (own := totals.get(metric.key or "")) is None:
        # Where `info` overflowed, the name may have been there and not been kept.
        is_kept = len(totals) < MOST_NAMES * (2 if is_summed(metric.key or "") else 1)
        return metric.if_absent if is_kept else None
    if metric.reduction not in ("any", "all"):
        value: float | None = getattr(own, metric.reduction or "last")
        return value
    if own.min is None or own.max is None:
        return None
    return float(own.max > 0 if metric.reduction == "any" else own.min > 0)


def _apply(
    function: EpisodeFunction, name: str, key: str, seeds: tuple[int, ...], hint: str | None
) -> list[float | bool | None]:
    results: dict[int | None, float | bool | None] = {}
    for start in range(0, len(seeds), _READ_AT_ONCE):
        part = seeds[start : start + _READ_AT_ONCE]
        for episode in open_workspace().episodes.episodes(key, range(part[0], part[-1] + 1)):
            try:
                value = function(episode)
            except Exception as error:
                raise UsageError(
                    f"The metric {name} failed on the episode with seed {episode.seed}: "
                    f"{describe_error(error)}. "
                    + (hint or "It is given one rollscope.Episode, and returns a number, a bool or None.")
                ) from error
            results[episode.seed] = _one_number(value, name)
    return [results[seed] for seed in seeds]


_remembered = lru_cache(maxsize=1024)(_apply)


def _one_number(value: Any, name: str) -> float | bool | None:
    if value is None or value is np.ma.masked:
        return None
    if math.prod(getattr(value, "shape", (0,))) == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise UsageError(f"The metric {name} gave {value!r:.60}. Return one number, a bool or None.")
    return value if isinstance(value, bool) else float(value) if math.isfinite(value) else None


def function_named(given: MetricLike) -> EpisodeFunction | None:
    """The user's function, if it is one or names one."""
    if isinstance(given, Metric):
        return given.function
    if callable(given):
        return given
    if not isinstance(given, str):
        raise UsageError(
            f"metric is {given!r:.60}. Give a name, such as success, or a function of an episode."
        )
    module, _, last = given.rpartition(":")
    if not _REFERENCE.fullmatch(given) or (last in get_args(Reduction) and not is_trusted(module)):
        return None
    if not is_trusted(module):
        raise UsageError(
            f"The metric {given} is not known. After a name in info, give one of {', '.join(_MEANINGS)}. "
            f"For a function of yours, start with: --import {module}"
        )
    function: EpisodeFunction = resolve(given)
    return function


def offered_functions() -> list[str]:
    """In the user's modules, those of one parameter named `episode`. A page calls no others."""
    return [
        f"{module}:{name}"
        for module in imported_modules()
        for name, found in inspect.getmembers(sys.modules.get(module), inspect.isfunction)
        if is_trusted(found.__module__)
        and name[0] != "_"
        and list(inspect.signature(found).parameters) == ["episode"]
    ]


def define(
    given: MetricLike, measured: Sequence[Measures], lower_is_better: bool | None = None
) -> list[Metric]:
    """The metric for each of these rollouts, worked out in the same way for all.

    Raises:
        UsageError: if none of them has it.
    """
    if isinstance(given, Metric):
        metric = given
    elif given in _OURS or (given == "success" and _success_needs_no_replay(measured)):
        metric = Metric(name=str(given), is_rate=given == "success")
    elif isinstance(given, str) and (found := _from_info(given, measured)):
        metric = found
    elif function := function_named(given):
        name = (
            given if isinstance(given, str) else getattr(function, "__name__", "<").replace("<lambda>", "<")
        )
        metric = Metric(name="your metric" if name == "<" else name, function=function)
        results = [value for one in measured for value in one.results_of(metric) if value is not None]
        is_rate = bool(results) and (all(type(one) is bool for one in results) or set(results) == {0, 1})
        metric = replace(
            metric, is_rate=is_rate, lower_is_better=_lower_is_better(name.rpartition(":")[2], results)
        )
    elif not any(one.summaries for one in measured):
        metric = Metric(name=str(given), key=str(given), reduction="last")
    else:
        names = listed(dict.fromkeys(name for one in measured for name in one.names()), most=40)
        problem = next((f" {one.record.name}: {one.problem}" for one in measured if one.problem), "")
        raise UsageError(f"These episodes have no metric {given!r}. Choose from {names}.{problem}")
    if lower_is_better is not None:
        metric = replace(metric, lower_is_better=lower_is_better)
    if metric.key is None:
        return [metric] * len(measured)
    # Silence means "it never happened" only from an env that is known to report it.
    reporting = [
        one.record.spec.env for one in measured if one.record.spec and metric.key in one.keys.values()
    ]
    is_known = [one.record.spec and one.record.spec.env in reporting for one in measured]
    return [
        metric
        if (known or isinstance(given, Metric)) and not one.problem
        else replace(metric, if_absent=None)
        for one, known in zip(measured, is_known, strict=True)
    ]


def _success_needs_no_replay(measured: Sequence[Measures]) -> bool:
    played = [one for one in measured if one.summaries]
    return any(one.needs_replay for one in played) and all(one.has_success for one in played)


def _from_info(given: str, measured: Sequence[Measures]) -> Metric | None:
    keys = {name: key for one in measured for name, key in one.keys.items()}
    name, _, asked = (given, "", "") if given in keys else given.rpartition(":")
    if name not in keys or (asked and asked not in _MEANINGS):
        return None
    key = keys[name]
    seen = [totals[key] for one in measured for totals in one.totals if key in totals]
    ends = {end for one in seen for end in (one.min, one.max) if end is not None}
    kind = kind_of(key)
    is_flag = all(one.kind == "flag" for one in seen) or (kind in ("success", "mishap") and ends <= {0, 1})
    is_term = any(one.kind == "term" for one in seen)
    usual: Reduction = "last"
    if is_summed(key) or is_term:
        usual = "sum"
    elif is_flag and kind != "success":
        usual = "any"
    elif kind == "speed":
        usual = "mean"
    elif kind == "mishap" and min(ends, default=0) >= 0:
        usual = "max"  # The total of a running count, and the worst step of anything else.
    reduction = next((one for one in _MEANINGS if one == asked), usual)
    is_rate = reduction in ("any", "all") or (is_flag and reduction in ("last", "min", "max"))
    return Metric(
        name=given,
        key=key,
        reduction=reduction,
        is_rate=is_rate,
        lower_is_better=_lower_is_better(key, list(ends)),
        if_absent=0.0 if is_rate or reduction == "sum" else None,
    )


def _lower_is_better(name: str, values: Sequence[float]) -> bool:
    """A cost that is written as a negative number is best when highest."""
    return sounds_bad(name) and min(values, default=0) >= 0
