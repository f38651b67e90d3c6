"""`rollscope demos`: generate demonstrations. BabyAI's own flags keep their meaning."""

import argparse
import os
import shlex
import time
from dataclasses import asdict
from pathlib import Path

from rollscope.cli.options import (
    Commands,
    add_command,
    add_import_option,
    add_options,
    add_overwrite_option,
)
from rollscope.cli.output import emit, warn
from rollscope.errors import UsageError
from rollscope.progress import Progress
from rollscope.rollout_options import ComputeOptions

FORMAT_HELP = "babyai, drex, drex-prebuilt, atari-irl, atari-irl-integer, lmdb, npy or minari"


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "demos", "generate demonstrations from the BabyAI bot or a policy", _run)
    add = parser.add_argument
    add("--env", metavar="ID", help="the level or env (default: a checkpoint's own)")
    add("--model", nargs="+", default=["BOT"], help="BOT (default), random, noop, checkpoints or folders")
    add(
        "--demos", metavar="FILE", help="a path, or a name under $BABYAI_STORAGE/demos (default: <env>_agent)"
    )
    add("--format", help=f"{FORMAT_HELP} (default: by the name and the observations)")
    add_overwrite_option(parser)
    add("--episodes", type=int, metavar="N", help="per policy and ε (default: 1000 on BabyAI, else 20)")
    add("--valid-episodes", type=int, metavar="N", help="for <name>_valid (default: 512 on BabyAI, else 0)")
    add("--seed", type=int, metavar="S", help="default: 1 on BabyAI, else 0")
    add("--shift", type=int, default=0, metavar="N", help="start N positions further on")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--argmax", "--greedy", dest="mode", action="store_const", const="greedy")
    modes.add_argument(
        "--sample", dest="mode", action="store_const", const="sample", help="the default on BabyAI and Atari"
    )
    add("--epsilon", type=float, nargs="+", default=[0.0], metavar="E", help="one noise level, or a ladder")
    add(
        "--checkpoints",
        type=int,
        nargs=2,
        metavar=("FIRST", "LAST"),
        help="only the checkpoints of these steps",
    )
    add("--keep", choices=("all", "successes"), help="default: successes on BabyAI, else all")
    add("--above", type=float, metavar="RETURN", help="keep only episodes with a higher return")
    add("--filter-steps", type=int, default=0, metavar="N", help="keep only episodes of at most N steps")
    add("--max-steps", type=int, metavar="N", help="cut episodes here")
    add("--on-exception", choices=("warn", "crash"), default="warn", help="warn drops the attempt (default)")
    add("--log-interval", type=int, default=100, metavar="N", help="report every N demos; 0 for never")
    add("--save-interval", type=int, default=10_000, metavar="N", help="write <name>_partial every N demos")
    add("--jobs", "--workers", type=int, metavar="N", help="processes or shards (default: one per core)")
    add("--job-script", metavar="COMMAND", help="is given each shard's arguments for `rollscope demos`")
    add("--shard-timeout", type=float, default=600, metavar="SECONDS", help="give up on a silent shard")
    add("--shard", type=Path, metavar="FILE", help="run one shard; --job-script passes this")
    add_options(parser, ComputeOptions, only=["cluster"])
    add_import_option(parser)


def _run(arguments: argparse.Namespace) -> int:
    from rollscope.demos.api import plan_generation, start_generation
    from rollscope.demos.shards import run_shard

    if arguments.shard is not None:
        made = run_shard(arguments.shard)
        emit(arguments, {"path": arguments.shard, "episodes": made}, f"The shard made {made:,} demos.")
        return 0
    launcher = _launcher(arguments)
    same_name = ("env", "model", "episodes", "valid_episodes", "seed", "shift", "mode", "keep", "above")
    same_too = ("filter_steps", "on_exception", "max_steps", "format", "overwrite")
    plan = plan_generation(
        path=arguments.demos,
        epsilons=arguments.epsilon,
        steps=arguments.checkpoints and tuple(arguments.checkpoints),
        **{name: getattr(arguments, name) for name in (*same_name, *same_too)},
    )
    job = start_generation(
        plan,
        jobs=arguments.jobs,
        save_interval=arguments.save_interval,
        launcher=launcher,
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
    from rollscope.wording import duration_text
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
