"""Tests every pair on every task as one family, so that chance wins are not reported as real ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

from rollscope.formats.logs.series import Floats
from rollscope.seeds.analysis.panel import Panel
from rollscope.seeds.options import CompareOptions
from rollscope.stats.aggregates import sampling
from rollscope.stats.duels import Side, holm, p_value, seeds_to_settle
from rollscope.stats.improvement import improvement_p_value, probability_of_improvement

Scores = Mapping[tuple[str, str], Floats]
"""One score for each seed, by name and task."""


@dataclass(frozen=True, kw_only=True)
class Duel:
    ahead: str
    behind: str
    task: str | None
    """None for the test over all the tasks of the panel."""
    margin: float
    """The difference in the statistic; over all tasks, the probability of improvement."""
    seeds: int
    """The fewer of the two sides' seeds."""
    p_value: float
    """After Holm's correction."""
    decided: bool
    more_seeds: int | None = None
    """For an open duel on one task, the further seeds that would settle it. None if out of reach."""
    by_survivors: bool = False
    """The side that is ahead lost a larger share of its runs to divergence, so the duel stays open."""


def compare_pairs(
    scores: Scores, panel: Panel, options: CompareOptions, diverged: Counter[tuple[str, str]]
) -> list[Duel]:
    sign = -1 if options.lower_is_better else 1
    tasks: dict[str, dict[str, Side]] = {}
    for (name, task), values in scores.items():
        if len(values) > 1:
            side = Side(sampling=sampling([sign * values], options.statistic_within_task), seeds=len(values))
            tasks.setdefault(task, {})[name] = side
    single = [
        (task, pair, sides[pair[0]], sides[pair[1]])
        for task, sides in tasks.items()
        for pair in combinations(sorted(sides, key=lambda name: -sides[name].sampling.value), 2)
    ]
    strata = {
        name: [sign * scores[name, task] for task in panel.tasks]
        for name in panel.names
        if len(panel.tasks) > 1 and all(len(scores[name, task]) > 1 for task in panel.tasks)
    }
    overall = list(combinations(strata, 2))
    adjusted = holm(
        [p_value(first, second) for _, _, first, second in single]
        + [improvement_p_value(strata[first], strata[second]) for first, second in overall]
    )
    risk = 1 - options.confidence
    # The level that Holm's method would ask of the next duel to be settled.
    level = risk / max(1, sum(p > risk for p in adjusted))

    duels = []
    for (task, (ahead, behind), first, second), p in zip(single, adjusted, strict=False):
        seeds = min(first.seeds, second.seeds)
        needed = None if p <= risk else seeds_to_settle(first, second, level)
        duels.append(
            Duel(
                ahead=ahead,
                behind=behind,
                task=task,
                margin=first.sampling.value - second.sampling.value,
                seeds=seeds,
                p_value=p,
                decided=p <= risk,
                more_seeds=None if needed is None else needed - seeds,
            )
        )
    for pair, p in zip(overall, adjusted[len(single) :], strict=True):
        chance = probability_of_improvement(strata[pair[0]], strata[pair[1]]).value
        ahead, behind = pair if chance >= 0.5 else pair[::-1]
        seeds = min(len(task) for name in pair for task in strata[name])
        margin = max(chance, 1 - chance)
        duels.append(
            Duel(
                ahead=ahead,
                behind=behind,
                task=None,
                margin=margin,
                seeds=seeds,
                p_value=p,
                decided=p <= risk,
            )
        )

    def share_lost(name: str, duel: Duel) -> float:
        keys = [(name, task) for task in (panel.tasks if duel.task is None else [duel.task])]
        return sum(diverged[key] for key in keys) / sum(diverged[key] + len(scores[key]) for key in keys)

    return [
        replace(duel, decided=False, more_seeds=None, by_survivors=True)
        if share_lost(duel.ahead, duel) > share_lost(duel.behind, duel)
        else duel
        for duel in duels
    ]
