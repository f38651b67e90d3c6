"""Which runs meet in each cell of a sweep, or in each row of a comparison of transfer methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rollscope.errors import UsageError
from rollscope.formats.hierarchy_runs.level import Level
from rollscope.hierarchy.families import Family, Run, read_run
from rollscope.hierarchy.options import Pairing


@dataclass(frozen=True, kw_only=True)
class Lineup:
    low: str
    high: str
    task: str | None
    pairs: Sequence[tuple[Run | None, Run]] = ()
    """A flat policy has no low level, and stands in the high level's place."""
    label: str | None = None
    error: str | None = None


def sweep_lineups(lows: Sequence[Family], highs: Sequence[Family], pairing: Pairing) -> list[Lineup]:
    """With no low levels, each high level runs on the one that it was trained with."""
    if not lows:
        return [_with_partners(high) for high in highs]
    return [_crossed(low, high, pairing) for high in highs for low in lows]


def _crossed(low: Family, high: Family, pairing: Pairing) -> Lineup:
    """By training seed, never by the order of names. A lone run goes with every run of the other side."""
    lineup = Lineup(low=low.name, high=high.name, task=high.task)
    if pairing == "all" or len(low.runs) == 1 or len(high.runs) == 1:
        return replace(lineup, pairs=[(one, other) for one in low.runs for other in high.runs])
    low_seeds, high_seeds = ([run.seed for run in family.runs] for family in (low, high))
    if low_seeds != high_seeds or None in low_seeds or len(set(low_seeds)) < len(low_seeds):
        return replace(
            lineup,
            error=f"The seeds do not match up one to one: {low.name} has {_listed(low_seeds)} and "
            f"{high.name} has {_listed(high_seeds)}. Pair all against all (--pair all), "
            "or give runs whose seeds match.",
        )
    return replace(lineup, pairs=list(zip(low.runs, high.runs, strict=True)))


def _listed(seeds: Sequence[int | None]) -> str:
    return ", ".join("unknown" if seed is None else str(seed) for seed in seeds)


def _with_partners(family: Family) -> Lineup:
    """Each run with the frozen level that it was trained with."""
    is_low = family.example is not None and family.example.role == "low"
    partners = [_partner(run, "high" if is_low else "low") for run in family.runs]
    name = next((run.level.family for run in partners if run.level), "missing")
    if is_low:
        return Lineup(
            low=family.name, high=name, task=family.task, pairs=list(zip(family.runs, partners, strict=True))
        )
    return Lineup(
        low=name, high=family.name, task=family.task, pairs=list(zip(partners, family.runs, strict=True))
    )


def _partner(run: Run, role: str) -> Run:
    if run.level is None:
        return run
    path = run.level.partners.get(role)
    if path is not None and path.is_dir():
        return read_run(path)
    cause = " ".join(run.level.moved_partners()) or f"{run.name} does not name its {role} level."
    problem = f"{cause} Put it back, or give both levels yourself with --low and --high."
    return Run(path=path or run.path, name="missing", seed=run.seed, problem=problem)


def transfer_lineups(families: Sequence[Family], body: str, task: str) -> list[Lineup]:
    """Zero-shot, each repair, and training from scratch, as far as these runs allow."""

    def having(role: str, method: str, *, own_body: bool = True) -> list[Family]:
        def fits(level: Level | None) -> bool:
            if level is None or (level.role, level.method or level.role) != (role, method):
                return False
            return (level.body == body) == own_body and level.task in (None, task)

        return [family for family in families if fits(family.example)]

    # Where the repairs say which high level they began from, zero-shot means that one.
    repairs = [
        run.level for family in having("high", "kl") + having("low", "low-finetune") for run in family.runs
    ]
    origins = {level.partners.get("high") for level in repairs if level}
    foreign = having("high", "high", own_body=False)
    sources = [family for family in foreign if any(run.path in origins for run in family.runs)] or foreign

    def under_sources(method: str) -> list[Lineup]:
        return [_on_shared_seeds(low, high) for low in having("low", method) for high in sources]

    rows = {
        "Zero-shot": under_sources("low"),
        "Discriminator imitation": under_sources("dsac"),
        "KL fine-tuning": [_with_partners(family) for family in having("high", "kl")],
        "Low-level fine-tuning": [_with_partners(family) for family in having("low", "low-finetune")],
        "High level from scratch": [_with_partners(family) for family in having("high", "high")],
        "Flat policy from scratch": [
            Lineup(low="none", high=family.name, task=family.task, pairs=[(None, run) for run in family.runs])
            for family in having("flat", "flat")
        ],
    }
    lineups = [
        replace(lineup, label=label if len(found) == 1 else f"{label} ({lineup.low}, {lineup.high})")
        for label, found in rows.items()
        for lineup in found
    ]
    if not lineups:
        raise UsageError(
            f"None of these runs puts the {body} on {task}. It takes a low level for the {body}, "
            f"and a high level that learned {task} on another body."
        )
    return lineups


def _on_shared_seeds(low: Family, high: Family) -> Lineup:
    """A repair is often run for fewer seeds than its source, and belongs with those very seeds."""
    seeds = {run.seed for run in low.runs}
    shared = tuple(run for run in high.runs if run.seed in seeds)
    return _crossed(low, replace(high, runs=shared) if len(shared) == len(low.runs) else high, "seed")
