"""The caveats that go with rollouts' scores."""

from collections.abc import Mapping, Sequence

from rollscope.rollouts.proof import Proof
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

_MOST_NAMED = 2
OUTDATED = (
    "An earlier Rollscope made these episodes, and may have run the policy or the env otherwise than in "
    "training. Roll it out again."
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


def log_remarks(proofs: Mapping[str, Proof]) -> list[str]:
    """A line for each score that differs from its log, and one for all that could not be told either way."""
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


def merged_notes(named: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Each note once, after the names of the policies that have it, unless they all do."""
    names: dict[str, list[str]] = {}
    for name, notes in named:
        for note in notes:
            names.setdefault(note, []).append(name)
    merged = []
    for note, who in names.items():
        label = ", ".join(who) if len(who) <= _MOST_NAMED else f"{len(who)} policies"
        merged.append(note if len(who) == len(named) else f"{label}: {note}")
    return merged
