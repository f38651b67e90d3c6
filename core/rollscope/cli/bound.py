"""`rollscope bound`: lower bounds on policies' returns, from a chain and feature counts."""

import argparse

from rollscope.cli.options import Commands, add_command
from rollscope.cli.output import emit, table_text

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
    parser.add_argument(
        "--alpha", type=float, default=0.05, metavar="A", help="the tail's share (default: 0.05)"
    )
    parser.add_argument("--burn-in", type=int, metavar="N", help="rows to discard (default: 5000)")
    parser.add_argument("--thin", type=int, metavar="N", help="keep every Nth row after that (default: 20)")
    parser.add_argument("--pooled", action="store_true", help="mix episode noise into the spread")
    parser.add_argument("--relative", action="store_true", help="measure returns from the weakest policy")


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rewards.results.bounds import bound_counts
    from rollscope.wording import number_text

    options = {name: getattr(arguments, name) for name in ("burn_in", "thin", "alpha", "pooled", "relative")}
    bounds = bound_counts(arguments.chain, *arguments.counts, **options)
    alpha, rows, notes = bounds.alpha, bounds._rows(bounds._columns[0]), bounds.notes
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
