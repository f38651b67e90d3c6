"""Can a score be trusted? The fresh score against the one that its run logged, and its other caveats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rollscope.formats.names import step_name
from rollscope.rollouts.conditions import possible_returns
from rollscope.specs import RolloutSpec
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.stats.paired import TOLERANCE, Agreement, judge_against_mean, judge_agreement
from rollscope.wording import counted, number_text
from rollscope.workspace.home import open_workspace
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import LoggedEpisodes, ProofInputs, RolloutRecord

Verdict = Agreement | Literal["nothing logged"]

# Shorter episodes end at the same step by chance.
_SHORTEST_TIME_LIMIT = 20
_EVALUATED_BY_SAMPLING = re.compile("ALE/|MiniGrid-|.*NoFrameskip-")
_REPEATS_ACTIONS = re.compile("skip|repeat|atari", re.IGNORECASE)
_STATISTICS_CAUSES = {
    "missing": "The run normalised its observations, but its statistics were not found.",
    "borrowed": "The normalisation statistics were saved at another step than this checkpoint.",
    "unknown": "If training normalised observations, the statistics were not saved with the weights.",
}
_MOST_NAMED = 2
OUTDATED = (
    "An earlier Rollscope made these episodes, and may have run the policy or the env otherwise than in "
    "training. Roll it out again."
)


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
    retries: tuple[Retry, ...] = ()


def prove(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> Proof:
    log, possible = record.proof.logged if record.proof else None, possible_returns(record.spec)
    logged = None if log is None else mean_interval(log.returns, within=possible)
    if log and log.means:
        logged = Estimate(value=log.returns[0], low=None, high=None, n=1)
    if not summaries:
        return Proof(verdict=None, evidence="No episode has finished.", logged=logged)
    if log is None or logged is None:
        return Proof(verdict="nothing logged", evidence="There is no score to check this one against.")

    returns = [summary.true_return for summary in summaries]
    fresh = mean_interval(returns)
    scores = f"{number_text(fresh.value)} here, {number_text(logged.value)} in {log.source} ({_origin(log)})."
    if log.means:
        verdict = judge_against_mean(returns, logged.value, possible)
    else:
        verdict = judge_agreement(returns, log.returns, possible)
    limit = _other_time_limit(record, summaries)
    # What a cap or a time limit cuts off is no sampling error, so chance cannot excuse it.
    is_cut = limit is not None or any(summary.capped for summary in summaries)
    if is_cut and abs(fresh.value - logged.value) > TOLERANCE * abs(logged.value):
        verdict = "differs"
    if verdict == "matches":
        return Proof(verdict=verdict, evidence=scores, logged=logged)
    if verdict != "differs":
        advice = "Run more episodes." if fresh.n <= logged.n else "The log's episodes are the fewer."
        if log.means:
            advice = "The log holds means and no episodes, so only a wide gap can be told from chance."
        return Proof(verdict=verdict, evidence=f"{scores} {advice}", logged=logged)
    if limit is None:
        causes = tuple(_causes(record, summaries)) or (_remaining_cause(record),)
    else:
        causes = tuple(_time_limit_causes(record, summaries, limit))
    return Proof(
        verdict=verdict, evidence=scores, logged=logged, causes=causes, retries=tuple(_retries(record, limit))
    )


def _origin(log: LoggedEpisodes) -> str:
    if log.means is None:
        return counted(len(log.returns), f"{log.kind} episode") + _when(log, log.step)
    which = "a" if log.means.chosen == "nearest" else f"the {log.means.chosen}"
    return f"{which} mean of {log.kind} episodes{_when(log, log.step)}"


def _when(log: LoggedEpisodes, step: float | None) -> str:
    unit = "steps" if log.means is None else log.means.unit
    if step is None or not unit:
        return ""
    return f" at step {step_name(int(step))}" if unit.endswith("steps") else f" after {step:,.0f} {unit}"


def _other_moment(log: LoggedEpisodes, curve: Sequence[Sequence[float]], returns: Sequence[float]) -> str:
    """Where nothing says when the checkpoint was saved, its score may be that of another part of the log."""
    fresh = sum(returns) / len(returns)
    step, mean = nearest = min(curve, key=lambda point: abs(point[1] - fresh))
    cause = "Nothing says when in training it was saved."
    if judge_against_mean(returns, mean) == "differs":
        return cause
    ending = ", its start: it was saved untrained, or is run wrongly." if nearest == curve[0] else "."
    return f"{cause} The log has {number_text(mean)}{_when(log, step)}{ending}"


def _parts(record: RolloutRecord) -> tuple[RolloutSpec, ProofInputs, LoggedEpisodes]:
    """Of a checkpoint that ran and has a logged score."""
    assert record.spec and record.proof and record.proof.logged
    return record.spec, record.proof, record.proof.logged


def _other_time_limit(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> int | None:
    """The step at which the logged episodes were cut off, if that is plainly not where these were."""
    spec, _, log = _parts(record)
    lengths = log.lengths
    # A monitor beneath a wrapper that repeats actions counts other steps than we do.
    if not lengths or any(_REPEATS_ACTIONS.search(wrapper.name) for wrapper in spec.env.wrappers):
        return None
    limit, longest = int(max(lengths)), max(summary.length for summary in summaries)
    if limit < _SHORTEST_TIME_LIMIT or lengths.count(limit) < max(3, len(lengths) // 2):
        return None
    timed_out = longest == spec.max_steps and not any(summary.capped for summary in summaries)
    return limit if longest > limit or (timed_out and longest < limit) else None


def _time_limit_causes(
    record: RolloutRecord, summaries: Sequence[EpisodeSummary], limit: int
) -> Iterator[str]:
    """The other causes are named only if the gap outlasts cutting these episodes to the log's length."""
    longest = max(summary.length for summary in summaries)
    cause = (
        f"The logged episodes stop at {limit:,} steps and these run to {longest:,}, "
        "as under another time limit."
    )
    episodes = [] if longest < limit else open_workspace().episodes.episodes(record.key, record.seeds)
    if not (cut := [float(one.rewards[:limit].sum()) for one in episodes if one.rewards is not None]):
        yield cause
        return
    yield f"{cause} Their first {limit:,} steps score {number_text(mean_interval(cut).value)}."
    _, _, log = _parts(record)
    if judge_agreement(cut, log.returns) == "differs":
        yield from _causes(record, summaries)


def _causes(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> Iterator[str]:
    spec, inputs, log = _parts(record)
    if spec.epsilon:
        yield f"Here {spec.epsilon:.0%} of the actions were random."
    if any(summary.capped for summary in summaries):
        yield f"Episodes were capped at {spec.max_steps:,} steps here."
    if cause := _STATISTICS_CAUSES.get(inputs.statistics):
        yield cause
    if inputs.trained_on and inputs.trained_on != spec.env.id:
        yield f"It was trained on {inputs.trained_on} and ran on {spec.env.id}."
    if inputs.overrides.env_kwargs:
        yield "The env was given other arguments than in training."
    if log.kind == "training" and spec.mode == "greedy":
        yield "The log holds training episodes, whose actions were exploratory; these were greedy."
    elif log.kind == "evaluation" and spec.mode == "sample" and not _EVALUATED_BY_SAMPLING.match(spec.env.id):
        yield "Evaluations are usually logged with greedy actions; these were sampled."
    if log.means and log.kind == "training":
        yield "A mean of training episodes lags behind the policy, and may be of scaled or clipped rewards."
    if log.means and log.means.curve:
        yield _other_moment(log, log.means.curve, [summary.true_return for summary in summaries])
    elif None not in (log.step, record.step) and log.step != record.step:
        yield f"The score was logged at step {log.step:,}; this checkpoint is from step {record.step:,}."


def _remaining_cause(record: RolloutRecord) -> str:
    if record.proof and record.proof.saved_after_training:
        return (
            "It was saved when training ended, after a last update that the logged score did not see. "
            "If earlier checkpoints differ too, check the env's arguments and wrappers in the Library."
        )
    return "None of the usual causes applies. Check the env's arguments and wrappers in the Library."


def _retries(record: RolloutRecord, time_limit: int | None) -> Iterator[Retry]:
    spec, inputs, _ = _parts(record)
    same = {**asdict(inputs.overrides), "episodes": record.episodes, "seed": record.first_seed}
    same["mode"] = spec.mode
    if time_limit is not None:
        arguments = {**inputs.overrides.env_kwargs, "max_episode_steps": time_limit}
        yield Retry(label=f"A limit of {time_limit:,} steps", arguments=same | {"env_kwargs": arguments})
    other, label = ("sample", "Sampled") if spec.mode == "greedy" else ("greedy", "Greedy")
    yield Retry(label=f"{label} actions", arguments=same | {"mode": other})
    for alternative in inputs.alternatives:
        yield Retry(label=alternative.label, arguments=same | asdict(alternative.overrides))


def rollout_notes(record: RolloutRecord, summaries: Sequence[EpisodeSummary]) -> list[str]:
    notes, count, spec = list(record.notes), len(summaries), record.spec
    if spec is None:
        return notes
    if spec.is_outdated:
        notes.insert(0, OUTDATED)
    if count < record.episodes and not record.error:
        notes.append(f"Only {count} of {record.episodes} episodes have finished.")
    if (stopping := record.stopping) and not (stopping.in_race or record.error):
        end = (
            "until they settled"
            if stopping.settled
            else f"for {count:,} of at most {stopping.cap:,}, unsettled"
        )
        notes.append(
            f"Episodes ran {end}. The intervals are widened for stopping early and for rare failures."
        )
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
