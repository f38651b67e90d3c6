"""How sure a reward is: distributions of return, and bounds on their bad tail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import PathLike, existing_path
from rollscope.formats.reward_files.counts import FeatureCounts, read_counts
from rollscope.formats.reward_files.predictions import read_predictions
from rollscope.options import checked_arguments
from rollscope.rewards import uncertainty
from rollscope.rewards.charts import risk as reward_risk
from rollscope.rewards.loading import open_chain
from rollscope.rewards.uncertainty import ReturnDistributions
from rollscope.views.choices import chosen_view
from rollscope.views.display import Displayed
from rollscope.wording import number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

ALPHA = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Displayed):
    """Each policy's returns under one or more uncertain rewards, in each reward's own units."""

    _columns: Sequence[ReturnDistributions]
    alpha: float
    """The share of the bad tail."""
    errors: Sequence[str] = ()
    """One for each file that was left out."""

    @property
    def notes(self) -> list[str]:
        notes = [note for column in self._columns for note in column.notes_at(self.alpha)]
        origins = [f"{one.name} is measured from {one.reference}." for one in self._columns if one.reference]
        return list(dict.fromkeys([*notes, *origins]))

    def headline(self) -> str:
        """Under the first reward."""
        rows, name = self._rows(self._columns[0]), self._columns[0].name
        by_mean, by_bound = (max(rows, key=lambda row: row[column]) for column in ("mean", "var"))
        bound = f"{100 * (1 - self.alpha):g}% lower bound"
        if len(rows) == 1:
            return f"Under {name}, {by_bound['name']} has a {bound} of {number_text(by_bound['var'])}."
        if (close := self._columns[0].close_to_best()) is not None:
            mean = "its mean" if by_mean is by_bound else f"the mean of {by_mean['name']}"
            return (
                f"Under {name}, {by_bound['name']} has the best {bound}, but these episodes cannot tell "
                f"{mean} from that of {close}."
            )
        if by_mean is by_bound:
            return f"Under {name}, {by_mean['name']} has both the best mean and the best {bound}."
        return (
            f"Under {name}, {by_mean['name']} has the best mean, but {by_bound['name']} has the best {bound}."
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each reward and policy."""
        import pandas as pd

        return pd.DataFrame({"reward": one.name, **row} for one in self._columns for row in self._rows(one))

    def plot(self, view: Literal["distributions", "ranks"] = "distributions") -> "Figure":
        """`ranks` shows how the order of the policies changes with α, under the first reward."""
        views = {
            "distributions": lambda: reward_risk.return_distributions(self._columns, self.alpha),
            "ranks": lambda: reward_risk.ranks_against_alpha(self._columns[0]),
        }
        return chosen_view(view, views)

    def _rows(self, column: ReturnDistributions) -> list[dict[str, Any]]:
        return [
            {
                "name": policy.name,
                "mean": risk.mean,
                "var": risk.var,
                "cvar": risk.cvar,
                "samples": risk.n,
                "reward_sd": policy.reward_spread,
                "episode_sd": policy.episode_spread,
                "true_mean": policy.true_mean,
            }
            for policy, risk in zip(column.policies, column.risks(self.alpha), strict=True)
        ]

    def shown_notes(self) -> list[str]:
        return [*(f"Left out: {error}" for error in self.errors), *self.notes]


def bounds_of(
    columns: Sequence[ReturnDistributions],
    errors: Sequence[str],
    *,
    alpha: float,
    pooled: bool,
    relative: bool,
) -> Bounds:
    adjusted = [replace(one.from_weakest() if relative else one, pooled=pooled) for one in columns]
    # A bad α is refused now, and not at the first chart.
    adjusted[0].risks(alpha)
    return Bounds(adjusted, alpha, errors)


@checked_arguments
def bound_counts(
    chain: PathLike,
    *counts: PathLike,
    burn_in: int | None = None,
    thin: int | None = None,
    alpha: float = ALPHA,
    pooled: bool = False,
    relative: bool = False,
) -> Bounds:
    """Posterior returns from an MCMC chain and feature-count files. One bad count file is left out alone.

    The last three options are those of `RewardAudit.bounds`.

    Args:
        chain: a chain file, zipped or not, or a Bayesian REX reward that was fitted here.
        burn_in: rows to discard from a chain file; 5000 by default.
        thin: keep every so many of the rest; 20 by default.
    """
    path = existing_path(chain)
    posterior = open_chain(path, burn_in=burn_in, thin=thin)
    policies: list[FeatureCounts] = []
    errors = []
    for file in counts:
        try:
            found = read_counts(existing_path(file))
            uncertainty.check_counts_fit(path.name, posterior, found[0])
            policies += found
        except RollscopeError as error:
            errors.append(str(error))
    if not policies:
        raise UsageError("\n".join(errors) or "No feature-count file was given. Name one for each policy.")
    column = uncertainty.under_chain(path.name, posterior, policies)
    return bounds_of([column], errors, alpha=alpha, pooled=pooled, relative=relative)


@checked_arguments
def bound_predictions(
    *files: PathLike, alpha: float = ALPHA, pooled: bool = False, relative: bool = False
) -> Bounds:
    """Returns from `*pred.txt` files. The options are those of `RewardAudit.bounds`.

    The files do not say whether they come from an ensemble. If they do, give `relative=True`.
    """
    policies, errors = [], []
    for file in files:
        try:
            policies.append(read_predictions(existing_path(file)))
        except RollscopeError as error:
            errors.append(str(error))
    if not policies:
        raise UsageError("\n".join(errors) or "No pred.txt file was given. Name one for each policy.")
    column = uncertainty.from_predictions("the stored predictions", policies)
    return bounds_of([column], errors, alpha=alpha, pooled=pooled, relative=relative)
