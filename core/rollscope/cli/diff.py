"""`rollscope diff`, `check` and `best`: what changed, whether it got worse, and which of many is best."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from rollscope.cli.options import (
    Commands,
    add_command,
    add_options,
    add_rollout_options,
    read_options,
    read_rollout_options,
)
from rollscope.cli.output import emit, table_text
from rollscope.comparisons.options import CheckOptions, PartingOptions, RaceOptions, SettleOptions
from rollscope.errors import UsageError
from rollscope.progress import terminal_bar
from rollscope.rollouts.options import MetricOptions
from rollscope.wording import listed, number_text

if TYPE_CHECKING:
    from rollscope.comparisons.results import Check, Diff

WORSE = 3
_MOST_SEEDS, _MOST_ROWS = 8, 12


def add_diff(commands: Commands) -> None:
    summary = "say what changed from policy A to policy B, or along one run"
    parser = add_command(commands, "diff", summary, _diff)
    parser.add_argument("a", metavar="A", help="one checkpoint, noop or random; without B, a run's folder")
    parser.add_argument("b", nargs="?", metavar="B", help="one checkpoint, noop or random")
    parser.add_argument("--fail-if-worse", action="store_true", help="exit 1 if B is worse beyond noise")
    for kind in (SettleOptions, CheckOptions, PartingOptions, MetricOptions):
        add_options(parser, kind)
    add_rollout_options(parser)


def _diff(arguments: argparse.Namespace) -> int:
    from rollscope.comparisons.api import diff

    settle, test, parting = (
        read_options(arguments, kind) for kind in (SettleOptions, CheckOptions, PartingOptions)
    )
    if arguments.b is None:
        if arguments.fail_if_worse or settle.changed() or test.changed() or parting.changed():
            raise UsageError(
                "These flags compare two policies. Give B too, or leave them out to follow a run."
            )
        return _along_run(arguments)
    episodes = getattr(arguments, "episodes", None)
    if arguments.fail_if_worse and episodes == 1:
        raise UsageError("episodes is 1, which has no interval and could never fail. Give 2 or more.")
    with terminal_bar("episodes") as progress:
        found = diff(
            arguments.a,
            arguments.b,
            episodes=episodes,
            settle=settle,
            test=test,
            parting=parting,
            scoring=read_options(arguments, MetricOptions),
            progress=progress,
            **read_rollout_options(arguments),
        )
    gap, sides = found.difference, {"a": found.a, "b": found.b}
    document = {
        "difference": gap.value,
        "low": gap.low,
        "high": gap.high,
        "n": gap.n,
        "verdict": found.verdict,
        "settled": found.settled,
        "headline": found.headline(),
        "env": found.a.env,
        "metric": found.metric.name,
        "lower_is_better": found.metric.lower_is_better,
        **{
            key: {"id": one.id, "policy": one.policy, "mean": one.score and one.score.value}
            for key, one in sides.items()
        },
        "starts": [{"seed": seed, "a": old, "b": new} for seed, (old, new) in found.pairs.items()],
        "better": found.better,
        "worse": found.worse,
        "states": list(map(asdict, found.partings.states if found.partings else ())),
        "notes": found.notes,
    }
    emit(arguments, document, _diff_text(found))
    return int(arguments.fail_if_worse and found.verdict == "worse")


def _diff_text(found: "Diff") -> str:
    lines = [found.headline(), found.headline("starts")]
    for word, seeds in (("Better", found.better), ("Worse", found.worse)):
        lines += [f"  {word} from seed {listed(map(str, seeds), _MOST_SEEDS)}"] if seeds else []
    parts = ["\n".join(lines)]
    if found.partings and not found.partings.problem:
        rows = [
            (one.seed, one.step, number_text(one.gap), _action_text(one.action_a), _action_text(one.action_b))
            for one in found.partings.states
        ]
        table = f"\n{table_text(['seed', 'step', 'gap', 'A', 'B'], rows)}" if rows else ""
        parts.append(found.headline("states") + table)
    return "\n\n".join(filter(None, [*parts, "\n".join(found.notes)]))


def _action_text(action: object) -> str:
    if isinstance(action, list):
        return " ".join(map(_action_text, action[:6])) + (" ..." if len(action) > 6 else "")
    return f"{action:.2f}" if isinstance(action, float) else str(action)


def _along_run(arguments: argparse.Namespace) -> int:
    from rollscope.comparisons.api import find_skills

    with terminal_bar("episodes") as progress:
        scoring = read_options(arguments, MetricOptions)
        found = find_skills(
            arguments.a, scoring=scoring, progress=progress, **read_rollout_options(arguments)
        )
    document = {
        "headline": found.headline(),
        "n": len(found.seeds),
        "skills": found.rows(),
        "notes": found.notes,
    }
    turns = [f"  {one.phrase} (seed {listed(map(str, one.seeds), _MOST_SEEDS)})" for one in found.turns]
    emit(
        arguments,
        document,
        "\n\n".join(filter(None, [found.headline(), "\n".join(turns), "\n".join(found.notes)])),
    )
    return int(any(one.error for one in found.left_out))


def add_best(commands: Commands) -> None:
    summary = "race checkpoints on shared seeds, and score the winner on fresh ones"
    parser = add_command(commands, "best", summary, _best)
    parser.add_argument("policies", nargs="+", metavar="POLICY", help="a folder, or checkpoints, of one env")
    add_options(parser, MetricOptions)
    add_rollout_options(parser, RaceOptions)


def _best(arguments: argparse.Namespace) -> int:
    from rollscope.comparisons.api import start_race

    scoring = read_options(arguments, MetricOptions)
    job = start_race(*arguments.policies, scoring=scoring, **read_rollout_options(arguments, RaceOptions))
    with terminal_bar("episodes") as progress:
        race = job.wait(progress)
    winner, score = race.winner, race.score
    document = {
        "best": winner and winner.policy,
        "mean": score and score.value,
        "low": score and score.low,
        "high": score and score.high,
        "n": score.n if score else 0,
        "headline": race.headline(),
        "env": race.env,
        "metric": race.metric.name,
        "episodes": race.episodes,
        "episodes_of_all": race.episodes_of_all,
        "episodes_run": job.record().result["ran"],
        "entrants": race.rows(),
        "notes": race.notes,
    }
    rows = [
        (one.name, one.outcome, one.episodes, race.metric.text(one.mean), one.policy) for one in race.entrants
    ]
    table = table_text(["checkpoint", "outcome", "episodes", "mean in the race", "path"], rows[:_MOST_ROWS])
    more = f"\n... and {len(rows) - _MOST_ROWS} more, which --json lists" if len(rows) > _MOST_ROWS else ""
    parts = [f"{race.headline()}\n{race.summary_line()}", table + more, "\n".join(race.notes)]
    emit(arguments, document, "\n\n".join(filter(None, parts)))
    return int(score is None or any(one.outcome == "failed" for one in race.entrants))


def add_check(commands: Commands) -> None:
    summary = f"exit {WORSE} if a checkpoint is worse than a reference beyond noise, on the same seeds"
    parser = add_command(commands, "check", summary, _check)
    parser.add_argument("policies", nargs="+", metavar="POLICY", help="new checkpoints, or folders of them")
    parser.add_argument("--reference", required=True, metavar="POLICY", help="one checkpoint, noop or random")
    add_options(parser, CheckOptions)
    add_options(parser, MetricOptions)
    add_rollout_options(parser)


def _check(arguments: argparse.Namespace) -> int:
    from rollscope.comparisons.api import check

    with terminal_bar("episodes") as progress:
        result = check(
            *arguments.policies,
            reference=arguments.reference,
            test=read_options(arguments, CheckOptions),
            scoring=read_options(arguments, MetricOptions),
            progress=progress,
            **read_rollout_options(arguments),
        )
    reference = result.reference
    document = {
        "passed": result.passed,
        "headline": result.headline(),
        "reference": {
            "id": reference.id,
            "policy": reference.policy,
            "env": reference.env,
            "mean": reference.score and reference.score.value,
            "against_log": reference.proof.verdict,
        },
        "checks": result.rows(),
        "notes": result.notes,
    }
    emit(arguments, document, _check_text(result))
    return WORSE if any(each.verdict == "worse" for each in result.candidates) else int(not result.passed)


def _check_text(result: "Check") -> str:
    parts, remarks = [result.headline()], result.notes
    if len(result.candidates) > 1:
        rows = [
            (each.rollout.name, each.verdict, *map(number_text, (gap.value, gap.low, gap.high)))
            for each in result.candidates
            if (gap := each.difference) is not None
        ]
        parts.append(table_text(["policy", "verdict", "difference", "low", "high"], rows))
        remarks += [f"{each.rollout.name} failed: {each.error}" for each in result.candidates if each.error]
    return "\n\n".join(filter(None, [*parts, "\n".join(remarks)]))
