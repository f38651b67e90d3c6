"""Finding how a policy fails, and branching its episodes."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from rollscope.errors import UsageError
from rollscope.failures.branching import Source, only_record, plan_branches, usual_steps
from rollscope.failures.options import BranchOptions, FailureOptions
from rollscope.failures.results import Branches, Failures
from rollscope.options import with_options
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.api import ROLLOUT_JOB, RolloutKind, find_rollout, is_rollout_id
from rollscope.rollouts.results import Rollout
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.user_code import import_modules
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext

_FEWEST_FRESH, _MOST_FRESH = 50, 1000


def _read_failures(job: JobRecord) -> Failures:
    rollout, fresh = map(find_rollout, job.request["rollouts"])
    return Failures(rollout, from_json(FailureOptions, job.request["failure"]), fresh)


def _read_branches(job: JobRecord, failures: Failures | None = None) -> Branches:
    request = job.request
    if failures is None:
        failures = Failures(find_rollout(request["origin"]), from_json(FailureOptions, request["failure"]))
    return Branches(failures, request["seed"], tuple(map(find_rollout, request["rollouts"])))


FAILURES_JOB = JobKind("failures", _read_failures)
BRANCH_JOB = RolloutKind("branch", _read_branches)


@with_options
def find_failures(
    policy: Source,
    *,
    failure: FailureOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Failures:
    """Group one policy's episodes by how they go and end, and find the starts that predict each failure.

    If a rule seems to fit, as many episodes again (50 to 1,000) are run on fresh seeds to check it.

    Args:
        policy: as for `roll_out`, but only one; or a rollout or its id, which `episodes` can extend.
    """
    import_modules(compute.imports)
    python = None
    if stored := _stored(policy, {**options.changed(), **overrides.changed(), "episodes": None}):
        more: int = options.changed().get("episodes", 0)
        record = replace(stored.record, episodes=max(stored.record.episodes, more))
    else:
        rollout, python = _rolled_out(policy, options, overrides, compute, progress)
        record = rollout.record
    return start_failures(record, failure, compute, python).wait(progress)


def start_failures(
    record: RolloutRecord, failure: FailureOptions, compute: ComputeOptions, python: Policy | None = None
) -> Job[Failures]:
    """Run the record's missing episodes, and then fresh ones if there is a rule to check."""
    require_writable("launch a job")
    workspace, count = open_workspace(), min(max(record.episodes, _FEWEST_FRESH), _MOST_FRESH)
    fresh = replace(record, first_seed=record.seeds.stop, episodes=count, error=None)
    workspace.rollouts.save([fresh, record])
    objects = {one.key: python for one in (record, fresh) if python is not None}

    def body(job: JobContext) -> None:
        if python is not None or can_run_again(record):
            if not record.error:
                run_rollouts(workspace, job, [record], workers=compute.workers, objects=objects)
            if Failures(find_rollout(record.id), failure).analysis.needs_fresh_seeds:
                run_rollouts(workspace, job, [fresh], workers=compute.workers, objects=objects)

    which = {"key": record.key, "first_seed": record.first_seed}
    request = {"rollouts": [record.id, fresh.id], "failure": asdict(failure), **which}
    return FAILURES_JOB.start(f"How {record.name} fails", request, body, cluster=compute.cluster)


def can_run_again(record: RolloutRecord) -> bool:
    return record.spec is not None and record.spec.policy.kind != "python" and not record.spec.is_outdated


def stored_failures(rollout: Rollout) -> Failures | None:
    """The latest finished look at these episodes, or at more of the same."""
    wanted = (rollout.record.key, rollout.record.first_seed)
    for job in FAILURES_JOB.recent():
        if job.state == "done" and (job.request["key"], job.request["first_seed"]) == wanted:
            found = FAILURES_JOB.read(job)
            if len(found.rollout.seeds) >= len(rollout.seeds):
                return found
    return None


@with_options
def branch(
    source: Source | Failures,
    to: Source | None = None,
    *,
    options: BranchOptions,
    failure: FailureOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Branches:
    """Play an episode again up to a step, hand it over, and count the tries that do not fail.

    The policy that takes over has seen all the earlier steps, through its own wrappers and statistics.

    Args:
        source: a rollout, its id, what `find_failures` gave, or a policy, of which 20 episodes are run.
        to: one checkpoint, `noop`, `random`, a function, or a rollout's policy. By default, the episode's
            own. Overrides other than the env are for this one.
    """
    import_modules(compute.imports)
    where = {"env": overrides.env, "env_kwargs": overrides.env_kwargs}
    given = source.rollout if isinstance(source, Failures) else source
    if not (origin := _stored(given, overrides.changed() if to is None else where)):
        block = RolloutOptions().episodes
        around = RolloutOptions(seed=(options.episode or 0) // block * block)
        own = overrides if to is None else Overrides(env=overrides.env, env_kwargs=overrides.env_kwargs)
        origin, _ = _rolled_out(given, around, own, compute, progress)
    failures = source if isinstance(source, Failures) and not failure.changed() else Failures(origin, failure)
    heir = None if to is None else _stored(to, overrides.changed() | dict.fromkeys(where)) or to
    job = start_branch(failures, heir, options, overrides, compute)
    BRANCH_JOB.check_ending(ended := job.ended(progress))
    return _read_branches(ended, failures)


def start_branch(
    failures: Failures,
    to: Source | None,
    options: BranchOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Job[Branches]:
    origin, seed = failures.rollout, failures.typical if options.episode is None else options.episode
    episode = failures.analysis.episodes[failures.analysis.place_of(seed)]
    steps = sorted(set(options.steps)) or usual_steps(episode.length, failures.parting(seed))
    records, objects = plan_branches(origin, episode, steps, to, options, overrides)
    request = {
        "origin": origin.id,
        "key": origin.record.key,
        "seed": seed,
        "failure": asdict(failures.options),
    }
    title = f"Branches of {origin.name}, seed {seed}"
    return BRANCH_JOB.launch(records, compute, title=title, request=request, objects=objects)


def branches_of(failures: Failures, seed: int) -> Branches | None:
    """Every step at which this episode has been handed to the policy that it was handed to last."""
    wanted = (failures.rollout.record.key, seed)
    jobs = [job for job in BRANCH_JOB.recent() if (job.request["key"], job.request["seed"]) == wanted]
    rollouts = [one for job in jobs for one in _read_branches(job, failures).rollouts]
    by_step: dict[int, Rollout] = {}
    for one in rollouts:
        spec, latest = one.record.spec, rollouts[0].record.spec
        if spec and spec.branch and latest and replace(spec, branch=latest.branch) == latest:
            by_step.setdefault(spec.branch.step, one)
    return Branches(failures, seed, tuple(by_step[step] for step in sorted(by_step))) if by_step else None


def _stored(source: Source, settings: Mapping[str, object]) -> Rollout | None:
    """The rollout that it names, if it names one. Those of `settings` that are given would change it."""
    if not (isinstance(source, Rollout) or (isinstance(source, str) and is_rollout_id(source))):
        return None
    found = find_rollout(source if isinstance(source, str) else source.id)
    if given := [name for name, value in settings.items() if value not in (None, {})]:
        raise UsageError(
            f"{found.id} has already run, so its {given[0]} cannot change. Give its policy instead."
        )
    return found


def _rolled_out(
    policy: Source,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None,
) -> tuple[Rollout, Policy | None]:
    """In a job of its own, so that the Rollouts page lists it. With the policy, if that is a Python one."""
    assert not isinstance(policy, Rollout)
    record = only_record(planner := RolloutPlanner(overrides, options), policy)
    if record.spec is None:
        raise UsageError(str(record.error))
    job = ROLLOUT_JOB.launch([record], compute, objects=planner.objects)
    return job.wait(progress)[0], planner.objects.get(record.key)
