"""From a checkpoint and the user's options to the record of a rollout. It makes envs: use a worker."""

from dataclasses import replace
from pathlib import Path

from rollscope.engine.heartbeat import watched
from rollscope.files import short_path, workspace_root
from rollscope.formats.items import Item
from rollscope.formats.names import item_name
from rollscope.formats.plan import AgentPlan
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.specs import ENGINE_VERSION, ActionMode, EnvSpec, PolicySpec, RolloutSpec
from rollscope.stats.calibration import Critic
from rollscope.user_code import current_modules
from rollscope.workspace.rollout_records import LoggedEpisodes, ProofInputs, RolloutRecord

DEFAULT_CAP = 10_000
ATARI_CAP = 27_000
"""The usual 30 minutes of play, at four frames a step."""


@watched()
def plan_checkpoint(
    item: Item, overrides: Overrides, options: RolloutOptions, root: Path | None = None
) -> RolloutRecord:
    """`root` is the workspace, which keeps what is settled about bare weights."""
    from rollscope.engine.distant_statistics import plan_with_checked_statistics
    from rollscope.formats.checkpoints.table import find_format

    plan = plan_with_checked_statistics(item, overrides, _greedy_spec)
    if plan.policy.kind == "state-dict" or getattr(find_format(plan.policy.kind), "open_weights", None):
        from rollscope.engine.readings.settling import ReadingSettler

        settler = ReadingSettler(plan, overrides, root or workspace_root(), _greedy_spec)
        plan, overrides = settler.settle(options.mode)
    return record_plan(plan, options, overrides)


def _greedy_spec(plan: AgentPlan) -> RolloutSpec:
    return _spec(plan.policy, plan.env, "greedy", RolloutOptions())


def record_plan(
    plan: AgentPlan, options: RolloutOptions, overrides: Overrides | None = None
) -> RolloutRecord:
    from rollscope.engine.policy_loaders import network_path

    item = plan.item
    spec = _spec(plan.policy, plan.env, options.mode or plan.default_mode, options)
    return RolloutRecord(
        name=item_name(item),
        policy=short_path(item.path),
        spec=replace(spec, code={**spec.code, **network_path(plan.policy, plan.env)}),
        first_seed=options.seed,
        episodes=options.episodes,
        run=item.run and short_path(item.run),
        algorithm=item.algorithm,
        training_seed=item.seed,
        step=item.step,
        notes=plan.notes,
        proof=ProofInputs(
            logged=_logged(item),
            trained_on=item.env,
            statistics=plan.statistics,
            saved_after_training=plan.saved_after_training,
            overrides=overrides or Overrides(),
            alternatives=plan.alternatives,
        ),
        critic=_critic(plan),
    )


@watched()
def plan_weightless(
    name: str, policy: PolicySpec, env: EnvSpec, notes: tuple[str, ...], options: RolloutOptions
) -> RolloutRecord:
    """For `noop`, `random` and Python functions, which fit any env."""
    from rollscope.engine.tapped_env import TappedEnv

    # Making the env once refuses bad keyword arguments before anything is launched.
    TappedEnv(env).env.close()
    mode = (options.mode if policy.kind == "python" else None) or "greedy"
    spec = _spec(policy, env, mode, options)
    return RolloutRecord(
        name=name, policy=name, spec=spec, first_seed=options.seed, episodes=options.episodes, notes=notes
    )


@watched()
def resolve_named_env(overrides: Overrides) -> tuple[EnvSpec, tuple[str, ...]]:
    from rollscope.envs.resolve import resolve_env

    assert overrides.env is not None
    return resolve_env(overrides.env, overrides.env_kwargs)


def _spec(policy: PolicySpec, env: EnvSpec, mode: ActionMode, options: RolloutOptions) -> RolloutSpec:
    from rollscope.engine.policy_loaders import simulator_path
    from rollscope.engine.probe import probe_env
    from rollscope.envs.atari import is_atari
    from rollscope.envs.catalog import time_limit
    from rollscope.envs.factory import simulator_versions

    limit, traits = time_limit(env), probe_env(env)
    if limit and limit > 0:
        # A cap above the env's own limit changes nothing, so it must not change the cache key.
        cap = int(min(options.max_steps or limit, limit))
    else:
        cap = options.max_steps or (ATARI_CAP if is_atari(env.id) else DEFAULT_CAP)
    code = {"engine": ENGINE_VERSION, **simulator_versions(env), **current_modules()}
    code |= simulator_path(policy, env) | (traits.as_code() if traits else {})
    return RolloutSpec(policy=policy, env=env, mode=mode, epsilon=options.epsilon, max_steps=cap, code=code)


def _critic(plan: AgentPlan) -> Critic | None:
    if plan.gamma is None:
        return None
    return Critic(
        gamma=plan.gamma,
        reward_scale=plan.reward_scale,
        reward_clip=plan.reward_clip,
        caveat=plan.value_caveat,
    )


def _logged(item: Item) -> LoggedEpisodes | None:
    from rollscope.formats.logs.scores import checkpoint_score

    best = item.details.get("role") == "best"
    score = checkpoint_score(Path(item.run), item.step, best=best) if item.run else None
    if score is None:
        return None
    lengths = [] if score.lengths is None else [length for length in score.lengths.tolist() if length > 0]
    return LoggedEpisodes(
        returns=tuple(score.returns.tolist()),
        lengths=tuple(lengths),
        step=score.step,
        source=score.source,
        kind=score.kind,
        means=score.means,
    )
