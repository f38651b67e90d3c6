"""Comparing two policies or a run's checkpoints, running until settled, and finding the best of many."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from rollscope.comparisons.options import (
    SETTLING_CAP,
    CheckOptions,
    PartingOptions,
    PrecisionOptions,
    RaceOptions,
    SettleOptions,
)
from rollscope.comparisons.parting_job import PARTING_JOB as PARTING_JOB
from rollscope.comparisons.parting_job import start_partings as start_partings
from rollscope.comparisons.parting_job import stored_partings as stored_partings
from rollscope.comparisons.race import RaceJob
from rollscope.comparisons.results import Candidate, Check, Diff, Race, Skills
from rollscope.comparisons.skills import runs_in as runs_in
from rollscope.comparisons.stopping import Looks, unsettled_scores
from rollscope.errors import UsageError
from rollscope.files import short_path
from rollscope.formats.items import Item
from rollscope.options import with_options
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.api import ROLLOUT_JOB, check_metric, plan_rollouts, roll_out, start_rollout, title_of
from rollscope.rollouts.conditions import Conditions
from rollscope.rollouts.metrics import RETURN
from rollscope.rollouts.options import BASELINES, MetricOptions
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.sources import PolicySource, checkpoints_of
from rollscope.stats.sequential import is_decided, is_within
from rollscope.wording import counted, listed
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.rollout_records import RolloutRecord

RACE_JOB = JobKind("race", lambda job: from_json(Race, job.request["race"]))


@with_options
def diff(
    a: PolicySource | Rollout,
    b: PolicySource | Rollout,
    *,
    episodes: int | None = None,
    settle: SettleOptions,
    test: CheckOptions,
    parting: PartingOptions,
    scoring: MetricOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Diff:
    """What changed from A to B: the score on shared seeds, the starts, and the states where they act apart.

    Args:
        a: one checkpoint, `noop`, `random` or a function, like `b`. Or both are rollouts, taken as they are.
        episodes: for each policy, by default 20. Until settled, it is the cap.

    Raises:
        UsageError: if either cannot be scored, or they play different envs.
    """
    check_metric(scoring, compute)
    objects: dict[str, Policy] = {}
    if isinstance(a, Rollout) or isinstance(b, Rollout):
        if (
            not (isinstance(a, Rollout) and isinstance(b, Rollout))
            or episodes
            or settle.is_on
            or options.changed()
            or overrides.changed()
        ):
            raise UsageError(
                "A rollout has already run. Give two of them and nothing on how to run, or two policies."
            )
        both = a + b
    else:
        options = replace(
            options,
            episodes=(SETTLING_CAP if settle.is_on else RolloutOptions().episodes)
            if episodes is None
            else episodes,
        )
        for source in (a, b):
            _require_one(source, "The policy")
        records, objects = plan_rollouts([a, b], options, overrides, compute)
        _require_comparable(records[0], records[-1])
        if settle.is_on:
            job = start_settling_pair(records, options.episodes, settle, test, scoring, compute, objects)
        else:
            job = ROLLOUT_JOB.launch(records, compute, objects=objects)
        both = job.wait(progress)
    if scoring.changed():
        both = both.scored_by(scoring.metric, scoring.lower_is_better)
    found = _diff_of(both[0], both[-1], test)
    _ = found.difference  # Refuses now if no seed has both scores.
    if not parting.states or found.is_one_policy:
        return found
    # What stood in the way last time may be gone.
    if (known := stored_partings(found, parting.states)) is None or known.problem:
        known = start_partings(found, parting.states, compute, objects).wait(progress)
    return replace(found, partings=known)


def start_settling_pair(
    records: Sequence[RolloutRecord],
    cap: int,
    settle: PrecisionOptions,
    test: CheckOptions,
    scoring: MetricOptions,
    compute: ComputeOptions,
    objects: Mapping[str, Policy],
) -> Job[Rollouts]:
    looks = Looks.begin(records, cap, scoring, ["pair", settle.precision, asdict(test)])

    def rule(_look: int, both: Rollouts) -> Collection[str]:
        pair = _diff_of(both[0], both[-1], test)
        if not pair.pairs:
            return looks.ids
        is_clear = is_decided(pair.difference.signed(both.metric.sign), test.tolerance)
        return () if is_clear or is_within(pair.difference, settle.precision or 0) else looks.ids

    title = f"{records[-1].name} against {records[0].name}, until settled"
    body = partial(looks.run, rule=rule, compute=compute, objects=objects)
    return ROLLOUT_JOB.start(title, {"rollouts": looks.ids}, body, cluster=compute.cluster)


@with_options
def start_until_settled(
    *policies: PolicySource,
    episodes: int = SETTLING_CAP,
    wanted: PrecisionOptions,
    scoring: MetricOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Job[Rollouts]:
    """As `start_rollout`, but adds episodes until one policy is ahead, or each is precise enough.

    The rollouts' intervals hold wherever they stopped.

    Args:
        episodes: the most for each policy.
    """
    check_metric(scoring, compute)
    options = replace(options, episodes=episodes)
    records, objects = plan_rollouts(policies, options, overrides, compute)
    looks = Looks.begin(records, options.episodes, scoring, ["scores", wanted.precision])

    def rule(_look: int, rollouts: Rollouts) -> Collection[str]:
        return unsettled_scores(rollouts, wanted.precision)

    body = partial(looks.run, rule=rule, compute=compute, objects=objects)
    title = f"{title_of(records)}, until settled"
    return ROLLOUT_JOB.start(title, {"rollouts": looks.ids}, body, cluster=compute.cluster)


@with_options
def roll_out_until_settled(
    *policies: PolicySource,
    episodes: int = SETTLING_CAP,
    wanted: PrecisionOptions,
    scoring: MetricOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Rollouts:
    """As `start_until_settled`, and wait for the results."""
    job = start_until_settled(
        *policies,
        episodes=episodes,
        wanted=wanted,
        scoring=scoring,
        options=options,
        overrides=overrides,
        compute=compute,
    )
    return job.wait(progress).scored_by(scoring.metric, scoring.lower_is_better)


@with_options
def check(
    *policies: PolicySource,
    reference: PolicySource,
    test: CheckOptions,
    progress: Progress | None = None,
    scoring: MetricOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Check:
    """Is any of these policies worse than the reference beyond noise? All play the same seeds.

    Args:
        reference: one checkpoint, `noop` or `random`.
    """
    if options.episodes < 2:
        raise UsageError(f"episodes is {options.episodes}. Give 2 or more: one has no interval.")
    check_metric(scoring, compute)
    _require_one(reference, "The reference")
    start = partial(start_rollout, options=options, overrides=overrides, compute=compute)

    if reference in BASELINES:
        # In one request with the checkpoints, a baseline plays in the very env that they do.
        together = start(*policies, reference).wait(progress)
        baseline = next(each for each in together if each.policy == reference)
        rollouts = [each for each in together if each.policy != reference] or [baseline]
    else:
        baseline = start(reference).wait(progress)[0]
        rollouts = [] if baseline.error else list(start(*policies).wait(progress))
    if baseline.error:
        raise UsageError(f"The reference {baseline.name} cannot be scored. {baseline.error}")
    baseline, *rollouts = Rollouts((baseline, *rollouts)).scored_by(scoring.metric, scoring.lower_is_better)
    candidates = tuple(_judge(each, baseline, test, len(rollouts)) for each in rollouts)
    return Check(
        reference=baseline, candidates=candidates, confidence=test.confidence, tolerance=test.tolerance
    )


def _judge(new: Rollout, reference: Rollout, test: CheckOptions, count: int) -> Candidate:
    if error := new.error or _mismatch(new.record, reference.record):
        return Candidate(rollout=new, verdict="failed", error=error)
    pair = Diff(reference, new, test.confidence, test.tolerance, count)
    try:
        return Candidate(rollout=new, verdict=pair.verdict, difference=pair.difference)
    except UsageError as failure:
        return Candidate(rollout=new, verdict="failed", error=str(failure))


@with_options
def find_skills(
    run: PolicySource | Rollouts,
    *,
    scoring: MetricOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Skills:
    """Between which checkpoints of a run a skill appeared or was lost, beyond noise.

    Args:
        run: its folder, or rollouts of its checkpoints.
    """
    if isinstance(run, Rollouts):
        played = run.scored_by(scoring.metric, scoring.lower_is_better) if scoring.changed() else run
    else:
        if (
            len(names := sorted({item.run or "" for item in checkpoints_of(run) if item.step is not None}))
            > 1
        ):
            raise UsageError(f"{run} holds {len(names)} runs. Name one, such as {names[-1]}.")
        how = {"options": options, "overrides": overrides, "compute": compute, "progress": progress}
        played = roll_out(run, scoring=scoring, **how)
    if len(runs := runs_in(played)) != 1:
        why = next((f" {one.name}: {one.error}" for one in played if one.error), "")
        raise UsageError(
            f"Here, {counted(len(runs), 'run has', 'runs have')} scores at two steps or more. "
            f"Give one run's folder, or two policies to compare.{why}"
        )
    [own] = runs.values()
    left_out = tuple(one for one in played if one.id not in {kept.id for kept in own})
    return Skills(own.comparable("Following a run"), left_out)


@with_options
def start_race(
    *policies: PolicySource,
    scoring: MetricOptions,
    options: RaceOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Job[Race]:
    """Race checkpoints on shared seeds in the background, and score the winner on fresh ones.

    Clear losers stop early, and so do most of many that tie. Episodes that are stored are not run again.

    Args:
        policies: as for `roll_out`. Of a folder with several envs, `env` picks the checkpoints trained on it.

    Raises:
        UsageError: unless all play one env, with the same arguments and step cap.
    """
    check_metric(scoring, compute)
    entered = [one for source in policies for one in _trained_on(source, overrides.env)]
    records, objects = plan_rollouts(entered, options, overrides, compute)
    return race_records(records, options.episodes, scoring, compute, objects)


def race_records(
    records: Sequence[RolloutRecord],
    cap: int,
    scoring: MetricOptions,
    compute: ComputeOptions,
    objects: Mapping[str, Policy],
) -> Job[Race]:
    fields = list(dict.fromkeys(Conditions.of(one.spec) for one in records if one.spec))
    if not fields:
        raise UsageError("\n".join(dict.fromkeys(str(one.error) for one in records)))
    if len(fields) > 1:
        names = listed((one.name_among(fields) for one in fields), most=6)
        raise UsageError(
            f"A race needs one env, and these play {names}. Choose one (--env), or fewer checkpoints."
        )
    looks = Looks.begin(records, cap, scoring, "race", race=True)
    job = RaceJob(
        Race(env=fields[0].env, metric=RETURN, cap=cap, entered=tuple(looks.ids)), looks, compute, objects
    )
    title = f"The best of {len(looks.ids)} on {fields[0].env}"
    return RACE_JOB.start(title, job.request(), job.run, cluster=compute.cluster)


@with_options
def find_best(
    *policies: PolicySource,
    scoring: MetricOptions,
    options: RaceOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Race:
    """As `start_race`, and wait for the result."""
    job = start_race(*policies, scoring=scoring, options=options, overrides=overrides, compute=compute)
    return job.wait(progress)


def can_run_more(rollout: Rollout) -> bool:
    spec = rollout.record.spec
    return spec is not None and spec.policy.kind != "python" and not (spec.is_outdated or rollout.error)


def _trained_on(source: PolicySource, env: str | None) -> Sequence[PolicySource]:
    """Where a folder's checkpoints are of several envs and this is one of them, just those."""
    items: list[Item] = checkpoints_of(source) if env else []
    envs = {item.env for item in items} - {None}
    return [item for item in items if item.env in (env, None)] if env in envs and len(envs) > 1 else [source]


def _diff_of(a: Rollout, b: Rollout, test: CheckOptions) -> Diff:
    _require_comparable(a.record, b.record)
    return Diff(a, b, test.confidence, test.tolerance)


def _require_one(source: PolicySource, role: str) -> None:
    if len(found := checkpoints_of(source)) > 1:
        raise UsageError(
            f"{role} {source} holds {len(found)} checkpoints. Name one, such as {short_path(found[-1].path)}."
        )


def _require_comparable(a: RolloutRecord, b: RolloutRecord) -> None:
    for record in (a, b):
        if record.error:
            raise UsageError(f"{record.name} cannot be scored. {record.error}")
    if mismatch := _mismatch(b, a):
        raise UsageError(f"{b.name} cannot be compared with {a.name}. {mismatch}")


def _mismatch(new: RolloutRecord, reference: RolloutRecord) -> str | None:
    if new.spec is None or reference.spec is None:
        return None
    return Conditions.of(new.spec).mismatch(Conditions.of(reference.spec))
