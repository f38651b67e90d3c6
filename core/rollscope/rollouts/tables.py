"""Rollouts as tables, as the rows of a chart, and the notes that go with them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rollscope.rollouts.charts import PolicyReturns
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd

    from rollscope.rollouts.results import Rollout

_MOST_NAMED = 2
OUTDATED = (
    "An earlier Rollscope made these episodes, and may have run the policy or the env otherwise than in "
    "training. Roll it out again."
)


def episode_frame(rollouts: Iterable["Rollout"]) -> "pd.DataFrame":
    import pandas as pd

    columns = ["rollout", "name", "env", "algorithm", "step", "seed", "return", "length", "capped", "success"]
    rows = [
        (*policy, summary.seed, summary.true_return, summary.length, summary.capped, summary.success)
        for one in rollouts
        for policy in [(one.id, one.name, one.env, one.record.algorithm, one.record.step)]
        for summary in one.summaries
    ]
    return pd.DataFrame(rows, columns=columns)


def policy_frame(rollouts: Iterable["Rollout"]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {
            "policy": one.name,
            "mean": one.mean and one.mean.value,
            "mean_low": one.mean and one.mean.low,
            "mean_high": one.mean and one.mean.high,
            "logged": one.proof.logged and one.proof.logged.value,
            "against_log": one.proof.verdict,
            "episodes": len(one.summaries),
            "mean_length": float(np.mean(one.lengths)) if one.summaries else None,
            "env": one.env,
            "actions": one.actions,
            "first_seed": one.record.first_seed,
            "notes": " ".join([*filter(None, [one.error]), *one.notes]),
            "id": one.id,
        }
        for one in rollouts
    )


def chart_row(rollout: "Rollout") -> PolicyReturns:
    record = rollout.record
    assert rollout.mean is not None
    return PolicyReturns(
        id=rollout.id,
        name=rollout.name,
        series=record.algorithm or rollout.name.partition(" · ")[0],
        run=record.run,
        step=record.step,
        seeds=rollout.seeds,
        returns=rollout.returns,
        capped=[summary.capped for summary in rollout.summaries],
        mean=rollout.mean,
        logged=rollout.proof.logged.value if rollout.proof.logged else None,
    )


def rollout_notes(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> list[str]:
    notes, count, spec = list(record.notes), len(summaries), record.spec
    if spec is None:
        return notes
    if spec.is_outdated:
        notes.insert(0, OUTDATED)
    if count < record.episodes and not record.error:
        notes.append(f"Only {count} of {record.episodes} episodes have finished.")
    if capped := sum(summary.capped for summary in summaries):
        which = "No episode finished: all were" if capped == count else f"{capped} of {count} episodes were"
        notes.append(f"{which} capped at {spec.max_steps:,} steps, so their returns are partial.")
    if count > 1 and len({summary.fingerprint for summary in summaries}) == 1:
        notes.append(f"All {count} episodes have the same actions and rewards, so they count as one.")
    if any(summary.filmed_live for summary in summaries):
        notes.append(
            f"{spec.env.id} does not repeat from a seed, so its frames were recorded as it ran, and "
            "another run would give other episodes."
        )
    return notes


def log_remarks(rollouts: Iterable["Rollout"]) -> list[str]:
    """A line for each score that differs from its log, and one for all that could not be told either way."""
    proofs = {one.name: one.proof for one in rollouts}
    remarks = [
        f"{name} differs from its log: {' '.join([proof.evidence, *proof.causes])}"
        for name, proof in proofs.items()
        if proof.verdict == "differs"
    ]
    unsure = [name for name, proof in proofs.items() if proof.verdict == "too few episodes to tell"]
    if len(unsure) == 1:
        evidence = proofs[unsure[0]].evidence
        remarks.append(f"Too few episodes to tell whether {unsure[0]} matches its log: {evidence}")
    elif unsure:
        who = " and ".join(unsure) if len(unsure) <= _MOST_NAMED else f"{len(unsure)} policies"
        remarks.append(f"Too few episodes to tell whether {who} match their logs.")
    return remarks


def merged_notes(rollouts: Sequence["Rollout"]) -> list[str]:
    """Each note once, after the names of those that it is about, unless it is about them all."""
    names: dict[str, list[str]] = {}
    for one in rollouts:
        for note in [*filter(None, [one.error]), *one.notes]:
            names.setdefault(note, []).append(one.name)
    return [
        note
        if len(who) == len(rollouts)
        else f"{', '.join(who) if len(who) <= _MOST_NAMED else f'{len(who)} policies'}: {note}"
        for note, who in names.items()
    ]
