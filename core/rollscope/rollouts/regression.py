"""New checkpoints against a reference, for a lab's own CI."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import UsageError
from rollscope.options import check_whole_number, with_options
from rollscope.progress import Progress
from rollscope.rollout_options import MOST_EPISODES, ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.api import start_rollout
from rollscope.rollouts.results import Rollout, Rollouts, episodes_compared
from rollscope.rollouts.sources import BASELINES, PolicySource
from rollscope.rollouts.tables import log_remarks, merged_notes
from rollscope.stats.intervals import Estimate, difference_text
from rollscope.stats.paired import Change, Gap, judge_change, paired_difference
from rollscope.views.display import Displayed
from rollscope.wording import counted
from rollscope.workspace.jobs import Job

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


@dataclass(frozen=True, kw_only=True)
class Candidate:
    rollout: Rollout
    verdict: Change | Literal["failed"]
    difference: Estimate | None = None
    """Its return minus the reference's, over episodes with the same seed."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Displayed):
    reference: Rollout
    candidates: tuple[Candidate, ...]
    confidence: float
    tolerance: float

    @property
    def passed(self) -> bool:
        """Every candidate ran, and none is worse beyond noise."""
        return not any(each.verdict in ("worse", "failed") for each in self.candidates)

    @property
    def notes(self) -> list[str]:
        rollouts = [*(each.rollout for each in self.candidates), self.reference]
        ran = [rollout for rollout in rollouts if not rollout.error]
        notes = [*merged_notes(ran), *log_remarks(ran)]
        if len(self.candidates) > 1:
            notes.append(f"The intervals are widened so that all {len(self.candidates)} hold together.")
        return list(dict.fromkeys(notes))

    def headline(self) -> str:
        if len(self.candidates) == 1:
            return self._sentence(self.candidates[0])
        worse, failed = ([c for c in self.candidates if c.verdict == kind] for kind in ("worse", "failed"))
        share = f"{len(worse) or 'None'} of {counted(len(self.candidates) - len(failed), 'checkpoint')}"
        return (
            f"{share} {'are' if len(worse) > 1 else 'is'} worse than {self.reference.name} beyond noise."
            + (f" {len(failed)} could not be checked." if failed else "")
        )

    def to_frame(self) -> "pd.DataFrame":
        """One row for each candidate."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def plot(self) -> "Figure":
        """Every episode's return, the reference's first."""
        scored = [each.rollout for each in self.candidates if each.difference is not None]
        return Rollouts(tuple({each.id: each for each in (self.reference, *scored)}.values())).plot()

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "id": each.rollout.id,
                "policy": each.rollout.policy,
                "name": each.rollout.name,
                "verdict": each.verdict,
                "mean": each.rollout.mean and each.rollout.mean.value,
                "against_log": each.rollout.proof.verdict,
                "difference": each.difference and each.difference.value,
                "low": each.difference and each.difference.low,
                "high": each.difference and each.difference.high,
                "episodes": each.difference.n if each.difference else 0,
                "error": each.error,
            }
            for each in self.candidates
        ]

    def _sentence(self, candidate: Candidate) -> str:
        name, difference = candidate.rollout.name, candidate.difference
        if difference is None:
            return f"{name} could not be checked. {candidate.error}"
        relation = {"worse": "is worse than", "better": "is better than"}.get(
            candidate.verdict, "is not shown to be worse than"
        )
        allowance = (
            f" by more than {self.tolerance:g}" if self.tolerance and candidate.verdict != "better" else ""
        )
        sample = episodes_compared(Gap(difference=difference, shared=True), candidate.rollout, self.reference)
        margin = difference_text(difference, sample, self.confidence)
        return f"{name} {relation} {self.reference.name}{allowance}: its return differs by {margin}."


@with_options
def check(
    *policies: PolicySource,
    reference: PolicySource,
    tolerance: float = 0.0,
    confidence: float = 0.95,
    progress: Progress | None = None,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Check:
    """Is any of these policies worse than the reference beyond noise? All play the same seeds.

    Args:
        reference: one checkpoint, `noop` or `random`.
        tolerance: a drop in mean return of up to this much is accepted.
        confidence: of the two-sided interval, so equal policies fail half of `1 - confidence` of the time.
    """
    if not 0 <= tolerance < math.inf:
        raise UsageError(f"The tolerance is {tolerance}. Give a drop in return of 0 or more.")
    if not 0 < confidence < 1:
        raise UsageError(f"The confidence is {confidence}. Give a number between 0 and 1, such as 0.95.")
    check_whole_number("episodes", options.episodes, 2, MOST_EPISODES)
    start = partial(start_rollout, options=options, overrides=overrides, compute=compute)

    if reference in BASELINES:
        # In one request with the checkpoints, a baseline plays in the very env that they do.
        together = start(*policies, reference).wait(progress)
        baseline = next(each for each in together if each.policy == reference)
        rollouts = [each for each in together if each.policy != reference] or [baseline]
    else:
        baseline = _only_rollout(start(reference), reference, progress)
        rollouts = [] if baseline.error else list(start(*policies).wait(progress))
    if baseline.error:
        raise UsageError(f"The reference {baseline.name} cannot be scored. {baseline.error}")
    candidates = tuple(_judge(each, baseline, tolerance, confidence, len(rollouts)) for each in rollouts)
    return Check(reference=baseline, candidates=candidates, confidence=confidence, tolerance=tolerance)


def _only_rollout(job: Job[Rollouts], reference: PolicySource, progress: Progress | None) -> Rollout:
    if len(found := job.results()) > 1:
        job.cancel()
        raise UsageError(
            f"The reference {reference} holds {len(found)} checkpoints. Name one, such as {found[-1].policy}."
        )
    return job.wait(progress)[0]


def _judge(new: Rollout, reference: Rollout, tolerance: float, confidence: float, count: int) -> Candidate:
    if error := new.error or _difference_in_protocol(new, reference):
        return Candidate(rollout=new, verdict="failed", error=error)
    difference = paired_difference(new.returns, reference.returns, confidence=confidence, comparisons=count)
    return Candidate(rollout=new, verdict=judge_change(difference, tolerance), difference=difference)


def _difference_in_protocol(new: Rollout, reference: Rollout) -> str | None:
    ours, theirs = new.conditions, reference.conditions
    assert ours is not None and theirs is not None
    if ours == theirs:
        return None
    flag = (
        "--env"
        if ours.env != theirs.env
        else "--env-kwargs"
        if ours.arguments != theirs.arguments
        else "--max-steps"
    )
    return (
        f"It plays {ours.name_among([theirs])}, but the reference plays {theirs.name_among([ours])}. "
        f"Give both the same ({flag})."
    )
