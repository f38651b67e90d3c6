"""`rollscope fit`: learn a reward from ranked or noisy episodes."""

import argparse
from dataclasses import fields

from rollscope.cli.options import Commands, add_command, add_overwrite_option
from rollscope.cli.output import emit, progress_bar, warn
from rollscope.cli.reward_options import add_source_options, rollout_options

_METHODS = ("trex", "drex", "ensemble", "dropout", "brex")


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "fit", "learn a reward from episodes", run)
    parser.add_argument("method", type=lambda name: name.lower().replace("-", ""), choices=_METHODS)
    add_source_options(parser)
    parser.add_argument("--out", required=True, metavar="PATH", help="the reward file to write")
    add_overwrite_option(parser)

    add = parser.add_argument_group("what it learns from").add_argument
    add("--checkpoints", type=int, nargs=2, metavar=("FIRST", "LAST"), help="a range of training steps")
    add("--rank-by", choices=("return", "step"), help="default: the true return")
    add("--labels", metavar="CSV", help="preferences with columns A, B and label, in place of --rank-by")
    add("--worst-share", type=float, metavar="F", help="learn only from this share, the worst episodes")
    add("--pieces", choices=("snippets", "whole"), help="what a pair compares")
    add("--snippet-length", type=int, metavar="N", help="the longest snippet")

    add = parser.add_argument_group("training; docs/rewards.md has the defaults").add_argument
    add("--updates", type=int, metavar="N")
    add("--pairs-per-update", type=int, metavar="N")
    add("--learning-rate", type=float, metavar="R")
    add("--weight-decay", type=float, metavar="R")
    add("--label-noise", type=float, metavar="F", help="share of training labels to flip")
    add("--width", type=int, metavar="N", help="hidden units of a net on vectors")
    add("--with-actions", action="store_true", help="a net on vectors reads the action too")
    add("--members", type=int, metavar="N", help="networks to average")

    add = parser.add_argument_group("drex and brex").add_argument
    add("--noise-levels", type=float, nargs="+", metavar="E")
    add("--episodes-per-level", type=int, metavar="N")
    add("--clone-updates", type=int, metavar="N")
    add(
        "--pretraining",
        choices=("trex", "ss", "trex+ss"),
        help="ranking loss, self-supervised losses, or both",
    )
    add("--chains", type=int, metavar="N")
    add("--chain-steps", type=int, metavar="N", help="of each chain; the first half is burn-in")


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.fits import start_fit
    from rollscope.rewards.options import FitOptions

    given = {field.name: getattr(arguments, field.name, None) for field in fields(FitOptions)}
    options = {name: value for name, value in given.items() if value is not None and name != "method"}
    job = start_fit(
        arguments.method,
        *arguments.sources,
        out=arguments.out,
        overwrite=arguments.overwrite,
        env=arguments.env,
        steps=arguments.checkpoints and tuple(arguments.checkpoints),
        rollout=rollout_options(arguments),
        **options,
    )
    path, left_out = (job.record().request[key] for key in ("path", "left_out"))
    for error in left_out:
        warn(f"rollscope: left out. {error}")
    with progress_bar("steps") as progress:
        record = job.wait(progress)._reward.record
    assert record is not None and record.held_out_accuracy is not None
    document = {
        "path": path,
        "method": record.method,
        "episodes": len(record.demonstrations),
        "held_out_accuracy": record.held_out_accuracy,
        "returns_by_noise": record.returns_by_noise,
        "diagnostics": record.diagnostics,
        "notes": record.notes,
        "errors": left_out,
    }
    lines = [
        f"Wrote {path}, learned from {len(record.demonstrations)} episodes.",
        f"Held-out pair accuracy: {record.held_out_accuracy:.1%}",
        *(
            f"{name.replace('_', ' ').capitalize()}: {value:.4g}"
            for name, value in record.diagnostics.items()
        ),
        *record.notes,
    ]
    emit(arguments, document, "\n".join(lines))
    return int(bool(left_out))
