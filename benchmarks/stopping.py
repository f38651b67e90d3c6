"""False verdicts and episodes saved by `--until-settled` and by races, in simulation and on the demo."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.interval_coverage import LAWS, Law, Shape
from rollscope.formats.logs.series import Floats
from rollscope.stats.intervals import UNBOUNDED, Estimate, return_range, student_interval
from rollscope.stats.racing import Rounds
from rollscope.stats.sequential import (
    first_look,
    guarded_difference,
    guarded_mean,
    is_decided,
    is_within,
    planned_looks,
)

CAP, RACE_CAP, FRESH = 1000, 200, 100
_PENDULUM, _CART_POLE = return_range("Pendulum-v1"), return_range("CartPole-v1")


def _rare(share: float, usual: float, noise: float, failure: float) -> Callable[..., Floats]:
    """Scores whose mean is `usual + share * (failure - usual)`."""
    return lambda rng, shape: np.where(rng.random(shape) < share, failure, rng.normal(usual, noise, shape))


@dataclass(frozen=True)
class Pair:
    """Two policies with one mean. Without a `steady` law, both follow the first."""

    law: Law
    mean: float
    steady: Callable[[np.random.Generator, Shape], Floats] | None = None


def _steady(mean: float, noise: float) -> Callable[..., Floats]:
    return _rare(0, mean, noise, 0)


PAIRS = {
    "normal": Pair(LAWS["normal"], 0),
    "log-normal, against steady": Pair(
        Law(lambda rng, shape: rng.lognormal(0, 1, shape)), np.exp(0.5), _steady(np.exp(0.5), 0.1)
    ),
    "two peaks, against steady": Pair(LAWS["two peaks, no bounds"], 145, _steady(145, 10)),
    "90% success": Pair(LAWS["90% success"], 0.9),
    "500, 2% fail, against always 490.4": Pair(
        Law(_rare(0.02, 500, 0, 20), _CART_POLE), 490.4, _steady(490.4, 0)
    ),
    "-150, 3% score -1,500": Pair(Law(_rare(0.03, -150, 40, -1500), _PENDULUM), -190.5, _steady(-190.5, 40)),
    "the same, no bounds": Pair(Law(_rare(0.03, -150, 40, -1500)), -190.5, _steady(-190.5, 40)),
    "250, 1% score -100, no bounds": Pair(Law(_rare(0.01, 250, 0, -100)), 246.5, _steady(246.5, 0)),
    "1, 5% score -19, against always 0": Pair(Law(_rare(0.05, 1, 0, -19)), 0, _steady(0, 0)),
    "1, 1% score -99, against always 0": Pair(Law(_rare(0.01, 1, 0, -99)), 0, _steady(0, 0)),
}


@dataclass(frozen=True, kw_only=True)
class Stopped:
    false_verdicts: float
    """Of two policies with one mean, how often one is called better."""
    peeking: float
    """The same for Student's interval, looked at every ten episodes from the twentieth."""
    missed: float
    """How often the interval of a run to a wanted precision lacks the mean. No interval is no miss."""
    episodes: float
    """To tell the first policy from itself raised by one standard deviation."""


def _until(looks: list[int], look: Callable[[int], Estimate], enough: Callable[[Estimate], bool]) -> Estimate:
    return next((found for found in map(look, looks[:-1]) if enough(found)), None) or look(looks[-1])


def stop_pairs(name: str, trials: int, cap: int = CAP) -> Stopped:
    rng, pair = np.random.default_rng(0), PAIRS[name]
    within, spread = pair.law.within, float(pair.law.draw(rng, (100_000,)).std())
    looks = planned_looks(cap, first_look(within))

    def compared(new: Floats, old: Floats) -> Estimate:
        return _until(
            looks,
            lambda n: guarded_difference(new[:n], old[:n], looks=len(looks), within=within),
            is_decided,
        )

    def trial() -> tuple[bool, bool, bool, int]:
        new, old = pair.law.draw(rng, (cap,)), (pair.steady or pair.law.draw)(rng, (cap,))
        peeked = (student_interval((new - old)[:n]) for n in range(20, cap + 1, 10))
        mean = _until(
            looks,
            lambda n: guarded_mean(new[:n], looks=len(looks), within=within),
            lambda found: is_within(found, spread / 2),
        )
        missed = mean.low is not None and mean.high is not None and not mean.low <= pair.mean <= mean.high
        lowered = np.maximum(pair.law.draw(rng, (cap,)) - spread, within.low)
        return is_decided(compared(new, old)), any(map(is_decided, peeked)), missed, compared(new, lowered).n

    false_verdicts, peeking, missed, episodes = np.mean([trial() for _ in range(trials)], axis=0)
    return Stopped(false_verdicts=false_verdicts, peeking=peeking, missed=missed, episodes=episodes)


def _learning(count: int) -> Floats:
    """How far along each checkpoint is, from 0 to nearly 1: runs of ten, which level off."""
    return np.asarray(1 - np.exp(-(np.arange(count) % 10) / np.linspace(1.5, 6, count)))


def _curves(rng: np.random.Generator, shape: Shape) -> tuple[Floats, Floats]:
    means = -1200 + 1050 * _learning(shape[0])
    luck = (rng.gamma(4, 0.25, shape[1]) + rng.gamma(4, 0.25, shape)) / 2
    return means[:, None] * luck, means


def _ceiling(rng: np.random.Generator, shape: Shape) -> tuple[Floats, Floats]:
    failing = np.maximum(0, 1 - 1.15 * _learning(shape[0]))
    return np.where(rng.random(shape) < failing[:, None], 50.0, 500.0), 500 - 450 * failing


def _one_ahead(rng: np.random.Generator, shape: Shape) -> tuple[Floats, Floats]:
    means = np.where(np.arange(shape[0]) == 0, 0.5, 0.0)
    return rng.normal(means[:, None], 1, shape), means


def _flatterers(rng: np.random.Generator, shape: Shape) -> tuple[Floats, Floats]:
    scores, means = _rare(0.1, 260, 10, -100)(rng, shape), np.full(shape[0], 224.0)
    scores[0], means[0] = rng.normal(245, 10, shape[1]), 245
    return scores, means


def _equals(rng: np.random.Generator, shape: Shape) -> tuple[Floats, Floats]:
    return LAWS["two peaks, no bounds"].draw(rng, shape), np.full(shape[0], 145.0)


FIELDS = {
    "learning curves, skewed": _curves,
    "the same, no bounds": _curves,
    "many tie at a ceiling": _ceiling,
    "one ahead by half a deviation": _one_ahead,
    "the others look better, but 10% fail": _flatterers,
    "all equal, two peaks": _equals,
}
_KNOWN = {"learning curves, skewed": _PENDULUM, "many tie at a ceiling": _CART_POLE}


@dataclass(frozen=True, kw_only=True)
class Raced:
    false_verdicts: float
    """How often any checkpoint with the best mean is called worse."""
    best_dropped: float
    """How often none with the best mean gets to the last round, be it called worse or only set aside."""
    saving: float
    """The episodes of running all to the cap, over the race's. Both score their winner afresh."""
    regret: float
    """The best mean minus the winner's."""
    regret_of_all: float
    """The same, for the highest scorer when all run to the cap."""


Outcome = tuple[bool, bool, int, float, float]


def race_once(scores: Floats, means: Floats, rounds: Rounds[int]) -> Outcome:
    played = dict.fromkeys(rounds.running, 0)
    for look in rounds.looks:
        if len(rounds.running) > 1:
            played |= dict.fromkeys(rounds.running, look)
            rounds.judge(look, {name: scores[name, :look] for name in rounds.running})
    outcomes = np.array([rounds.placings[name].outcome for name in played])
    regrets = means.max() - means
    is_false = bool((regrets[outcomes == "worse"] == 0).any())
    chosen = regrets[outcomes == "winner"][0], regrets[scores.mean(1).argmax()]
    return is_false, bool(regrets[rounds.running].all()), sum(played.values()), *chosen


def summed_up(races: list[Outcome], count: int) -> Raced:
    false_verdicts, dropped, episodes, regret, regret_of_all = np.mean(races, axis=0)
    saving = (count * RACE_CAP + FRESH) / (episodes + FRESH)
    return Raced(
        false_verdicts=false_verdicts,
        best_dropped=dropped,
        saving=saving,
        regret=regret,
        regret_of_all=regret_of_all,
    )


def race_fields(name: str, trials: int, count: int = 180) -> Raced:
    rng = np.random.default_rng(0)
    within = _KNOWN.get(name, UNBOUNDED)
    fields = (FIELDS[name](rng, (count, RACE_CAP)) for _ in range(trials))
    return summed_up([race_once(*one, Rounds(list(range(count)), RACE_CAP, within)) for one in fields], count)


def race_demo(env: str, trials: int) -> tuple[int, Raced]:
    """Races on seeds drawn from 1,000 real episodes of each checkpoint, whose means count as the truth."""
    import rollscope
    from data.recipe.scratch import scratch_workspace

    with scratch_workspace():
        found = [one for one in rollscope.scan("demo/runs") if one.kind == "checkpoint" and one.env == env]
        table = np.array([one.returns for one in rollscope.roll_out(*found, episodes=1000)])
    rng, count = np.random.default_rng(0), len(table)
    draws = (table[:, rng.integers(1000, size=RACE_CAP)] for _ in range(trials))
    races = [
        race_once(one, table.mean(1), Rounds(list(range(count)), RACE_CAP, return_range(env)))
        for one in draws
    ]
    return count, summed_up(races, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="of each pair; a fifth as many races")
    parser.add_argument("--only", choices=["pairs", "fields", "demo"])
    arguments = parser.parse_args()
    if arguments.only in (None, "pairs"):
        print("| scores | false verdicts | by peeking at Student's | mean missed | episodes |\n" + "|---" * 5)
        for name in PAIRS:
            one = stop_pairs(name, arguments.trials)
            shares = " | ".join(f"{share:.1%}" for share in (one.false_verdicts, one.peeking, one.missed))
            print(f"| {name} | {shares} | {one.episodes:.0f} |", flush=True)
    print(
        "\n| field | false verdicts | best dropped | saving | regret | regret of running all |\n" + "|---" * 6
    )
    for name in FIELDS if arguments.only in (None, "fields") else ():
        _print_race(f"180, {name}", race_fields(name, arguments.trials // 5))
    for env in ("Pendulum-v1", "CartPole-v1") if arguments.only in (None, "demo") else ():
        count, raced = race_demo(env, arguments.trials // 5)
        _print_race(f"the demo's {count} on {env}", raced)


def _print_race(name: str, one: Raced) -> None:
    regrets = f"{one.regret:.2g} | {one.regret_of_all:.2g}"
    print(
        f"| {name} | {one.false_verdicts:.1%} | {one.best_dropped:.1%} | {one.saving:.1f}x | {regrets} |",
        flush=True,
    )


if __name__ == "__main__":
    main()
