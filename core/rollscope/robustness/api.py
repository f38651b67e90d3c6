"""Launching stress tests, and finding those that have run."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache

import numpy as np

from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.files import short_path
from rollscope.formats.items import Item
from rollscope.options import with_options
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress, no_progress
from rollscope.records import from_json
from rollscope.robustness.options import Asked, BreakOptions, StressOptions, Vary, read_vary, vary_text
from rollscope.robustness.request import EnvPlan, PlannedCell, PolicyPlan, Setting, StressRequest
from rollscope.robustness.results import SIDE_JOB, Stress
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.api import ROLLOUT_JOB, NothingToRunError, RolloutKind, check_metric, find_rollout
from rollscope.rollouts.options import BASELINES, MetricOptions
from rollscope.rollouts.protocols import is_unchanged, requests_for
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.sources import PolicySource, RolloutPlanner
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, digest
from rollscope.user_code import import_modules
from rollscope.wording import counted, listed
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord


def _read(job: JobRecord) -> Stress:
    rollouts = {one: find_rollout(one) for one in job.request["rollouts"]}
    # The demo brings these in place of most episodes' steps.
    for one, summaries in (job.result or {}).get("summaries", {}).items():
        if len(rollouts[one].summaries) < len(summaries):
            rollouts[one] = Rollout(rollouts[one].record, tuple(EpisodeSummary(**row) for row in summaries))
    return Stress(id=job.id, request=from_json(StressRequest, job.request), rollouts=rollouts)


STRESS_JOB = RolloutKind("stress", _read)


@with_options
def start_stress(
    *policies: PolicySource,
    vary: Vary = None,
    sweep: StressOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Job[Stress]:
    """Roll policies out under noise, delay, faulty sensors, pushes or other physics, in the background.

    Args:
        policies: as for `roll_out`.
        vary: the values to try, as in `{"length": [0.25, 1, 2]}` or `["action_delay=0:8:5"]`. Two names are
            tried in every combination, and more one at a time. By default, those that suit the env.

    Raises:
        UsageError: for a name that the env lacks or that changes nothing, or if no policy can be run.
    """
    require_writable("launch a job")
    import_modules(compute.imports)
    asked, planner = read_vary(vary), RolloutPlanner(overrides, options)
    plain = planner.plan(policies)
    if all(record.spec is None for record in plain):
        raise NothingToRunError(Rollouts(tuple(Rollout(record, ()) for record in plain)))
    launch = _Launch(asked, sweep, compute, planner.objects)
    plans = launch.plan(plain)
    if not any(plan.axes for plan in plans):
        raise UsageError("\n".join(dict.fromkeys(str(plan.error) for plan in plans if plan.error)))
    request = StressRequest(asked=asked, options=sweep, plans=tuple(plans))
    who = plain[0].name if len(plain) == 1 else f"{len(plain)} policies"
    title = f"{who} under {listed(asked) or counted(max(len(plan.axes) for plan in plans), 'variation')}"
    return STRESS_JOB.launch(
        launch.needed(plans), compute, title=title, request=asdict(request), objects=launch.objects
    )


@with_options
def stress(
    *policies: PolicySource,
    vary: Vary = None,
    sweep: StressOptions,
    scoring: MetricOptions,
    breaking: BreakOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Stress:
    """What breaks these policies? As `start_stress`, and wait for each one's breaking points."""
    check_metric(scoring, compute)
    job = start_stress(
        *policies, vary=vary, sweep=sweep, options=options, overrides=overrides, compute=compute
    )
    result = job.wait(progress)
    # The dashboard reaches a stress test from its policies' rollouts, and these have run already.
    if finished := [one.nominal.record for one in result.sweeps if not one.nominal.error]:
        ROLLOUT_JOB.launch(finished, compute).wait(no_progress)
    judged: Stress = result.judged(scoring=scoring, breaking=breaking)
    return judged


@with_options
def find_stress(stress_id: str, *, scoring: MetricOptions, breaking: BreakOptions) -> Stress:
    """A stored stress test, by its `id`."""
    if (job := STRESS_JOB.record(stress_id)).kind != STRESS_JOB.name:
        raise UsageError(f"'{stress_id}' is not a stress test. Use an id that `rollscope stress` printed.")
    judged: Stress = _read(job).judged(scoring=scoring, breaking=breaking)
    return judged


def stress_jobs(rollouts: Rollouts) -> list[JobRecord]:
    """Those that tested any of these policies, run in the same way in the same env. Newest first."""
    wanted, find = {_identity(one.record) for one in rollouts} - {None}, cache(open_workspace().rollouts.get)
    return [
        job
        for job in STRESS_JOB.recent()
        if any(_identity(find(plan["nominal"])) in wanted for plan in job.request["plans"] if plan["axes"])
    ]


def stress_tests_of(items: Sequence[Item]) -> list[Stress]:
    """For each env, the newest map and curves that show only these checkpoints, as they are now."""
    paths, found = {short_path(item.path) for item in items}, dict[tuple[str, bool], Stress]()
    for job in (job for job in STRESS_JOB.recent() if job.state == "done"):
        for env, group in _read(job).by_env().items():
            own = [sweep.nominal for sweep in group.sweeps if sweep.nominal.policy not in BASELINES]
            if own and all(one.policy in paths and is_unchanged(one) for one in own):
                found.setdefault((env, bool(group[0].grid)), group)
    return list(found.values())


def _identity(record: RolloutRecord) -> str | None:
    """By content, since a file may be saved over, and whatever the simulator's version."""
    return replace(record.spec, code={}).key if record.spec else None


def stress_again(rollouts: Rollouts, vary: Vary, sweep: StressOptions, episodes: int) -> Job[Stress]:
    """A stress test of these stored rollouts' policies, run as they were."""
    first, *others = requests_for(rollouts, as_they_are=False)
    if first.options is None:
        raise UsageError(
            f"{rollouts[0].name} is a Python object, or its files have changed. Roll it out again, or call "
            "rollscope.stress."
        )
    if others:
        raise UsageError("These policies were not rolled out in the same way. Test them one by one.")
    # The names of modules come from the command line alone.
    arguments = {name: value for name, value in first.options.items() if name != "imports"}
    job: Job[Stress] = start_stress(
        *first.sources, vary=vary, sweep=sweep, **arguments | {"episodes": episodes}
    )
    return job


def what_can_vary(rollout: Rollout) -> dict[str, str]:
    """Each name that its env has, with what that means."""
    assert rollout.record.spec is not None
    return open_workspace().runner.quick.submit(_describe, rollout.record.spec.env).result()


class _Launch:
    """The records of every policy's cells."""

    def __init__(
        self, asked: Asked, options: StressOptions, compute: ComputeOptions, objects: dict[str, Policy]
    ) -> None:
        self.objects = objects
        self._asked, self._options, self._compute = asked, options, compute
        self._records: dict[str, RolloutRecord] = {}

    def plan(self, plain: Sequence[RolloutRecord]) -> list[PolicyPlan]:
        self._records = {record.id: record for record in plain}
        by_env: dict[str, list[RolloutRecord]] = {}
        for record in (record for record in plain if record.spec):
            by_env.setdefault(digest(asdict(_spec(record).env)), []).append(record)
        plans = {record.id: PolicyPlan(nominal=record.id) for record in plain}
        for records in by_env.values():
            try:
                plans |= {plan.nominal: plan for plan in self._in_one_env(records)}
            except CancelledError:
                raise
            except RollscopeError as error:
                plans |= {one.id: PolicyPlan(nominal=one.id, error=str(error)) for one in records}
        return list(plans.values())

    def needed(self, plans: Sequence[PolicyPlan]) -> list[RolloutRecord]:
        ids = [one for plan in plans for one in (plan.nominal, plan.random) if one]
        ids += [cell.rollout for plan in plans for cell in (*plan.alone, *plan.grid)]
        return [self._records[one] for one in dict.fromkeys(ids)]

    def _in_one_env(self, records: Sequence[RolloutRecord]) -> list[PolicyPlan]:
        arguments = (_spec(records[0]).env, self._asked, self._options)
        # An env that was registered in this process, for a Python policy, is unknown to the workers.
        found = (
            _plan(*arguments)
            if self.objects
            else open_workspace().runner.quick.submit(_plan, *arguments).result()
        )
        plans = [
            PolicyPlan(
                nominal=record.id,
                random=self._random(record),
                axes=found.axes,
                alone=tuple(self._cell(record, setting) for setting in found.alone),
                grid=tuple(self._cell(record, setting) for setting in found.grid),
                notes=found.notes,
            )
            for record in records
        ]
        for name in found.unproven:
            if not any(self._changes_episodes(plan, name) for plan in plans):
                raise UsageError(
                    f"{name} changes nothing in {arguments[0].id} at these values: not in a few episodes of "
                    "random actions, nor in the policy's own. Try a wider range, turn on what it depends on "
                    f"(--env-kwargs), or choose from: {', '.join(one for one in found.names if one != name)}."
                )
        return plans

    def _cell(self, plain: RolloutRecord, setting: Setting) -> PlannedCell:
        record, spec = plain, _spec(plain)
        if own := {one.name: one.value for one in setting.env.variations if not one.derived}:
            # An env's traits carry over: episodes that run side by side are checked again as they run.
            code = {
                name: mark
                for name, mark in spec.code.items()
                if name != "simulator" or mark == setting.simulator
            }
            # With no run and no log, so that nothing takes it for the checkpoint's own score.
            record = RolloutRecord(
                name=f"{plain.name} with {vary_text(own)}",
                policy=plain.policy,
                spec=replace(spec, env=setting.env, code=code),
                first_seed=plain.first_seed,
                episodes=plain.episodes,
                notes=(f"This is from a stress test, with {vary_text(own)}.", *plain.notes),
                critic=plain.critic,
            )
            if plain.key in self.objects:
                self.objects[record.key] = self.objects[plain.key]
        return PlannedCell(vary=setting.vary, rollout=self._records.setdefault(record.id, record).id)

    def _random(self, plain: RolloutRecord) -> str:
        spec, is_here = _spec(plain), plain.key in self.objects
        policy = (
            PolicySpec(kind="python", options={"call": uuid.uuid4().hex})
            if is_here
            else PolicySpec(kind="random")
        )
        code = {name: mark for name, mark in spec.code.items() if name not in ("network", "device")}
        record = RolloutRecord(
            name="random",
            policy="random",
            spec=RolloutSpec(policy=policy, env=spec.env, max_steps=spec.max_steps, code=code),
            first_seed=plain.first_seed,
            episodes=plain.episodes,
        )
        if is_here:
            self.objects[record.key] = _random_policy(spec.env)
        return self._records.setdefault(record.id, record).id

    def _changes_episodes(self, plan: PolicyPlan, name: str) -> bool:
        """Runs the outermost cells now. The job needs them too, so nothing is run twice."""
        rows = {"alone": [plan.nominal, *(cell.rollout for cell in plan.alone if name in cell.vary)]}
        # It may matter only beside the other name, as wind_power does beside enable_wind.
        for cell in plan.grid:
            rows.setdefault(repr({**cell.vary, name: None}), []).append(cell.rollout)
        for row in (list(dict.fromkeys(row)) for row in rows.values()):
            records = [self._records[one] for one in dict.fromkeys([*row[:2], row[-1]])]
            first, *others = SIDE_JOB.launch(records, self._compute, objects=self.objects).wait()
            if any(one.error or not _are_alike(one, first) for one in others):
                return True
        return False


def _are_alike(first: Rollout, second: Rollout) -> bool:
    """A fast simulator gives Gymnasium's rewards only to rounding."""
    return first.lengths == second.lengths and all(
        np.array_equal(one.actions, other.actions)
        and np.array_equal(np.asarray(one.observations), np.asarray(other.observations))
        and np.allclose(np.asarray(one.rewards), np.asarray(other.rewards), rtol=1e-6, atol=1e-9)
        for one, other in zip(first.episodes(), second.episodes(), strict=True)
    )


def _spec(record: RolloutRecord) -> RolloutSpec:
    assert record.spec is not None
    return record.spec


def _plan(env: EnvSpec, asked: Asked, options: StressOptions) -> EnvPlan:
    from rollscope.robustness.planning import plan_env

    return plan_env(env, asked, options)


def _describe(env: EnvSpec) -> dict[str, str]:
    from rollscope.robustness.planning import env_knobs

    return {name: knob.meaning for name, knob in env_knobs(env).by_name.items()}


def _random_policy(env: EnvSpec) -> Policy:
    from rollscope.envs.factory import view_of
    from rollscope.policies.baselines import RandomPolicy

    return RandomPolicy(view_of(env).actions)
