"""`rollscope check`: fail a CI job when a new checkpoint is worse than a reference."""

import argparse
from typing import TYPE_CHECKING

from rollscope.cli.options import (
    Commands,
    add_command,
    add_options,
    add_rollout_options,
    read_options,
    rollout_options,
)
from rollscope.cli.output import emit, progress_bar, table_text
from rollscope.rollouts.options import CheckOptions

if TYPE_CHECKING:
    from rollscope.rollouts.results import Check

WORSE = 3


def add_parser(commands: Commands) -> None:
    summary = f"exit {WORSE} if a checkpoint is worse than a reference beyond noise, on the same seeds"
    parser = add_command(commands, "check", summary, run)
    parser.add_argument("policies", nargs="+", metavar="POLICY", help="new checkpoints, or folders of them")
    parser.add_argument("--reference", required=True, metavar="POLICY", help="one checkpoint, noop or random")
    add_options(parser, CheckOptions)
    add_rollout_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rollouts.api import check

    with progress_bar("episodes") as progress:
        result = check(
            *arguments.policies,
            reference=arguments.reference,
            test=read_options(arguments, CheckOptions),
            progress=progress,
            **rollout_options(arguments),
        )
    reference = result.reference
    document = {
        "passed": result.passed,
        "headline": result.headline(),
        "reference": {
            "id": reference.id,
            "policy": reference.policy,
            "env": reference.env,
            "mean": reference.mean and reference.mean.value,
            "against_log": reference.proof.verdict,
        },
        "checks": result.rows(),
        "notes": result.notes,
    }
    emit(arguments, document, _as_text(result))
    return WORSE if any(each.verdict == "worse" for each in result.candidates) else int(not result.passed)


def _as_text(result: "Check") -> str:
    from rollscope.wording import number_text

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
