"""`rollscope bound`: lower bounds on policies' returns, from a chain and feature counts."""

import argparse

from rollscope.cli.options import Commands, add_command, add_options, read_options
from rollscope.cli.output import emit, table_text
from rollscope.rewards.options import BoundOptions, ChainOptions

_COLUMNS = {
    "mean": "mean",
    "var": "VaR",
    "cvar": "CVaR",
    "reward_sd": "sd between rewards",
    "episode_sd": "sd between episodes",
    "true_mean": "true mean",
}


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "bound", "bound policies' returns under a reward posterior", run)
    parser.add_argument(
        "chain", metavar="CHAIN", help="an MCMC chain, zipped or not, or a fitted brex reward"
    )
    parser.add_argument("counts", nargs="+", metavar="COUNTS", help="a feature-count file for each policy")
    add_options(parser, BoundOptions)
    add_options(parser, ChainOptions)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.api.audits import bound_counts
    from rollscope.wording import number_text

    kept, options = read_options(arguments, ChainOptions), read_options(arguments, BoundOptions)
    bounds = bound_counts(arguments.chain, *arguments.counts, rows=kept, options=options)
    alpha, rows, notes = bounds.alpha, bounds.distributions[0].rows(bounds.alpha), bounds.notes
    cells = [[row["name"], *(number_text(row[column]) for column in _COLUMNS)] for row in rows]
    remarks = [
        f"α = {alpha:g}, from {rows[0]['samples']:,} posterior samples. Returns are in the reward's units.",
        *notes,
        *(f"Left out: {error}" for error in bounds.errors),
    ]
    text = "\n\n".join(
        [bounds.headline(), table_text(["policy", *_COLUMNS.values()], cells), "\n".join(remarks)]
    )
    emit(arguments, {"alpha": alpha, "policies": rows, "notes": notes, "errors": bounds.errors}, text)
    return int(bool(bounds.errors))
