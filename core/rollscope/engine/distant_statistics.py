"""Lets a checkpoint borrow statistics from far off in its run, if it then scores as its run logged."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rollscope.engine.policy_loaders import load_policy
from rollscope.errors import RollscopeError
from rollscope.formats.checkpoints.normalisation import DistantStatisticsError
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.items import Item
from rollscope.formats.logs.scores import logged_score
from rollscope.formats.plan import AgentPlan, QuestionError
from rollscope.rollout_options import Overrides
from rollscope.specs import RolloutSpec
from rollscope.stats.paired import judge_agreement

_EPISODES = 20
_SAME_STEP = 0.01


def plan_with_checked_statistics(
    item: Item, overrides: Overrides, spec_of: Callable[[AgentPlan], RolloutSpec]
) -> AgentPlan:
    """`plan_agent`, but a question about distant statistics is first put to the run's evaluations."""
    try:
        return plan_agent(item, overrides)
    except DistantStatisticsError as error:
        question = error
    log = logged_score(Path(item.run), item.step) if item.run and item.step else None
    if log is None or log.kind != "evaluation" or abs((log.step or 0) / (item.step or 1) - 1) > _SAME_STEP:
        raise question
    # Imported here because every plan passes through this module, and few get this far.
    from rollscope.engine.readings.trial import FIRST_SEED
    from rollscope.engine.running import run_episodes

    answer = question.answers[0].overrides
    try:
        plan = plan_agent(item, Overrides(statistics=answer.statistics))
        spec = replace(spec_of(plan), mode=plan.default_mode)
        episodes = run_episodes(load_policy(spec), spec, range(FIRST_SEED, FIRST_SEED + _EPISODES))
    except RollscopeError:
        raise question from None
    returns = [float(episode.true_return or 0) for episode in episodes]
    trial = f"{sum(returns) / _EPISODES:,.1f} in a trial, against {log.returns.mean():,.1f} in {log.source}"
    if judge_agreement(returns, log.returns) != "matches":
        cause, _, flags = str(question).partition("\n")
        raise QuestionError(f"{cause} With them it scored {trial}.\n{flags}", question.answers)
    plan = plan_agent(item, answer)
    note = (
        f"This checkpoint has no normalisation statistics of its own, so it borrowed "
        f"{Path(str(answer.statistics)).name}, with which it scored {trial}."
    )
    return replace(plan, notes=(*(one for one in plan.notes if not one.endswith(", as asked.")), note))
