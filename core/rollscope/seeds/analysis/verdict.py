"""Tests every pair on every task, and puts what the tests support into one true sentence.

The tests are corrected as one family, so that chance wins are not reported as real ones.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.series import Floats
from rollscope.seeds.analysis.panel import Panel
from rollscope.seeds.analysis.scoring import Budgets
from rollscope.seeds.options import CompareOptions
from rollscope.stats.aggregates import sampling
from rollscope.stats.duels import (
    MOST_SEEDS,
    Side,
    holm,
    improvement_p_value,
    p_value,
    probability_of_improvement,
    seeds_to_settle,
)
from rollscope.wording import counted, listed

Scores = Mapping[tuple[str, str], Floats]
"""One score for each seed, by name and task."""


@dataclass(frozen=True)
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
        margin = first.sampling.value - second.sampling.value
        more_seeds = None if needed is None else needed - seeds
        duels.append(Duel(ahead, behind, task, margin, seeds, p, decided=p <= risk, more_seeds=more_seeds))
    for pair, p in zip(overall, adjusted[len(single) :], strict=True):
        chance = probability_of_improvement(strata[pair[0]], strata[pair[1]]).value
        ahead, behind = pair if chance >= 0.5 else pair[::-1]
        seeds = min(len(task) for name in pair for task in strata[name])
        margin = max(chance, 1 - chance)
        duels.append(Duel(ahead, behind, None, margin, seeds, p, decided=p <= risk))

    def share_lost(name: str, duel: Duel) -> float:
        keys = [(name, task) for task in (panel.tasks if duel.task is None else [duel.task])]
        return sum(diverged[key] for key in keys) / sum(diverged[key] + len(scores[key]) for key in keys)

    return [
        replace(duel, decided=False, more_seeds=None, by_survivors=True)
        if share_lost(duel.ahead, duel) > share_lost(duel.behind, duel)
        else duel
        for duel in duels
    ]


@dataclass(frozen=True)
class Verdict:
    sentence: str
    advice: str = ""
    """How many more seeds would settle what is open."""


def with_divergences(found: Verdict, diverged: Counter[tuple[str, str]]) -> Verdict:
    lost = Counter(name for name, _ in diverged.elements())
    if not lost:
        return found
    whose = listed(f"{counted(count, 'run')} of {spoken(name)}" for name, count in lost.items())
    return Verdict(f"{found.sentence} {whose} diverged.", found.advice)


def give_verdict(
    scores: Scores,
    panel: Panel,
    duels: Sequence[Duel],
    options: CompareOptions,
    budgets: Mapping[str, Budgets],
) -> Verdict:
    if not scores:
        return Verdict("No run has a score yet.", "The notes say why each was left out.")
    if len(panel.names) == 1:
        return Verdict(f"Only {spoken(panel.names[0])} has scores, so there is nothing to compare it with.")
    if not panel.names:
        return Verdict(f"No two {options.keys[0]}s share a {_noun(options)}, so none can be ranked.")
    own = [
        duel
        for duel in duels
        if duel.task in (*panel.tasks, None) and {duel.ahead, duel.behind} <= {*panel.names}
    ]
    if not own:
        few = "One seed each cannot" if max(map(len, scores.values())) == 1 else "There are too few seeds to"
        return Verdict(
            f"{few} say which {options.keys[0]} is better, so none is ranked.",
            "Train at least three seeds of each, and five if you can.",
        )
    found = _Wording(panel, own, _noun(options)).verdict()
    sentence = f"{found.sentence[:-1]}{_budget_clause(panel, budgets)}."
    # A table with no task column has one task, which needs no mention.
    advice = found.advice.replace(" on unnamed task", "").replace("unnamed task", "it")
    return Verdict(sentence.replace(" on unnamed task", ""), advice)


def _budget_clause(panel: Panel, budgets: Mapping[str, Budgets]) -> str:
    own = {task: budgets[task] for task in panel.tasks if task in budgets}
    if uneven := [task for task, one in own.items() if one.shared_step is None]:
        return f", but with unequal budgets on {listed(uneven)}"
    steps = {f"{one.shared_step:,.0f} {one.unit}" for one in own.values()}
    if len(steps) == 1 and len(own) == len(panel.tasks):
        return f", compared at {steps.pop()}"
    return ", compared at a shared step" if own else ""


def _noun(options: CompareOptions) -> str:
    return "task" if options.keys[1] == "task" else "group"


class _Wording:
    def __init__(self, panel: Panel, duels: list[Duel], noun: str) -> None:
        self._panel, self._noun = panel, noun
        self._single = [duel for duel in duels if duel.task is not None]
        self._overall = [duel for duel in duels if duel.task is None and duel.decided]
        record = Counter(duel.ahead for duel in duels if duel.decided)
        record.subtract(duel.behind for duel in duels if duel.decided)
        leads = Counter(duel.ahead for duel in duels)
        self._leader = max(panel.names, key=lambda name: (record[name], leads[name]))
        self._rivals = [name for name in panel.names if name != self._leader]
        self._open = [
            duel for duel in self._single if not duel.decided and self._leader in (duel.ahead, duel.behind)
        ]

    def verdict(self) -> Verdict:
        clauses = self._wins() or self._overall_win()
        if not clauses:
            seeds, names = _seeds(self._single), listed(map(spoken, self._panel.names), most=4)
            if len(self._panel.names) > 4:
                names = f"any of the {len(self._panel.names)}"
            where = self._where(self._panel.tasks, "any of")
            return Verdict(f"{seeds.capitalize()} cannot tell {names} apart on {where}.", self._advice())
        return Verdict("; ".join([*clauses, *self._undecided()]) + ".", self._advice())

    def _where(self, tasks: Sequence[str], every: str = "all") -> str:
        total = len(self._panel.tasks)
        if len(tasks) == total > 1:
            if total > 2:
                return f"{every} {total} {self._noun}s"
            return f"both {self._noun}s" if every == "all" else f"either {self._noun}"
        return tasks[0] if len(tasks) == 1 else f"{len(tasks)} of {total} {self._noun}s"

    def _wins(self) -> list[str]:
        beaten: dict[tuple[str, str], list[str]] = {}
        for duel in self._single:
            if duel.decided:
                beaten.setdefault((duel.ahead, str(duel.task)), []).append(duel.behind)
        # Each name's sweeps: the tasks where it beats every other.
        sweeps = {
            name: [
                task for task in self._panel.tasks if len(beaten.get((name, task), ())) == len(self._rivals)
            ]
            for name in (self._leader, *self._rivals)
        }
        clauses = [
            f"{spoken(name)} beats {self._others(name)} on {self._where(tasks)}"
            for name, tasks in sorted(sweeps.items(), key=lambda item: -len(item[1]))
            if tasks
        ]
        if clauses or not beaten:
            return clauses[:3]
        # Nobody sweeps a task, so the best that can be said is the widest single result.
        winner = max(beaten, key=lambda key: (key[0] == self._leader, len(beaten[key])))
        losers = beaten[winner]
        tasks = [task for task in self._panel.tasks if {*losers} <= {*beaten.get((winner[0], task), ())}]
        return [f"{spoken(winner[0])} beats {listed(map(spoken, losers))} on {self._where(tasks)}"]

    def _others(self, name: str) -> str:
        others = [spoken(other) for other in self._panel.names if other != name]
        return listed(others) if len(others) <= 3 else f"all {len(others)} others"

    def _overall_win(self) -> list[str]:
        beaten = [spoken(duel.behind) for duel in self._overall if duel.ahead == self._leader]
        tasks = counted(len(self._panel.tasks), self._noun)
        clause = f"{spoken(self._leader)} beats {listed(beaten)} over {tasks} taken together"
        return [clause] if beaten else []

    def _undecided(self) -> list[str]:
        # Where another name sweeps a task, the leader's place among the rest is beside the point.
        swept = Counter((duel.ahead, duel.task) for duel in self._single if duel.decided)
        settled = {task for (_, task), wins in swept.items() if wins == len(self._rivals)}
        open_duels = [duel for duel in self._open if duel.task not in settled]
        tested = {duel.task for duel in self._single}
        clauses = []
        if open_duels:
            tasks = list(dict.fromkeys(str(duel.task) for duel in open_duels))
            rivals = {duel.behind if duel.ahead == self._leader else duel.ahead for duel in open_duels}
            whom = f"{spoken(self._leader)} from {listed(map(spoken, sorted(rivals)))}"
            where = f"on {listed(tasks) if len(tasks) <= 2 else counted(len(tasks), self._noun)}, "
            if len(self._panel.tasks) == 1:
                where = ""
            elif len(tasks) == len(self._panel.tasks):
                where = f"{self._noun} by {self._noun}, "
            always = "always " if len(tasks) > 1 else ""
            tell = "tell them apart" if len(self._rivals) == 1 else f"{always}tell {whom}"
            clauses.append(f"{where}{_seeds(open_duels)} cannot {tell}")
        if untested := [task for task in self._panel.tasks if task not in tested]:
            clauses.append(f"on {listed(untested)}, one seed cannot say")
        return clauses

    def _advice(self) -> str:
        if not self._open:
            return ""
        within_reach = [duel for duel in self._open if duel.more_seeds is not None]
        if not within_reach:
            if flattered := [spoken(duel.ahead) for duel in self._open if duel.by_survivors]:
                return f"{flattered[0]} is ahead only among the runs that did not diverge."
            if not any(duel.margin for duel in self._open):
                return "The open scores are equal, so more seeds are unlikely to part them."
            return f"The open gaps are too small to settle with {MOST_SEEDS} seeds each."
        nearest = min(within_reach, key=lambda duel: duel.more_seeds or 0)
        who = f"{spoken(nearest.ahead)} against {spoken(nearest.behind)}"
        pair = "" if len(self._rivals) == 1 else f"{who} on "
        more = counted(nearest.more_seeds or 0, "more seed")
        return f"About {more} each would settle {pair}{nearest.task}, if the gap and the spread hold."


def _seeds(duels: Sequence[Duel]) -> str:
    fewest, most = min(duel.seeds for duel in duels), max(duel.seeds for duel in duels)
    return counted(fewest, "seed", in_words=True) if fewest == most else f"{fewest} to {most} seeds"
