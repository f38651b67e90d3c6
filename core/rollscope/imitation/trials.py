"""Plans a trial: a learner, its demonstrator and its controls play from the same start states."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from rollscope.demos.env_facts import check_one_env
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import existing_path
from rollscope.formats.checkpoints.policy_files import PolicyRecord
from rollscope.formats.items import Item
from rollscope.formats.scan import scan_paths
from rollscope.imitation.options import TrialOptions
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.wording import counted
from rollscope.workspace.planning import plan_checkpoint, plan_weightless, record_plan
from rollscope.workspace.rollout_records import RolloutRecord

LEARNER, DEMONSTRATOR, WRONG_MISSION, RANDOM = "learner", "demonstrator", "wrong mission", "random"
_NAMES = {"bc": "Clone", "airl": "AIRL policy"}


def plan_trial(item: Item, record: PolicyRecord, options: TrialOptions) -> dict[str, RolloutRecord]:
    """By role. It makes envs, so it belongs in a worker."""
    from rollscope.formats.checkpoints.planning import plan_agent

    plan, shared = plan_agent(item, Overrides()), options.for_every_policy()
    temperature = float(plan.default_mode == "sample" if options.temperature is None else options.temperature)
    own = replace(shared, mode="sample" if temperature else "greedy", epsilon=options.epsilon)
    tempered = {"temperature": temperature} if temperature not in (0, 1) else {}
    suffix = f", T = {temperature:g}" if tempered else ""
    if options.epsilon:
        suffix += f", ε = {options.epsilon:g}"

    def learner(name: str, **more: Any) -> RolloutRecord:
        policy = replace(plan.policy, options={**tempered, **more})
        planned = replace(record_plan(replace(plan, policy=policy), own), name=name + suffix)
        # As a policy of its own, a variant is never mistaken for the checkpoint as it stands.
        return replace(planned, run=None, policy=planned.name) if policy.options else planned

    roles = {LEARNER: learner(_NAMES[record.method])}
    if checkpoint := options.demonstrator or record.teacher.policy:
        try:
            roles[DEMONSTRATOR] = _plan_demonstrator(checkpoint, plan.env, shared)
        except RollscopeError as error:
            if options.demonstrator:
                raise
            note = f"The demonstrator cannot be played, so its recorded returns stand in. {error}"
            roles[LEARNER] = replace(roles[LEARNER], notes=(*roles[LEARNER].notes, note))
    elif plan.env.id.startswith("BabyAI-"):
        roles[DEMONSTRATOR] = plan_weightless("Bot", PolicySpec(kind="bot"), plan.env, (), shared)
    if len(record.missions) > 1:
        roles[WRONG_MISSION] = learner("Clone, wrong mission", wrong_mission=True)
    roles[RANDOM] = plan_weightless("random", PolicySpec(kind="random"), plan.env, (), shared)
    return roles


def _plan_demonstrator(path: str, env: EnvSpec, options: RolloutOptions) -> RolloutRecord:
    items = [item for item in scan_paths([existing_path(path)]) if item.kind == "checkpoint"]
    if len(items) != 1:
        raise UsageError(f"{path} holds {counted(len(items), 'checkpoint')}. Name the demonstrator's file.")
    planned = plan_checkpoint(items[0], Overrides(env=env.id, env_kwargs=env.kwargs), options)
    if planned.spec:
        check_one_env([env, planned.spec.env], f"The learner and {path}")
    return replace(planned, name="Demonstrator")


def mission_of(env: EnvSpec, seed: int) -> str:
    from rollscope.envs.factory import make_base_env

    with closing(make_base_env(env)) as game:
        return str(game.reset(seed=seed)[0]["mission"])
