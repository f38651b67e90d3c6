"""`rollscope audit`, `fit` and `bound`: test a reward, learn one, and bound returns under a posterior."""

import argparse
from dataclasses import asdict
from typing import get_args

from rollscope.cli.options import Commands, add_command, add_options, given_options, read_options
from rollscope.cli.output import emit, table_text, warn
from rollscope.options import declared
from rollscope.progress import terminal_bar
from rollscope.rewards.options import (
    BoundOptions,
    ChainOptions,
    CountKind,
    FitOptions,
    Method,
    RewardOptions,
    Truth,
)
from rollscope.rollout_options import ComputeOptions, RolloutOptions
from rollscope.specs import Json
from rollscope.wording import number_text

_REWARD_HELP = (
    "a fitted reward, a .params or imitation net, an ensemble folder, or MODULE:FUNCTION with --import"
)
_LISTED_EPISODES = 10
_BOUND_COLUMNS = {
    "mean": "mean",
    "var": "VaR",
    "cvar": "CVaR",
    "reward_sd": "sd between rewards",
    "episode_sd": "sd between episodes",
    "true_mean": "true mean",
}


def add_audit(commands: Commands) -> None:
    parser = add_command(commands, "audit", "compare a learned reward with the true one", _audit, writes=True)
    add = parser.add_argument
    add("reward", metavar="REWARD", help=_REWARD_HELP)
    _add_source_options(parser)
    add("--truth", choices=get_args(Truth), default="score", help="clipped sums rewards' signs")
    trained_on = "what a published reward was trained on"
    add("--demonstrations", nargs="+", default=[], metavar="SOURCE", help=trained_on)
    opening = {one.name for one in declared(RewardOptions)} - {"env"}
    add_options(parser.add_argument_group("how the reward is opened"), RewardOptions, opening)
    group = parser.add_argument_group("feature counts, for `rollscope bound`")
    group.add_argument("--export-counts", metavar="FOLDER", help="write a count file for each source")
    group.add_argument("--export-chain", metavar="FILE", help="write a fitted posterior as a chain file")
    group.add_argument("--counts", choices=get_args(CountKind), default="learned", help="default: learned")
    group.add_argument("--horizon", type=int, metavar="N", help="for onehot-terminal and onehot-padded")


def _audit(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.audits import audit_reward, export_chain
    from rollscope.rewards.api.models import load_reward
    from rollscope.views.tables import readable

    with terminal_bar("episodes") as progress:
        result = audit_reward(
            load_reward(arguments.reward, options=read_options(arguments, RewardOptions)),
            *arguments.sources,
            env=arguments.env,
            truth=arguments.truth,
            demonstrations=arguments.demonstrations,
            rollout=_rollout_options(arguments),
            progress=progress,
        )
    audit, exported, chain = result.details, [], []
    if arguments.export_counts:
        exported = result.export_counts(
            arguments.export_counts, arguments.counts, arguments.horizon, overwrite=arguments.overwrite
        )
    if arguments.export_chain:
        chain = [export_chain(arguments.reward, arguments.export_chain, overwrite=arguments.overwrite)]
    correlations = {
        **vars(audit.overall),
        "length_spearman": audit.length_spearman,
        "partial_spearman": audit.partial_spearman,
    }
    document = {
        "reward": audit.reward.name,
        "transform": audit.reward.transform,
        "truth": audit.truth,
        **{name: found.value for name, found in correlations.items()},
        "intervals": {name: [found.low, found.high] for name, found in correlations.items()},
        "groups": {group: asdict(found) for group, found in audit.by_group.items()},
        "warnings": audit.warnings,
        "notes": audit.notes,
        "errors": result.errors,
        "counts": exported,
        "episodes": audit.rows(),
    }
    parts = [result.headline()]
    if audit.undefined_because:
        best = sorted(audit.episodes, key=lambda one: -one.predicted)[:_LISTED_EPISODES]
        rows = [(one.name, number_text(one.predicted), one.length) for one in best]
        parts.append(table_text(["Highest predicted", "Predicted", "Length"], rows))
    else:
        tables = (readable(result.to_frame("correlations")), readable(result.to_frame("length")))
        parts += [table_text(table.columns, table.rows) for table in tables]
    remarks = [
        *(f"Warning: {warning}" for warning in audit.warnings),
        *audit.notes,
        *(f"Left out: {error}" for error in result.errors),
        *(f"Wrote {path}" for path in (*exported, *chain)),
    ]
    emit(arguments, document, "\n\n".join([*parts, "\n".join(remarks)]).rstrip())
    return int(bool(result.errors))


def add_fit(commands: Commands) -> None:
    parser = add_command(commands, "fit", "learn a reward from episodes", _fit, writes=True)
    add = parser.add_argument
    add("method", type=lambda name: name.lower().replace("-", ""), choices=get_args(Method))
    _add_source_options(parser)
    add("--checkpoints", type=int, nargs=2, metavar=("FIRST", "LAST"), help="a range of training steps")
    add("--out", required=True, metavar="PATH", help="the reward file to write")
    # The sources' --seed and --max-steps serve the fit too.
    own = {one.name for one in declared(FitOptions)} - {"method", "seed", "max_steps"}
    add_options(parser.add_argument_group("training; docs/rewards.md has the defaults"), FitOptions, own)


def _fit(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.models import FitRequest, start_fit

    job = start_fit(
        arguments.method,
        *arguments.sources,
        out=arguments.out,
        overwrite=arguments.overwrite,
        env=arguments.env,
        steps=arguments.checkpoints and tuple(arguments.checkpoints),
        rollout=_rollout_options(arguments),
        options=read_options(arguments, FitOptions),
    )
    request = FitRequest.of(job.record())
    path, left_out = request.path, request.left_out
    for error in left_out:
        warn(f"rollscope: left out. {error}")
    with terminal_bar("steps") as progress:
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


def add_bound(commands: Commands) -> None:
    parser = add_command(commands, "bound", "bound policies' returns under a reward posterior", _bound)
    parser.add_argument(
        "chain", metavar="CHAIN", help="an MCMC chain, zipped or not, or a fitted brex reward"
    )
    parser.add_argument("counts", nargs="+", metavar="COUNTS", help="a feature-count file for each policy")
    add_options(parser, BoundOptions)
    add_options(parser, ChainOptions)


def _bound(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.audits import bound_counts

    kept, options = read_options(arguments, ChainOptions), read_options(arguments, BoundOptions)
    bounds = bound_counts(arguments.chain, *arguments.counts, rows=kept, options=options)
    alpha, rows, notes = bounds.alpha, bounds.distributions[0].rows(bounds.alpha), bounds.notes
    cells = [[row["name"], *(number_text(row[column]) for column in _BOUND_COLUMNS)] for row in rows]
    remarks = [
        f"α = {alpha:g}, from {rows[0]['samples']:,} posterior samples. Returns are in the reward's units.",
        *notes,
        *(f"Left out: {error}" for error in bounds.errors),
    ]
    text = "\n\n".join(
        [bounds.headline(), table_text(["policy", *_BOUND_COLUMNS.values()], cells), "\n".join(remarks)]
    )
    emit(arguments, {"alpha": alpha, "policies": rows, "notes": notes, "errors": bounds.errors}, text)
    return int(bool(bounds.errors))


def _add_source_options(parser: argparse.ArgumentParser) -> None:
    kinds = "a rollout id or a demonstration file; or a checkpoint, a folder, noop or random to roll out"
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=kinds)
    parser.add_argument("--env", metavar="ID", help="the env of demonstration files, noop and random")
    add_options(parser, RolloutOptions, only=["episodes", "seed", "epsilon", "max_steps"])
    add_options(parser, ComputeOptions)


def _rollout_options(arguments: argparse.Namespace) -> Json:
    """`main` has already seen to the cluster and the imports."""
    return {**given_options(arguments, RolloutOptions), "workers": getattr(arguments, "workers", None)}
