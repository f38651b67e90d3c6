"""Works out how a checkpoint is to be run, and refuses before launch what cannot be. Imports no torch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium import spaces

from rollscope.envs.atari import is_atari
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import view_of
from rollscope.envs.resolve import CONTACT_FORCES
from rollscope.envs.spaces import Space, describe_space
from rollscope.envs.wrappers import CONTACT_INPUTS
from rollscope.errors import FormatError, MismatchError, RollscopeError, UsageError
from rollscope.formats.checkpoints.env_choice import EnvChoice, EnvChooser
from rollscope.formats.checkpoints.interface import CheckpointFormat, SelfPlannedFormat
from rollscope.formats.checkpoints.normalisation import Normalisation, choose_normalisation
from rollscope.formats.checkpoints.runs import Run, find_run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.table import find_format
from rollscope.formats.checkpoints.zoo_env import configured_wrappers
from rollscope.formats.items import Item
from rollscope.formats.plan import AgentPlan, Fact
from rollscope.policies.normalised import Moments, ObservationMoments
from rollscope.rollout_options import Overrides
from rollscope.specs import ActionMode, EnvSpec, FileRef, PolicySpec, WrapperSpec

_UNUSED_DEVIATION = 1e-3


def plan_agent(item: Item, overrides: Overrides) -> AgentPlan:
    """Call this even for an item with a problem: overrides can solve some, and the rest are raised.

    Raises:
        MismatchError: with the spaces of both, if the policy does not fit the env.
        RollscopeError: for anything else that stops it, with the fix.
    """
    if isinstance(form := _format_of(item), SelfPlannedFormat):
        return form.plan(item, overrides)
    agent, run = _describe(form, item, overrides)
    if coded := EnvChooser(item, run, agent).arguments_in_code(overrides):
        overrides = replace(overrides, env_kwargs={**coded, **overrides.env_kwargs})
        agent, run = _describe(form, item, overrides)
        agent = replace(
            agent, notes=(*agent.notes, f"The env was made with {coded}, as in the code around it.")
        )
    if run.problem:
        raise FormatError(run.problem)
    if agent.obstacle is not None:
        raise agent.obstacle
    choice, normalisation = _choose(item, run, agent, overrides)

    env, files, options = choice.spec, dict(agent.files), dict(agent.options)
    statistics = normalisation.statistics
    if normalisation.path is not None and statistics is not None and statistics.observations is not None:
        files["statistics"] = normalisation.path
        env, stack = _place_statistics(env, statistics.observations, normalisation.path)
        options.update({"stack": stack} if stack > 1 else {})
        options.update({"goal_keys": list(agent.goal_keys)} if agent.goal_keys else {})

    configured = configured_wrappers(run)
    on_atari = is_atari(env.id)
    clips = configured.clips_rewards or (on_atari and not configured.wrappers and bool(env.wrappers))
    lacks_statistics = normalisation.state == "missing" or (agent.normalised and statistics is None)
    reward_unknown = configured.changes_rewards or lacks_statistics
    caveats = [
        agent.value_caveat,
        _lives_caveat(env),
        "The critic learned from rewards on a scale that was not saved." if reward_unknown else None,
    ]
    return AgentPlan(
        item=item,
        policy=PolicySpec(
            kind=agent.kind, files={role: FileRef.of(path) for role, path in files.items()}, options=options
        ),
        env=env,
        notes=(*choice.notes, *normalisation.notes, *agent.notes),
        default_mode=_default_mode(env.id, run, agent),
        statistics=normalisation.state,
        alternatives=(*normalisation.alternatives, *choice.alternatives, *agent.alternatives),
        gamma=agent.gamma,
        reward_scale=statistics.reward_scale if statistics else 1.0,
        reward_clip="sign" if clips else statistics.reward_clip if statistics else None,
        value_caveat=" ".join(filter(None, caveats)) or None,
        saved_after_training=agent.saved_after_training,
    )


def agent_facts(item: Item, overrides: Overrides) -> list[Fact]:
    """Everything known about a checkpoint, with its source. What cannot be worked out says why."""
    if isinstance(form := _format_of(item), SelfPlannedFormat):
        return form.facts(item)
    agent, run = _describe(form, item, overrides)
    source = "the shapes of its weights" if agent.sizes_only else Path(item.path).name
    facts = [
        *agent.facts,
        *form.slow_facts(Path(item.path)),
        *(
            Fact(section="Spaces", name=name, value=value, source=source, guessed=agent.sizes_only)
            for name, value in zip(("Observations", "Actions"), agent.describe_spaces(), strict=True)
        ),
        *_env_facts(item, run, agent, overrides),
    ]
    shown = {fact.name for fact in facts} | {"env_wrapper", "vec_env_wrapper", "frame_stack", "policy_kwargs"}
    facts += [
        Fact(section="Hyperparameters", name=name, value=str(value)[:300], source="config.yml")
        for name, value in run.config.items()
        if name not in shown
    ]
    order = ("Network", "Spaces", "Env", "Hyperparameters")
    return sorted(facts, key=lambda fact: order.index(fact.section))


def fitting_envs(item: Item) -> list[str]:
    """The envs whose spaces fit, starting with the one that it was trained on; none if it is unreadable."""
    try:
        if isinstance(form := _format_of(item), SelfPlannedFormat):
            return form.fitting_envs(item)
        agent, run = _describe(form, item, Overrides())
        return EnvChooser(item, run, agent).fitting_envs()
    except RollscopeError:
        return []


def _format_of(item: Item) -> CheckpointFormat | SelfPlannedFormat:
    if (form := find_format(item.format)) is None:
        raise FormatError(item.problem or f"{item.path} is not a checkpoint. Choose a saved agent.")
    return form


def _describe(form: CheckpointFormat, item: Item, overrides: Overrides) -> tuple[SavedAgent, Run]:
    path = Path(item.path)
    if overrides.describes_weights and not form.is_bare:
        raise UsageError(
            f"{path} describes its own network. Give a network or a reading only for bare weights."
        )
    agent = form.describe(path, overrides)
    return agent, agent.run or find_run(path.parent)


def _choose(item: Item, run: Run, agent: SavedAgent, overrides: Overrides) -> tuple[EnvChoice, Normalisation]:
    chooser = EnvChooser(item, run, agent)
    choice = chooser.choose(overrides)
    normalisation = choose_normalisation(item, run, agent, overrides, choice.training_envs)
    names = [wrapper.name for wrapper in choice.spec.wrappers]
    moments = normalisation.statistics.observations if normalisation.statistics else None
    if (
        names[:1] == ["zero_contact_forces"]
        and isinstance(moments, Moments)
        and CONTACT_FORCES not in overrides.env_kwargs
    ):
        # mujoco-py 1.5 did report the forces, and then their saved spread shows it.
        size = spaces.flatdim(view_of(replace(choice.spec, wrappers=choice.spec.wrappers[:1])).observations)
        if (moments.deviation[size - CONTACT_INPUTS : size] > _UNUSED_DEVIATION).any():
            choice = chooser.choose(
                replace(overrides, env_kwargs={**overrides.env_kwargs, CONTACT_FORCES: True})
            )
    return choice, normalisation


def _default_mode(env_id: str, run: Run, agent: SavedAgent) -> ActionMode:
    """RL Zoo evaluates with sampled actions on Atari and on MiniGrid."""
    if agent.samples:
        return "sample"
    if is_atari(env_id):
        return "greedy" if agent.greedy_on_atari else "sample"
    is_minigrid = "minigrid" in str(find_registration(env_id).entry_point)
    return "sample" if is_minigrid and agent.kind == "sb3" and (run.arguments or run.config) else "greedy"


def _place_statistics(env: EnvSpec, moments: ObservationMoments, path: Path) -> tuple[EnvSpec, int]:
    """RL Zoo normalises before it stacks frames, so then the policy has to do the stacking."""
    observations = view_of(env).observations
    if _cover(moments, observations):
        return env, 1
    # `VecNormalize` around `VecTransposeImage` keeps its statistics with the channels first.
    transposed = replace(env, wrappers=(*env.wrappers, WrapperSpec(name="channels_first")))
    if _cover(moments, view_of(transposed).observations):
        return transposed, 1
    if env.wrappers and env.wrappers[-1].name == "frame_stack":
        unstacked = replace(env, wrappers=env.wrappers[:-1])
        if _cover(moments, view_of(unstacked).observations):
            return unstacked, env.wrappers[-1].kwargs["n_stack"]
    shapes = (
        moments.mean.shape if isinstance(moments, Moments) else {k: m.mean.shape for k, m in moments.items()}
    )
    raise MismatchError(
        f"The statistics in {path} are for observations of shape {shapes}, but {env.id} gives "
        f"{describe_space(observations)}. Put this checkpoint's own statistics beside it, or move these away."
    )


def _cover(moments: ObservationMoments, space: Space) -> bool:
    if isinstance(moments, Moments):
        return moments.mean.shape == space.shape
    return isinstance(space, spaces.Dict) and all(
        key in space.spaces and _cover(part, space[key]) for key, part in moments.items()
    )


def _lives_caveat(env: EnvSpec) -> str | None:
    for wrapper in env.wrappers:
        if wrapper.name in ("atari", "baselines_atari") and wrapper.kwargs.get("terminal_on_life_loss", True):
            return "The critic was trained with each life as an episode, so it does not count later lives."
    return None


def _env_facts(item: Item, run: Run, agent: SavedAgent, overrides: Overrides) -> list[Fact]:
    def fact(name: str, value: Any, source: str, guessed: bool = False) -> Fact:
        return Fact(section="Env", name=name, value=str(value), source=source, guessed=guessed)

    facts = []
    if item.env:
        facts.append(fact("Trained on", item.env, run.env_source if run.env else "its path", not run.env))
    try:
        configured = configured_wrappers(run).wrappers
        facts += [fact("Wrapper", _call(w.name, w.kwargs), "config.yml") for w in configured]
        choice, normalisation = _choose(item, run, agent, overrides)
    except RollscopeError as error:
        return [*facts, fact("Cannot run", error, "Rollscope")]
    source = normalisation.path.name if normalisation.path else "no statistics file"
    facts.append(
        fact("Normalisation", normalisation.state, source, normalisation.state in ("borrowed", "unknown"))
    )
    facts.append(fact("Runs on", _call(choice.spec.id, choice.spec.kwargs), choice.source, choice.guessed))
    added = [wrapper for wrapper in choice.spec.wrappers if wrapper not in configured]
    return facts + [
        fact("Wrapper", _call(w.name, w.kwargs), "added to match its training", True) for w in added
    ]


def _call(name: str, kwargs: Any) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in kwargs.items())})" if kwargs else name
