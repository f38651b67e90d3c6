"""Auditing a reward on episodes, and bounding returns from published files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import PathLike, existing_path
from rollscope.formats.reward_files.rex_text import FeatureCounts, read_counts, read_predictions, write_chain
from rollscope.options import checked_arguments, with_options
from rollscope.outputs import Output
from rollscope.progress import Progress
from rollscope.rewards.api.episodes import EpisodeSource, Gathered, gather_episodes
from rollscope.rewards.auditing import scores, uncertainty
from rollscope.rewards.auditing.audit import Audit
from rollscope.rewards.models.loading import open_chain
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import BoundOptions, ChainOptions, RewardOptions, Transform, Truth
from rollscope.rewards.results import Bounds, RewardAudit, RewardSource, reward_of
from rollscope.workspace.job_store import JobRecord

T = TypeVar("T")


@checked_arguments
def audit_reward(
    reward: RewardSource,
    *sources: EpisodeSource,
    transform: Transform = "raw",
    env: str | None = None,
    truth: Truth = "score",
    demonstrations: Sequence[EpisodeSource] = (),
    rollout: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> RewardAudit:
    """Score episodes with a reward, and compare its returns with the true ones.

    Args:
        reward: anything that `load_reward` opens, or its result.
        sources: rollouts, their ids, demonstration files, or checkpoints and folders to roll out.
        truth: `clipped` compares with the sum of the true rewards' signs.
        demonstrations: what a published reward was trained on. One fitted here knows its own.
        rollout: options for `roll_out`, for sources that have to be rolled out first.
    """
    opened = reward_of(reward, RewardOptions(transform=transform, env=env))
    gather = partial(gather_episodes, rollout={"env": env, **(rollout or {})}, default_env=opened.env)
    plan = AuditPlan.of(opened, gather([*sources, *demonstrations], progress=progress))
    shown = {one.source for one in gather(demonstrations).sets} if demonstrations else ()
    return plan.audit(scores.score_sets(plan.reward, plan.episodes.sets, progress), truth, shown)


@dataclass(frozen=True, eq=False)
class AuditPlan:
    """A reward and the episodes that it can read, for a caller that will not wait while they are scored."""

    reward: Reward
    episodes: Gathered

    @classmethod
    def of(cls, reward: Reward, episodes: Gathered) -> Self:
        readable = episodes.keeping(reward.check_fits)
        return cls(scores.masked_for(reward, readable.sets), readable)

    def audit(self, scored: Sequence[scores.ScoredSet], truth: Truth, shown: Collection[str]) -> RewardAudit:
        details = Audit(reward=self.reward, sets=scored, truth=truth, demonstration_sources=shown)
        return RewardAudit(details, self.episodes.errors)

    def ready_scores(self) -> list[scores.ScoredSet] | None:
        """The scores, if they are cheap or cached. None if they need `start_scoring`."""
        return scores.ready_scores(self.reward, self.episodes.sets)

    def start_scoring(self) -> None:
        scores.start_scoring(self.reward, self.episodes.sets)

    def latest_job(self) -> JobRecord | None:
        return scores.scoring_job(self.reward, self.episodes.sets)


@with_options
def bound_counts(chain: PathLike, *counts: PathLike, rows: ChainOptions, options: BoundOptions) -> Bounds:
    """Posterior returns from an MCMC chain and feature-count files. One bad count file is left out alone.

    Args:
        chain: a chain file, zipped or not, or a Bayesian REX reward that was fitted here.
    """
    path = existing_path(chain)
    posterior = open_chain(path, burn_in=rows.burn_in, thin=rows.thin)

    def read(file: Path) -> list[FeatureCounts]:
        found = read_counts(file)
        uncertainty.check_counts_fit(path.name, posterior, found[0])
        return found

    policies, errors = _read_each(counts, read, "feature-count")
    return Bounds.of([uncertainty.under_chain(path.name, posterior, policies)], errors, options)


@with_options
def bound_predictions(*files: PathLike, options: BoundOptions) -> Bounds:
    """Returns from `*pred.txt` files.

    The files do not say whether they come from an ensemble. If they do, give `relative=True`.
    """
    policies, errors = _read_each(files, lambda file: [read_predictions(file)], "pred.txt")
    return Bounds.of([uncertainty.from_predictions("the stored predictions", policies)], errors, options)


def export_chain(reward: PathLike, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write a fitted posterior's samples."""
    source = existing_path(reward)
    output = Output.at(out, overwrite=overwrite, inputs=[source])
    with output.writing() as draft:
        write_chain(draft, open_chain(source))
    return output.path


def _read_each(
    files: Sequence[PathLike], read: Callable[[Path], list[T]], kind: str
) -> tuple[list[T], list[str]]:
    """The policies in the files, and an error for each file that could not be read."""
    policies, errors = [], []
    for file in files:
        try:
            policies += read(existing_path(file))
        except RollscopeError as error:
            errors.append(str(error))
    if not policies:
        raise UsageError("\n".join(errors) or f"No {kind} file was given. Name one for each policy.")
    return policies, errors
