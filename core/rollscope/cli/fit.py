"""`rollscope fit`: learn a reward from ranked or noisy episodes."""

import argparse
from typing import get_args

from rollscope.cli.options import Commands, add_command, add_options, add_overwrite_option, read_options
from rollscope.cli.output import emit, progress_bar, warn
from rollscope.cli.reward_options import add_source_options, rollout_options
from rollscope.options import declared
from rollscope.rewards.options import FitOptions, Method


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "fit", "learn a reward from episodes", run)
    parser.add_argument("method", type=lambda name: name.lower().replace("-", ""), choices=get_args(Method))
    add_source_options(parser)
    parser.add_argument(
        "--checkpoints", type=int, nargs=2, metavar=("FIRST", "LAST"), help="a range of training steps"
    )
    parser.add_argument("--out", required=True, metavar="PATH", help="the reward file to write")
    add_overwrite_option(parser)
    # The sources' --seed and --max-steps serve the fit too.
    own = {one.name for one in declared(FitOptions)} - {"method", "seed", "max_steps"}
    add_options(
        parser.add_argument_group("training; docs/reward-methods.md has the defaults"), FitOptions, own
    )


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.models import FitRequest, start_fit

    job = start_fit(
        arguments.method,
        *arguments.sources,
        out=arguments.out,
        overwrite=arguments.overwrite,
        env=arguments.env,
        steps=arguments.checkpoints and tuple(arguments.checkpoints),
        rollout=rollout_options(arguments),
        options=read_options(arguments, FitOptions),
    )
    request = FitRequest.of(job.record())
    path, left_out = request.path, request.left_out
    for error in left_out:
        warn(f"rollscope: left out. {error}")
    with progress_bar("steps") as progress:
        record = job.wait(progress).model.record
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
