"""`rollscope rollout` and `watch`: score policies, now or as they are saved."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from rollscope.cli.options import (
    Commands,
    add_command,
    add_options,
    add_rollout_options,
    read_options,
    read_rollout_options,
)
from rollscope.cli.output import emit, table_text, warn
from rollscope.comparisons.options import SETTLING_CAP, SettleOptions
from rollscope.errors import RollscopeError, UsageError
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.options import MetricOptions, WatchOptions
from rollscope.wording import listed, number_text

if TYPE_CHECKING:
    from rollscope.rollouts.results import Metric, Rollout, Rollouts


def add_rollout(commands: Commands) -> None:
    summary = "roll policies out and report their returns"
    parser = add_command(commands, "rollout", summary, _rollout, writes=True)
    parser.add_argument(
        "policies", nargs="+", metavar="POLICY", help="a checkpoint, a folder, hf:owner/repo, noop or random"
    )
    add_options(parser, MetricOptions)
    add_options(parser, SettleOptions)
    add_rollout_options(parser)
    parser.add_argument(
        "--video", type=Path, metavar="FILE", help="a .gif or .mp4 of the median episode; up to four policies"
    )


def _rollout(arguments: argparse.Namespace) -> int:
    from rollscope.comparisons.api import start_until_settled
    from rollscope.rollouts.api import NothingToRunError, check_metric, start_rollout
    from rollscope.views.inline import check_film_name

    if arguments.video is not None:
        check_film_name(arguments.video, arguments.overwrite)
    check_metric(scoring := read_options(arguments, MetricOptions), read_options(arguments, ComputeOptions))
    start = start_rollout
    if (settle := read_options(arguments, SettleOptions)).is_on:
        cap = getattr(arguments, "episodes", SETTLING_CAP)
        start = partial(start_until_settled, episodes=cap, precision=settle.precision, scoring=scoring)
    try:
        job = start(*arguments.policies, **read_rollout_options(arguments))
    except NothingToRunError as error:
        warn(f"rollscope: {error}")
        if arguments.json:
            emit(arguments, {"rollouts": _rollouts_json(error.refused), "error": str(error)}, "")
        return 2
    with terminal_bar("episodes") as progress:
        results = job.wait(progress).scored_by(scoring.metric, scoring.lower_is_better)

    video, video_error = None, None
    if arguments.video is not None:
        try:
            video = _film(results, arguments.video, arguments.overwrite)
        except RollscopeError as error:
            video_error = str(error)
            warn(f"rollscope: no video, but the scores stand. {error}")
    document = {
        "rollouts": _rollouts_json(results) if arguments.json else [],
        "episodes_run": job.record().result["ran"],
        "video": video,
        "video_error": video_error,
    }
    answer = f"{results.headline()}\n\n" if settle.is_on else ""
    emit(arguments, document, answer + _rollouts_text(results) + (f"\nWrote {video}" if video else ""))
    return int(video_error is not None or any(rollout.error for rollout in results))


def _film(results: "Rollouts", path: Path, overwrite: bool) -> Path:
    """The first policy's median episode, beside the next policies' episodes from the same seed."""
    from rollscope.views.inline import save_tracks
    from rollscope.views.player.tracks import MOST_TRACKS

    if not (scored := [rollout for rollout in results if rollout.summaries]):
        raise UsageError("No episode finished.")
    seed = scored[0].seed_of("median")
    shown = [rollout for rollout in scored if seed in rollout.seeds][:MOST_TRACKS]
    if len(shown) < len(scored):
        warn(f"rollscope: the video shows the first {len(shown)} of {len(scored)} policies.")
    return save_tracks([rollout.track(seed) for rollout in shown], path, overwrite=overwrite)


def _rollouts_json(results: "Rollouts") -> list[dict[str, Any]]:
    return list(map(_rollout_json, results, results.all_metrics()))


def _rollout_json(rollout: "Rollout", metrics: Sequence["Metric"]) -> dict[str, Any]:
    mean, proof, spec = rollout.mean, rollout.proof, rollout.record.spec
    score, problem = rollout.score, rollout.measures.problem
    return {
        "id": rollout.id,
        "policy": rollout.policy,
        "name": rollout.name,
        "env": rollout.env,
        "mode": spec and spec.mode,
        "seeds": rollout.seeds,
        "returns": rollout.returns,
        "lengths": rollout.lengths,
        "capped": [summary.capped for summary in rollout.summaries],
        "mean": mean and mean.value,
        "low": mean and mean.low,
        "high": mean and mean.high,
        "metrics": {metric.name: rollout.measures.values(metric) for metric in metrics},
        "reductions": {metric.name: metric.reduction for metric in metrics if metric.reduction},
        "metric": rollout.metric.name,
        "lower_is_better": rollout.metric.lower_is_better,
        "score": score and asdict(score),
        "settled": rollout.record.stopping and rollout.record.stopping.settled,
        "logged": proof.logged and proof.logged.value,
        "verdict": proof.verdict,
        "causes": proof.causes,
        "notes": list(dict.fromkeys([*rollout.notes, *filter(None, [problem])])),
        "reading": spec and spec.policy.options.get("reading"),
        "error": rollout.error,
        "answers": list(map(asdict, (rollout.record.answers or ()))),
    }


def _rollouts_text(results: "Rollouts") -> str:
    rows, remarks, metric = [], dict[str, list[str]](), results.metric
    for rollout in results:
        mean, proof = rollout.score, rollout.proof
        if mean is not None:
            interval = "" if mean.low is None else f"{metric.text(mean.low)} to {metric.text(mean.high)}"
            logged = proof.logged and f"{number_text(proof.logged.value)}, "
            policy = (rollout.id, rollout.name, rollout.env, rollout.actions, mean.n)
            last = (
                f"{logged or ''}{proof.verdict}" if metric.is_return else number_text(fmean(rollout.returns))
            )
            rows.append((*policy, metric.text(mean.value), interval, last))
        refusal = rollout.error and f"No score: {rollout.error}"
        differs = [f"Differs from its log: {proof.evidence}", *proof.causes] if proof.causes else []
        for remark in [*rollout.notes, *filter(None, ["\n".join(differs), refusal])]:
            remarks.setdefault(remark, []).append(rollout.name)
    sections: dict[str, list[str]] = {}
    for remark, names in remarks.items():
        sections.setdefault(", ".join(names), []).extend(remark.splitlines())
    below = ["\n  ".join([names, *lines]) for names, lines in sections.items()]
    score, last = ("mean", "log") if metric.is_return else (metric.label, "return")
    columns = ["id", "policy", "env", "actions", "episodes", score, "95% interval", last]
    if not metric.is_return:
        below.insert(0, metric.meaning)
    elif others := results.metric_names(replay=False)[2:]:
        below.append(f"--metric can also score {listed(others, most=12)}.")
    return "\n\n".join([*([table_text(columns, rows)] if rows else []), *below])


def add_watch(commands: Commands) -> None:
    parser = add_command(commands, "watch", "evaluate a folder's checkpoints as they appear", _watch)
    parser.add_argument("folder", metavar="FOLDER", help="where training saves; it may still be empty")
    add_options(parser, WatchOptions)
    add_rollout_options(parser)


def _watch(arguments: argparse.Namespace) -> int:
    from rollscope.rollouts.api import watch_folder

    watch = watch_folder(
        arguments.folder, until=read_options(arguments, WatchOptions), **read_rollout_options(arguments)
    )
    warn(f"Watching {arguments.folder}. The dashboard's Rollouts page charts the results. Ctrl-C stops.")
    told: set[str] = set()
    # Ctrl-C is how a watch is meant to end.
    with suppress(KeyboardInterrupt):
        for results in watch.updates():
            for line in map(_watch_line, results):
                if line not in told:
                    told.add(line)
                    warn(line)
    watch.cancel()
    results = watch.results()
    document = {"rollouts": _rollouts_json(results) if arguments.json else []}
    emit(arguments, document, _rollouts_text(results) or "No checkpoint appeared.")
    return int(any(rollout.error for rollout in results))


def _watch_line(rollout: "Rollout") -> str:
    from rollscope.stats.intervals import interval_text

    if rollout.error or rollout.mean is None:
        return f"{rollout.name} failed: {rollout.error}"
    return f"{rollout.name}: {number_text(rollout.mean.value)} {interval_text(rollout.mean, 'episode')}"
