"""`rollscope demos` and `convert`: make and convert demonstrations. BabyAI's flags keep their meaning."""

import argparse
import os
import shlex
import time
from dataclasses import asdict
from pathlib import Path

from rollscope.cli.options import Commands, add_command, add_import_option, add_options, read_options
from rollscope.cli.output import emit, warn
from rollscope.demos.options import BOT, FORMATS, GenerationOptions
from rollscope.errors import UsageError
from rollscope.options import declared
from rollscope.progress import Progress
from rollscope.rollout_options import ComputeOptions
from rollscope.wording import duration_text


def add_demos(commands: Commands) -> None:
    summary = "generate demonstrations from the BabyAI bot or a policy"
    parser = add_command(commands, "demos", summary, _demos, writes=True)
    add = parser.add_argument
    add("--model", nargs="+", default=[BOT], help="BOT (default), random, noop, checkpoints or folders")
    add(
        "--demos", metavar="FILE", help="a path, or a name under $BABYAI_STORAGE/demos (default: <env>_agent)"
    )
    # These two have BabyAI's flags as well as ours.
    plain = [one.name for one in declared(GenerationOptions) if one.name not in ("mode", "jobs")]
    add_options(parser, GenerationOptions, only=plain)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--argmax", "--greedy", dest="mode", action="store_const", const="greedy")
    modes.add_argument(
        "--sample", dest="mode", action="store_const", const="sample", help="the default on BabyAI and Atari"
    )
    add("--jobs", "--workers", type=int, metavar="N", help="processes or shards (default: one per core)")
    add("--log-interval", type=int, default=100, metavar="N", help="report every N demos; 0 for never")
    add("--job-script", metavar="COMMAND", help="is given each shard's arguments for `rollscope demos`")
    add("--shard-timeout", type=float, default=600, metavar="SECONDS", help="give up on a silent shard")
    add("--shard", type=Path, metavar="FILE", help="run one shard; --job-script passes this")
    add_options(parser, ComputeOptions, only=["cluster"])
    add_import_option(parser)


def _demos(arguments: argparse.Namespace) -> int:
    from rollscope.demos.api import run_shard, start_generation

    if arguments.shard is not None:
        made = run_shard(arguments.shard)
        emit(arguments, {"path": arguments.shard, "episodes": made}, f"The shard made {made:,} demos.")
        return 0
    job = start_generation(
        arguments.model,
        arguments.demos,
        read_options(arguments, GenerationOptions),
        overwrite=arguments.overwrite,
        launcher=_launcher(arguments),
        shard_timeout=arguments.shard_timeout,
    )
    result = job.wait(_log(job.id, arguments.log_interval))
    lines = [
        f"Wrote {result.episodes:,} demonstrations to {result.path} ({result.dropped:,} attempts dropped).",
        "Length {mean:.1f} ± {std:.1f}, from {min:.0f} to {max:.0f}.".format(**result.lengths),
    ]
    if result.valid_path:
        lines.append(
            f"Wrote {result.valid_episodes:,} to {result.valid_path} ({result.valid_dropped:,} dropped)."
        )
    if result.resumed:
        lines.append(f"{result.resumed:,} were left by an earlier run.")
    emit(arguments, asdict(result), "\n".join([*lines, *(f"Note: {note}" for note in result.notes)]))
    return 0


def _launcher(arguments: argparse.Namespace) -> list[str]:
    if (text := arguments.job_script) is None:
        return []
    try:
        words = [str(Path(text).absolute())] if os.path.isfile(text) else shlex.split(text)  # noqa: PTH113
    except ValueError as error:
        raise UsageError(f"--job-script cannot be split into words ({error}). Check its quotes.") from error
    if not words or not arguments.shard_timeout > 0:
        raise UsageError("Give --job-script a command, and --shard-timeout a time above 0.")
    return [*words, *(word for module in arguments.imports for word in ("--import", module))]


def _log(job_id: str, interval: int) -> Progress:
    from rollscope.workspace.home import open_workspace

    origin: tuple[float, int] | None = None
    logged = 0

    def report(done: int, total: int, **_metrics: float) -> None:
        nonlocal origin, logged
        if total and origin is None:
            origin, logged = (time.monotonic(), done), done
        if origin is None or interval <= 0 or done - logged < interval:
            return
        logged, speed = done, (done - origin[1]) / (time.monotonic() - origin[0])
        latest = open_workspace().jobs.latest_metrics(job_id)
        warn(
            f"{done:,} of {total:,}: {speed:.3g} demos/s, {duration_text((total - done) / speed)} left; "
            "mean length {mean_length:.1f}, longest {longest:.0f}; {dropped:.0f} dropped".format(**latest)
        )

    return report


def add_convert(commands: Commands) -> None:
    parser = add_command(commands, "convert", "write demonstrations in another format", _convert, writes=True)
    add = parser.add_argument
    add("source", metavar="SOURCE")
    add("target", metavar="TARGET", type=Path, help=".pkl, .lmdb, .npy, or no suffix for Minari")
    add("--format", "--to", help=f"{FORMATS}, or lmdb-pairs (default: by the target's name)")
    add("--env", metavar="ID", help="the env that they were recorded in, where the file does not say")
    add("--mission", default="", metavar="WORDS", help="keep only missions with all these words")
    add("--unique", action="store_true", help="leave out repeats")
    add("--pairs", type=int, default=0, metavar="N", help="draw N snippet pairs, and write a pair set")
    add("--whole-pairs", type=int, default=0, metavar="N", help="draw N pairs of whole episodes")
    add("--seed", type=int, default=0, metavar="S", help="for drawing pairs (default: 0)")
    add_import_option(parser)


def _convert(arguments: argparse.Namespace) -> int:
    from rollscope.demos.api import open_demos

    demos = open_demos(arguments.source, env=arguments.env)
    demos = demos.select(mission=arguments.mission, unique=arguments.unique)
    if arguments.pairs or arguments.whole_pairs:
        demos = demos.with_pairs(arguments.pairs, arguments.whole_pairs, seed=arguments.seed)
    form = demos.format_for(arguments.target, arguments.format)
    losses = demos.save(arguments.target, form, overwrite=arguments.overwrite)
    contents = demos.contents
    document = {
        "path": arguments.target.absolute(),
        "format": form,
        "episodes": len(demos),
        "losses": losses,
        "notes": contents.notes,
        "problems": contents.problems,
    }
    lines = [
        f"Wrote {len(demos):,} demonstrations to {arguments.target}, from {contents.format} to {form}.",
        *(f"Note: {note}" for note in (*losses, *demos.notes)),
    ]
    emit(arguments, document, "\n".join(lines))
    return 1 if contents.problems else 0
