"""Did the checkpoint load correctly? Its fresh score against the one that its run logged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rollscope.figures.numbers import counted, number_text
from rollscope.formats.names import step_name
from rollscope.stats.agreement import TOLERANCE, allowed_gap
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.workspace.episode_store import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

Verdict = Literal["matches", "differs", "nothing logged"]

_FEW_EPISODES = 5
_STATISTICS_CAUSES = {
    "missing": "The run normalised its observations, but its statistics were not found.",
    "borrowed": "The normalisation statistics were saved at another step than this checkpoint.",
    "unknown": "If training normalised observations, the statistics were not saved with the weights.",
}


@dataclass(frozen=True, kw_only=True)
class Retry:
    """Another way to run the same checkpoint, as keyword arguments of `start_rollout`."""

    label: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Proof:
    verdict: Verdict | None
    """None until an episode has finished."""
    evidence: str
    """The two scores and where the logged one came from, as a sentence."""
    logged: Estimate | None = None
    causes: tuple[str, ...] = ()
    """For a score that differs: the likely causes that apply to this rollout."""
    _retries: tuple[Retry, ...] = ()


def prove(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> Proof:
    log = record.proof.get("logged")
    logged = None if log is None else mean_interval(log["returns"])
    if not summaries:
        return Proof(verdict=None, evidence="No episode has finished.", logged=logged)
    if log is None or logged is None:
        return Proof(verdict="nothing logged", evidence="There is no score to check this one against.")

    returns = [summary.true_return for summary in summaries]
    fresh = mean_interval(returns)
    episodes = counted(logged.n, f"{log['kind']} episode")
    when = "" if log["step"] is None else f" at step {step_name(log['step'])}"
    scores = (
        f"{number_text(fresh.value)} here, {number_text(logged.value)} in {log['source']} ({episodes}{when})."
    )
    gap = allowed_gap(returns, log["returns"])
    if any(summary.capped for summary in summaries):
        # What a cap cuts off is no sampling error, so chance cannot excuse it.
        gap = TOLERANCE * abs(logged.value)
    if abs(fresh.value - logged.value) <= gap:
        weak = f" With so few episodes, a gap of {number_text(gap)} would pass." * (fresh.n < _FEW_EPISODES)
        return Proof(verdict="matches", evidence=scores + weak, logged=logged)
    return Proof(
        verdict="differs",
        evidence=scores,
        logged=logged,
        causes=tuple(_causes(record, summaries)) or (_remaining_cause(record),),
        _retries=tuple(_retries(record)),
    )


def _causes(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> Iterator[str]:
    spec, log, trained_on = record.spec, record.proof["logged"], record.proof["trained_on"]
    assert spec is not None
    if spec.epsilon:
        yield f"Here {spec.epsilon:.0%} of the actions were random."
    if any(summary.capped for summary in summaries):
        yield f"Episodes were capped at {spec.max_steps:,} steps here."
    if cause := _STATISTICS_CAUSES.get(record.proof["statistics"]):
        yield cause
    if trained_on and trained_on != spec.env.id:
        yield f"It was trained on {trained_on} and ran on {spec.env.id}."
    if record.proof["overrides"]["env_kwargs"]:
        yield "The env was given other arguments than in training."
    if log["kind"] == "training" and spec.mode == "greedy":
        yield "The log holds training episodes, whose actions were exploratory; these were greedy."
    elif log["kind"] == "evaluation" and spec.mode == "sample":
        yield "Evaluations are usually logged with greedy actions; these were sampled."
    if None not in (log["step"], record.step) and log["step"] != record.step:
        yield f"The score was logged at step {log['step']:,}; this checkpoint is from step {record.step:,}."


def _remaining_cause(record: RolloutRecord) -> str:
    if record.proof.get("saved_after_training"):
        return (
            "It was saved when training ended, after a last update that the logged score did not see. "
            "If earlier checkpoints differ too, check the env's arguments and wrappers in the Library."
        )
    return "None of the usual causes applies. Check the env's arguments and wrappers in the Library."


def _retries(record: RolloutRecord) -> Iterator[Retry]:
    spec = record.spec
    assert spec is not None
    same = {**record.proof["overrides"], "episodes": record.episodes, "seed": record.first_seed}
    other = "sample" if spec.mode == "greedy" else "greedy"
    yield Retry(
        label=f"{'Sampled' if other == 'sample' else 'Greedy'} actions", arguments=same | {"mode": other}
    )
    for alternative in record.proof["alternatives"]:
        yield Retry(
            label=alternative["label"], arguments=same | alternative["overrides"] | {"mode": spec.mode}
        )
