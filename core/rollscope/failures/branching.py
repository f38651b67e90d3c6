"""Plans the rollouts that leave a stored episode at some step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.failures.options import BranchOptions
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.branches import branch_record, require_same_acting
from rollscope.rollouts.conditions import Conditions
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.results import Rollout
from rollscope.rollouts.sources import PolicySource, RolloutPlanner
from rollscope.specs import PolicySpec, RolloutSpec
from rollscope.workspace.rollout_records import RolloutRecord

Source = PolicySource | Rollout


def only_record(planner: RolloutPlanner, policy: PolicySource) -> RolloutRecord:
    first, *others = planner.plan([policy])
    if others:
        raise UsageError(
            f"{policy} holds {len(others) + 1} checkpoints. Name one, such as {others[-1].policy}."
        )
    return first


def usual_steps(length: int, parting: int | None) -> list[int]:
    """
    >>> usual_steps(100, 40), usual_steps(100, 0), usual_steps(1, None)
    ([0, 20, 40, 60, 80], [0, 20, 40, 60, 80], [0])
    """
    if not parting:
        return sorted({length * part // 5 for part in range(5)})
    return sorted({0, parting // 2, *(parting + (length - parting) * part // 3 for part in range(3))})


def plan_branches(
    origin: Rollout,
    episode: Episode,
    steps: Sequence[int],
    to: Source | None,
    options: BranchOptions,
    overrides: Overrides,
) -> tuple[list[RolloutRecord], dict[str, Policy]]:
    """A record for each step, and the Python policy, if it is one, by their keys."""
    assert episode.seed is not None
    if not origin.seeds_pair:
        raise UsageError(
            f"Episodes of {origin.env} depend on more than their seeds, so a step of one cannot be reached "
            "again. Make its `reset` draw everything from `self.np_random`, and roll the policy out again."
        )
    if late := [step for step in steps if step >= episode.length]:
        raise UsageError(
            f"The episode with seed {episode.seed} has no step {late[0]}. Give 0 to {episode.length - 1}."
        )
    heir, python = _heir(origin.record, to, options, overrides)
    require_same_acting(origin.record, episode, heir)
    records, spec = [branch_record(origin.record, episode, step, heir) for step in steps], _spec(heir)
    # Only a greedy policy keeps the episode's seed. Any other needs new draws.
    if spec.mode != "greedy" or spec.epsilon or spec.policy.kind in ("random", "python"):
        records = [replace(one, first_seed=episode.seed + 1, episodes=options.tries) for one in records]
    return records, {record.key: python for record in records if python is not None}


def _heir(
    origin: RolloutRecord, to: Source | None, options: BranchOptions, overrides: Overrides
) -> tuple[RolloutRecord, Policy | None]:
    """The policy that takes over, as it would be rolled out in the episode's env."""
    spec = _spec(origin)
    if to is None:
        usual = spec.mode if spec.epsilon or spec.policy.kind in BASELINES else "sample"
        return replace(origin, spec=replace(_stored_spec(origin), mode=options.mode or usual)), None
    if isinstance(to, str) and to in BASELINES:
        code = {name: mark for name, mark in spec.code.items() if name not in ("network", "device")}
        spec = replace(spec, policy=PolicySpec(kind=to), mode="greedy", epsilon=0.0, code=code)
        return RolloutRecord(name=to, policy=to, spec=spec, first_seed=0, episodes=1), None

    for heir, python in _plans(origin, to, options, overrides):
        if heir.spec and _conditions(heir.spec) == _conditions(spec):
            return heir, python
    raise UsageError(
        f"{heir.name} cannot take over on {spec.env.id}. {heir.error or 'It plays another env.'}"
    )


def _plans(
    origin: RolloutRecord, to: Source, options: BranchOptions, overrides: Overrides
) -> Iterator[tuple[RolloutRecord, Policy | None]]:
    if isinstance(to, Rollout):
        spec = _stored_spec(to.record)
        yield replace(to.record, spec=replace(spec, mode=options.mode or spec.mode), error=None), None
        return
    told, env = origin.overrides, _spec(origin).env
    # As the episode's own policy was planned, which keeps what a retired id needs; else by naming its env.
    for name, arguments in ((told.env, told.env_kwargs), (env.id, env.kwargs)):
        where = replace(overrides, env=name, env_kwargs=arguments)
        heir = only_record(planner := RolloutPlanner(where, RolloutOptions(mode=options.mode)), to)
        yield heir, planner.objects.get(heir.key)


def _conditions(spec: RolloutSpec) -> Conditions:
    """Apart from the cap and the variations, which a branch takes from its episode."""
    return Conditions.of(replace(spec, env=replace(spec.env, variations=()), max_steps=0))


def _stored_spec(record: RolloutRecord) -> RolloutSpec:
    if (spec := record.spec) is None or spec.branch or spec.is_outdated or spec.policy.kind == "python":
        raise UsageError(
            f"{record.name} cannot be run again from its rollout. Give the policy itself (--to)."
        )
    return spec


def _spec(record: RolloutRecord) -> RolloutSpec:
    assert record.spec is not None
    return record.spec
