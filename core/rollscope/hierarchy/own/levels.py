"""The ways in which one level could be run, as far as its file, the env and the user's options leave open."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rollscope.engine.readings.trial import with_reading
from rollscope.envs.factory import make_env, view_of
from rollscope.envs.spaces import Space, describe_space, same_bounds
from rollscope.envs.stand_in import STAND_IN, described_spaces
from rollscope.errors import FormatError, MismatchError, RollscopeError, UsageError, describe_error
from rollscope.formats.checkpoints.bare.conventions import Odds
from rollscope.formats.checkpoints.bare.weights import likeliest
from rollscope.formats.checkpoints.interface import CheckpointFormat
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.state_dicts import open_bare_weights
from rollscope.formats.checkpoints.table import find_format
from rollscope.formats.checkpoints.wrapper_signs import unit_range
from rollscope.formats.hierarchy_runs.linked import (
    Functions,
    LevelSpec,
    find_function,
    goal_reader,
    load_level,
)
from rollscope.formats.plan import AgentPlan, QuestionError
from rollscope.hierarchy.options import OwnOptions
from rollscope.hierarchy.own.sources import Source
from rollscope.policies.linked import PART, TARGET, Feed, Parts, command_parts, state_parts
from rollscope.policies.reading import Reading
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, PolicySpec

Role = Literal["low", "high"]
_STATELESS = ("action_indices", "channels_first", "clip_action", "rescale_action", "rescale_observation")
_ONLY_END_EPISODES = ("time_limit", "stop_on_success")
_AS_FUNCTION = "Load it yourself, and give a function as the level."
_STATES = (("observation",), ("observation", "achieved_goal"), ("achieved_goal",))
"""What is usually taken from a dict with goals, to be joined with a goal or a skill."""


@dataclass(frozen=True, kw_only=True)
class Way:
    """One way to run a level."""

    levels: tuple[LevelSpec, ...]
    """Several for a set of skills."""
    link: Mapping[str, Any] = field(default_factory=dict)
    """What it settles of the `Link`."""
    flags: tuple[str, ...] = ()
    """Those that pick it from the others."""
    notes: tuple[str, ...] = ()


class LevelPlanner:
    """Raises `QuestionError` for what no trial could settle, and any `RollscopeError` for a misfit."""

    def __init__(self, env: EnvSpec, options: OwnOptions, functions: Functions) -> None:
        self.env, self._options, self._functions = env, options, functions
        self.states, self._actions, _ = view_of(env)
        self._keys = dict(self.states.spaces) if isinstance(self.states, spaces.Dict) else {}
        self.goal_from = options.goal_from or ("achieved_goal" if "achieved_goal" in self._keys else None)
        with closing(make_env(env)) as made:
            state = made.reset(seed=0)[0]
        try:
            self.example = state_parts(state, goal_reader(self.goal_from, functions))
        except RollscopeError:
            raise
        except Exception as error:
            raise UsageError(
                f"--goal-from {self.goal_from} reads no goal from {describe_space(self.states)} "
                f"({describe_error(error)[:200]}). Give indices such as 0,1, a key, or MODULE:function."
            ) from error

    def skills_of(self, high: Source) -> int | None:
        """How many skills it chooses among. None if it sets subgoals."""
        agent = self._describe(high, "high")
        kinds = agent.action_spaces if agent else ()
        if self._options.skills is not None:
            return self._options.skills
        if len(kinds) == 1 and isinstance(kinds[0], spaces.Discrete):
            return int(kinds[0].n)
        if self.goal_from is None:
            raise QuestionError(
                f"Nothing says what the actions of {high.name} mean in {self.env.id}.\nFor subgoals, say "
                "how a goal is read from the state: --goal-from 0,1 or --goal-from MODULE:function. For "
                "skills, give --skills N."
            )
        return None

    def takes_state_alone(self, low: Source) -> bool:
        """Whether it is one skill, and not a network for all of them."""
        if (given := self._options.low_input) is not None:
            return not re.search(r"\b(skill|index)\b", given)
        if low.function is not None:
            return _arguments(find_function(low.function, self._functions)) < 2
        agent = self._describe(low, "low")
        feeds = self._feeds(low, "low", agent, self.example, [])
        return any(self._view(agent, feed, self.example, self._actions) for feed in feeds)

    def low_ways(self, low: Source, skills: int | None) -> list[Way]:
        example = self.example | command_parts(
            0 if skills else self.example["achieved"], self.example, skills
        )
        commands = [] if low.skills else ["skill"] if skills else ["subgoal", "offset"]
        each = [self._ways(one, "low", example, commands, self._actions) for one in low.skills or [low]]
        if len(each) > 1 and max(map(len, each)) > 1:
            flags = " or ".join(way.flags[0] for way in max(each, key=len))
            raise QuestionError(f"Nothing says what the skills in {low.name} take.\nGive {flags}.")
        members = [ways[0] for ways in each]
        if len(each) > 1:
            levels, notes = (sum((getattr(way, name) for way in members), ()) for name in ("levels", "notes"))
            each = [[Way(levels=levels, notes=notes)]]
        if not any(self._has_memory(way.levels[0], example) for way in members):
            return each[0]
        if self._options.low_memory is None:
            raise QuestionError(
                f"{low.name} is recurrent, and its file does not say when its memory was cleared.\n"
                "Give --low-memory episode, or --low-memory decision to clear it when the high level acts."
            )
        return [replace(way, link={"low_memory": self._options.low_memory}) for way in each[0]]

    def high_ways(self, high: Source, skills: int | None) -> list[Way]:
        if skills:
            return self._ways(high, "high", self.example, [], spaces.Discrete(skills))
        actions, link = self._goal_space(high)
        ways, said = self._ways(high, "high", self.example, [], actions), self._options.subgoals
        return [
            replace(
                way,
                link={**link, "relative": frame == "relative"},
                flags=(*way.flags, *(() if said else (f"--subgoals {frame}",))),
            )
            for way in ways
            for frame in ([said] if said else ["absolute", "relative"])
        ]

    def _goal_space(self, high: Source) -> tuple[Space, dict[str, Any]]:
        """What the high level acts in, and how that is stretched to subgoals."""
        agent, size, options = self._describe(high, "high"), self.example["achieved"].size, self._options
        if any(len(given) not in (0, 1, size) for given in (options.goal_scale, options.goal_centre)):
            raise UsageError(f"A goal has {size} numbers. Give --goal-scale and --goal-centre 1 or {size}.")
        scale, centre = (
            np.resize(given or usual, size)
            for given, usual in ((options.goal_scale, 1.0), (options.goal_centre, 0.0))
        )
        wanted = spaces.Box((centre - scale).astype(np.float32), (centre + scale).astype(np.float32))
        is_said = bool(options.goal_scale)
        if agent is None:
            stretch = {"stretch": (tuple(scale.tolist()), tuple(centre.tolist())), "unit_actions": True}
            return wanted, stretch if is_said else {}
        saved = None if agent.sizes_only or not agent.action_spaces else agent.action_spaces[0]
        if saved is not None and not (isinstance(saved, spaces.Box) and saved.shape == (size,)):
            raise MismatchError(
                f"{high.name} acts in {describe_space(saved)}, and a goal is {size} numbers. "
                "Check --goal-from, and that --low and --high are the right way round."
            )
        unit = None if saved is None else unit_range(saved)
        if not is_said and (saved is None or unit):
            known = (
                "does not record its range of actions"
                if saved is None
                else f"acts in {describe_space(saved)}"
            )
            raise QuestionError(
                f"{high.name} {known}, so how far its subgoals reach is not known.\nGive --goal-scale "
                "with the largest on each axis, which may be 1, and --goal-centre unless they lie around 0."
            )
        if saved is None:
            return wanted, {}
        if unit:
            factor = 2 * scale / (unit[1] - unit[0])
            return saved, {"stretch": (tuple(factor.tolist()), tuple((centre + scale - factor).tolist()))}
        if is_said and not same_bounds(saved, wanted):
            raise MismatchError(
                f"{high.name} already acts in {describe_space(saved)}, not {describe_space(wanted)}. "
                "Leave --goal-scale out."
            )
        return saved, {}

    def _ways(
        self, source: Source, role: Role, example: Parts, commands: list[str], actions: Space
    ) -> list[Way]:
        agent = self._describe(source, role)
        feeds = self._feeds(source, role, agent, example, commands)
        views = {feed: view for feed in feeds if (view := self._view(agent, feed, example, actions))}
        if not views:
            takes, gives = agent.describe_spaces() if agent else ("unknown", "unknown")
            command = f", a {commands[0]} has {example[commands[0]].size} numbers" if commands else ""
            raise MismatchError(
                f"{source.name} takes {takes} and gives {gives}, which does not fit the {role} level in "
                f"{self.env.id}: the state is {describe_space(self.states)}{command}, and it must give "
                f"{describe_space(actions)}. If it takes other parts, list them with --{role}-input, "
                f"from: {', '.join(example)}."
            )
        ways = []
        for feed, view in views.items():
            flags = (f"--{role}-input {feed.name}",) if len(views) > 1 else ()
            if source.function is not None:
                policy = PolicySpec(kind="function", options={"name": source.function})
                ways.append(Way(levels=(LevelSpec(policy=policy, feed=feed),), flags=flags))
                continue
            with self._reworded(role):
                plan = self._plan(source, role, view)
            level = LevelSpec(policy=plan.policy, feed=feed, view=plan.env)
            notes = tuple(f"{source.name}: {note}" for note in plan.notes if STAND_IN not in note)
            ways.append(Way(levels=(level,), flags=flags, notes=notes))
        return ways

    def _feeds(
        self, source: Source, role: Role, agent: SavedAgent | None, example: Parts, commands: list[str]
    ) -> list[Feed]:
        """Each usual one. Parts that are joined come in both orders, so that size alone settles nothing."""
        text, saved = getattr(self._options, f"{role}_input"), agent.observation_space if agent else None
        if source.function and (count := _arguments(find_function(source.function, self._functions))) > 1:
            return self._argument_feeds(source, role, count, example, commands)
        # In a sweep of both kinds, parts without keys are meant for the networks that take one vector.
        if text is not None and ("=" in text or not isinstance(saved, spaces.Dict)):
            return [_parse_feed(text, role, example)]
        renamed = {TARGET: "subgoal"} if "subgoal" in commands else {}
        if agent is not None and agent.goal_keys:
            return [Feed(tuple(renamed.get(key, key) for key in agent.goal_keys))]
        if isinstance(saved, spaces.Dict) or (saved is None and renamed and TARGET in self._keys):
            keys = tuple(saved if isinstance(saved, spaces.Dict) else self._keys)
            renamed |= {} if self._keys else {"observation": "state", "achieved_goal": "achieved"}
            parts = tuple(renamed.get(key, key) for key in keys)
            is_whole = all(part in example for part in parts) and (not commands or commands[0] in parts)
            return [Feed(parts, keys)] if is_whole else []
        if not commands and (saved is None or not self._keys):
            return [Feed(("state",))]
        has_goals = {"observation", "achieved_goal", TARGET} <= set(self._keys)
        states = _STATES if has_goals else (("state",),)
        feeds: list[tuple[str, ...]] = [] if commands else [("observation",) if has_goals else ("state[:]",)]
        for command in commands or [TARGET] * has_goals:
            feeds += [order for state in states for order in ((*state, command), (command, *state))]
            # Gymnasium and Stable-Baselines3 flatten a dict in the order of its keys' names.
            feeds += [("achieved_goal", command, "observation")] * has_goals
        return list(map(Feed, feeds))

    def _argument_feeds(
        self, source: Source, role: Role, count: int, example: Parts, commands: list[str]
    ) -> list[Feed]:
        """For a function of several arguments. Under relative subgoals, its second may be either kind."""
        if (text := getattr(self._options, f"{role}_input")) is not None:
            feeds = [_parse_feed(text, role, example).parts]
        elif commands == ["skill"]:
            feeds = [("state", "index")]
        else:
            feeds = [("state", one) for one in commands[: 1 if self._options.subgoals == "absolute" else 2]]
        if not feeds or len(feeds[0]) != count:
            raise MismatchError(
                f"{source.name} takes {count} arguments. List a part for each with --{role}-input, "
                f"from: {', '.join(example)}."
            )
        return [Feed(parts, apart=True) for parts in feeds]

    def _view(self, agent: SavedAgent | None, feed: Feed, example: Parts, actions: Space) -> EnvSpec | bool:
        """The stand-in env that shows it this feed. False if it does not fit; True for a function."""
        if agent is None:
            return True

        def space_of(part: str, value: Any, saved: Space | None) -> Space:
            # The env's own space lets a wrapper's traces be seen. Of anything else, only the size is known.
            if part in (own := {"state": self.states, **self._keys}):
                return own[part]
            if saved is not None and saved.shape == np.shape(value) and not agent.sizes_only:
                return saved
            return spaces.Box(-np.inf, np.inf, np.shape(value))

        (seen,), saved = feed.arguments(example, self.states), agent.observation_space
        observations: Space
        if feed.keys:
            own = saved.spaces if isinstance(saved, spaces.Dict) else {}
            named = zip(feed.keys, feed.parts, strict=True)
            observations = spaces.Dict(
                [(key, space_of(part, seen[key], own.get(key))) for key, part in named]
            )
        else:
            observations = space_of(feed.name, seen, saved)
        return agent.fits(observations, actions) and EnvSpec(
            id=STAND_IN, kwargs=described_spaces(observations, actions)
        )

    def _overrides(self, source: Source, role: Role) -> Overrides:
        assert source.item is not None
        is_bare = getattr(find_format(source.item.format), "is_bare", False)
        names = ("statistics", "reading", "network") if is_bare else ("statistics",)
        return Overrides(**{name: getattr(self._options, f"{role}_{name}") for name in names})

    def _describe(self, source: Source, role: Role) -> SavedAgent | None:
        """None for a function."""
        if source.item is None:
            return None
        if not isinstance(form := find_format(source.item.format), CheckpointFormat):
            raise FormatError(source.item.problem or f"{source.name} is not one agent. Give another level.")
        with self._reworded(role):
            agent = form.describe(Path(source.item.path), self._overrides(source, role))
        if agent.needs_action_masks:
            raise MismatchError(
                f"{source.name} was trained with action masks, and a level is given none. {_AS_FUNCTION}"
            )
        return agent

    def _plan(self, source: Source, role: Role, view: Any) -> AgentPlan:
        assert source.item is not None
        overrides = replace(self._overrides(source, role), env=view.id, env_kwargs=view.kwargs)
        plan = plan_agent(replace(source.item, env=None), overrides)
        wrappers = tuple(one for one in plan.env.wrappers if one.name not in _ONLY_END_EPISODES)
        if kept := [one.name for one in wrappers if one.name not in _STATELESS]:
            raise MismatchError(
                f"{source.name} was trained inside {kept[0]}, which no level is given. {_AS_FUNCTION}"
            )
        raw = "Nothing shows whether it saw normalised observations. It was given raw ones."
        notes = (*plan.notes, *[raw] * (plan.statistics == "unknown"))
        plan = replace(plan, env=replace(view, wrappers=wrappers), notes=notes)
        open_weights = getattr(find_format(plan.policy.kind), "open_weights", None)
        if open_weights is None and plan.policy.kind != "state-dict":
            return plan

        # A trial cannot tell one level's readings apart while its partner may be at fault, so they are asked.
        weights = (open_weights or open_bare_weights)(Path(source.item.path), overrides)
        parts = weights.open_parts(view_of(plan.env).actions, Reading.asked(overrides))
        reading = likeliest(parts)
        if open_parts := [options for options in parts if len(options) > 1]:
            likely = (
                [one.name for one, odds in options.items() if odds <= Odds.COMMON] for options in open_parts
            )
            raise QuestionError(
                f"The weights in {source.name} do not say how they were run in training.\nGive what "
                f"your code does, as in --reading {reading.name}. "
                f"Likely parts: {'; '.join(map(' or '.join, likely))}."
            )
        if (
            weights.usually_normalised
            and overrides.statistics is None
            and "statistics" not in plan.policy.files
        ):
            raise QuestionError(
                f"Networks like {source.name} are usually trained on normalised observations, and it has no "
                "statistics.\nGive them with --statistics FILE, or give --statistics none."
            )
        notes = (*plan.notes, *([f"It was read as {reading.describe()}."] if reading.parts() else []))
        return replace(plan, policy=with_reading(plan.policy, reading), notes=notes)

    def _has_memory(self, level: LevelSpec, example: Parts) -> bool:
        with self._reworded("low"):
            loaded = load_level(level, self.states, self._functions)
            return loaded.has_memory(example) or level.policy.options.get("stack", 1) > 1

    @contextmanager
    def _reworded(self, role: Role) -> Iterator[None]:
        """What is said of any checkpoint names the flags of `rollout`, and the stand-in env."""
        try:
            yield
        except RollscopeError as error:
            text = re.sub(r"--(statistics|reading|network)\b", rf"--{role}-\1", str(error))
            text = re.sub(r"--(action-scale|squash|outputs)\b", f"--{role}-reading", text)
            text = text.replace(STAND_IN, f"the {role} level's view of {self.env.id}")
            raise (QuestionError if isinstance(error, QuestionError) else UsageError)(text) from error


def _arguments(function: Callable[..., Any]) -> int:
    """How many it must be given."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        return 1
    return sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters)


def _parse_feed(text: str, role: Role, example: Parts) -> Feed:
    keys, _, parts = zip(*(word.rpartition("=") for word in text.replace(" ", "").split(",")), strict=True)
    found = [PART.fullmatch(part) for part in parts]
    if not all(match and match[1] in example for match in found) or any(keys) != all(keys):
        raise UsageError(
            f"--{role}-input {text} is not understood. List parts as in state[2:],offset, or a dict as in "
            f"observation=state,goal=subgoal, from: {', '.join(example)}."
        )
    return Feed(parts, keys if any(keys) else ())
