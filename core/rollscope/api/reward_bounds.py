"""How sure a reward is: distributions of return, and bounds on their bad tail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollscope.api.reward_audits import RewardAudit, audit_reward
from rollscope.api.reward_sources import EpisodeSource, RewardSource
from rollscope.errors import RollscopeError, UsageError
from rollscope.figures import reward_risk
from rollscope.figures.numbers import number_text
from rollscope.files import PathLike, existing_path
from rollscope.formats.reward_files.chains import write_chain
from rollscope.formats.reward_files.counts import FeatureCounts, read_counts
from rollscope.formats.reward_files.predictions import read_predictions
from rollscope.rewards import uncertainty
from rollscope.rewards.loading import open_chain
from rollscope.rewards.uncertainty import ReturnDistributions

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

ALPHA = 0.05


@dataclass(frozen=True, kw_only=True, eq=False)
class Bounds:
    """Each policy's returns under one uncertain reward. They are in the reward's units, not the env's."""

    distributions: ReturnDistributions
    errors: Sequence[str] = ()
    """One for each file that was left out."""

    def rows(self, alpha: float = ALPHA) -> list[dict[str, Any]]:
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
            for policy, risk in zip(self.distributions.policies, self.distributions.risks(alpha), strict=True)
        ]

    def notes(self, alpha: float = ALPHA) -> list[str]:
        return self.distributions.notes_at(alpha)

    def headline(self, alpha: float = ALPHA) -> str:
        rows, name = self.rows(alpha), self.distributions.name
        by_mean, by_bound = (max(rows, key=lambda row: row[column]) for column in ("mean", "var"))
        bound = f"{100 * (1 - alpha):g}% lower bound"
        if len(rows) == 1:
            return f"Under {name}, {by_bound['name']} has a {bound} of {number_text(by_bound['var'])}."
        if by_mean is by_bound:
            return f"Under {name}, {by_mean['name']} has both the best mean and the best {bound}."
        return (
            f"Under {name}, {by_mean['name']} has the best mean, but {by_bound['name']} has the best {bound}."
        )

    def plot(self, alpha: float = ALPHA) -> "Figure":
        return reward_risk.return_distributions([self.distributions], alpha)

    def plot_ranks(self) -> "Figure":
        """How the order of the policies changes with α."""
        return reward_risk.ranks_against_alpha(self.distributions)


def bound_policies(
    reward: RewardSource, *sources: EpisodeSource, rollout: Mapping[str, Any] | None = None
) -> Bounds:
    """The sources' returns under an ensemble, a dropout net or a posterior."""
    return bounds_of(audit_reward(reward, *sources, rollout=rollout))


def bounds_of(audit: RewardAudit) -> Bounds:
    return Bounds(distributions=uncertainty.under_reward(audit.reward, audit.sets), errors=audit.errors)


def bound_counts(
    chain: PathLike, *counts: PathLike, burn_in: int | None = None, thin: int | None = None
) -> Bounds:
    """Posterior returns from an MCMC chain and feature-count files. One bad count file is left out alone.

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
    return Bounds(distributions=uncertainty.under_chain(path.name, posterior, policies), errors=errors)


def bound_predictions(*files: PathLike, ensemble: bool = False) -> Bounds:
    """Returns from `*pred.txt` files. An `ensemble`'s are measured from its weakest policy."""
    policies, errors = [], []
    for file in files:
        try:
            policies.append(read_predictions(existing_path(file)))
        except RollscopeError as error:
            errors.append(str(error))
    if not policies:
        raise UsageError("\n".join(errors) or "No pred.txt file was given. Name one for each policy.")
    found = uncertainty.from_predictions("the ensemble" if ensemble else "the stored predictions", policies)
    return Bounds(distributions=found.from_weakest() if ensemble else found, errors=errors)


def export_chain(reward: PathLike, out: PathLike) -> Path:
    """Write a fitted posterior's samples in the published layout."""
    chain, path = open_chain(existing_path(reward)), Path(out).expanduser()
    try:
        write_chain(path, chain)
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error
    return path
