"""`rollscope audit`: does a reward rank episodes as the true one does, or only by their length?"""

import argparse
from dataclasses import asdict
from typing import get_args

from rollscope.cli.options import Commands, add_command, add_options, add_overwrite_option, read_options
from rollscope.cli.output import emit, progress_bar, table_text
from rollscope.cli.reward_options import add_source_options, rollout_options
from rollscope.options import declared
from rollscope.rewards.options import CountKind, RewardOptions, Truth

_REWARD_HELP = "a fitted reward, a .params net, an ensemble folder, or MODULE:FUNCTION with --import"
_LISTED_EPISODES = 10


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "audit", "compare a learned reward with the true one", run)
    parser.add_argument("reward", metavar="REWARD", help=_REWARD_HELP)
    add_source_options(parser)
    parser.add_argument(
        "--truth", choices=get_args(Truth), default="score", help="clipped sums rewards' signs"
    )
    parser.add_argument(
        "--demonstrations",
        nargs="+",
        default=[],
        metavar="SOURCE",
        help="what a published reward was trained on",
    )
    opening = {one.name for one in declared(RewardOptions)} - {"env"}
    add_options(parser.add_argument_group("how the reward is opened"), RewardOptions, opening)
    add_overwrite_option(parser)
    group = parser.add_argument_group("feature counts, for `rollscope bound`")
    group.add_argument("--export-counts", metavar="FOLDER", help="write a count file for each source")
    group.add_argument("--export-chain", metavar="FILE", help="write a fitted posterior as a chain file")
    group.add_argument("--counts", choices=get_args(CountKind), default="learned", help="default: learned")
    group.add_argument("--horizon", type=int, metavar="N", help="for onehot-terminal and onehot-padded")


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.audits import audit_reward, export_chain
    from rollscope.rewards.api.models import load_reward
    from rollscope.views.tables import readable
    from rollscope.wording import number_text

    with progress_bar("episodes") as progress:
        result = audit_reward(
            load_reward(arguments.reward, options=read_options(arguments, RewardOptions)),
            *arguments.sources,
            env=arguments.env,
            truth=arguments.truth,
            demonstrations=arguments.demonstrations,
            rollout=rollout_options(arguments),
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
