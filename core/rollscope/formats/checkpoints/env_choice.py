"""Picks the env for a checkpoint and rebuilds the view of it that the policy was trained on."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs import atari
from rollscope.envs.factory import envs_worth_trying, make_base_env, view_of
from rollscope.envs.packages import MUJOCO, package_for
from rollscope.envs.resolve import CONTACT_FORCES, current_env, successor_difference
from rollscope.envs.spaces import Space, describe_space, same_bounds
from rollscope.envs.wrappers import sb3_channels_order
from rollscope.errors import MismatchError, RollscopeError
from rollscope.formats.checkpoints.atari_choice import usual_pipelines
from rollscope.formats.checkpoints.env_guess import (
    family,
    likely_envs,
    own_rivals,
    retired_env,
    rivals_in_code,
    version_in_code,
)
from rollscope.formats.checkpoints.env_in_code import arguments_in_sources, own_envs_in_training
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.source_files import sources_around
from rollscope.formats.checkpoints.wrapper_signs import unit_range
from rollscope.formats.checkpoints.zoo_env import configured_wrappers, evaluation_kwargs, training_kwargs
from rollscope.formats.items import Item
from rollscope.formats.plan import Alternative, QuestionError
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, WrapperSpec

_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class EnvChoice:
    spec: EnvSpec
    training_envs: tuple[EnvSpec, ...] = ()
    """The envs that it may have been trained on, as it would have seen them."""
    source: str
    guessed: bool
    notes: tuple[str, ...]
    alternatives: tuple[Alternative, ...] = ()


class EnvChooser:
    def __init__(self, item: Item, run: Run, agent: SavedAgent) -> None:
        self._item = item
        self._run = run
        self._agent = agent
        self._wrappers = configured_wrappers(run).wrappers

    def choose(self, overrides: Overrides) -> EnvChoice:
        """Raises `MismatchError`, with both sides' spaces, if the policy cannot run there, and
        `QuestionError` if it is unclear where it should."""
        if self._agent.recorded_env is not None:
            return self._as_recorded(self._agent.recorded_env, overrides)
        trained_on = self._item.env
        if overrides.env is not None:
            env_id, source, guessed = overrides.env.strip(), "your choice", False
        elif trained_on is not None and self._run.env:
            env_id, source, guessed = trained_on, self._run.env_source, False
        elif trained_on is not None and (coded := version_in_code(Path(self._item.path), trained_on)):
            env_id, trained_on, source, guessed = coded, coded, "the code around it", True
        elif trained_on is not None:
            env_id, source, guessed = trained_on, "the name of its file or folder", True
        else:
            env_id, guessed = self._guess(overrides), True
            source = "its path and the spaces that it was saved with"
            if self._agent.sizes_only:
                source = "its layers' sizes, and its path or the code around it"

        if guessed:
            self._check_against_code(env_id, overrides)
        notes = [f"The env was taken to be {env_id} from {source}."] if guessed else []
        if trained_on is not None and env_id == self._successor(trained_on):
            env_id = trained_on  # So that it keeps whatever makes the successor behave alike.
        elif trained_on is not None and env_id != trained_on:
            notes.append(f"It was trained on {trained_on}, not on {env_id}.")
        spec, more = self._view(env_id, overrides)
        if overrides.env is None and (difference := successor_difference(env_id)):
            raise QuestionError(
                f"{self._item.path} was trained on {env_id}, which is retired. {spec.id} {difference}.\n"
                f"To score it there, give --env {spec.id}.",
                [_on(spec.id, overrides)],
            )
        training_envs = self._training_envs(env_id, spec, overrides)
        spec, about_actions = self._with_trained_actions(spec, training_envs)
        return EnvChoice(
            spec=spec,
            training_envs=training_envs,
            source=source,
            guessed=guessed,
            notes=(*notes, *more, *about_actions),
            alternatives=tuple(self._alternatives(env_id, spec, overrides)),
        )

    def arguments_in_code(self, overrides: Overrides) -> dict[str, Any]:
        """For an agent whose own files do not say how its env was made. The user's own arguments stand.

        Raises:
            QuestionError: if the code makes it in several ways.
        """
        path, run = Path(self._item.path), self._run
        is_recorded = run.config_folder is not None or self._agent.recorded_env is not None
        if (is_recorded and (run.env or not self._agent.sizes_only)) or not any(sources_around(path)):
            return {}
        try:
            env_id = overrides.env or self._item.env or self._guess(overrides)
        except QuestionError:
            return {}
        said = overrides.env_kwargs
        ways = [{k: v for k, v in way.items() if k not in said} for way in arguments_in_sources(path, env_id)]
        first, *others = ways or [{}]
        shared = {name: value for name, value in first.items() if all(o.get(name) == value for o in others)}
        # How a table or a network plays shows whether its lake was slippery.
        is_lake = env_id.startswith("FrozenLake") and self._agent.sizes_only
        if overrides.env or is_lake or all(way == shared for way in ways):
            return shared
        flags = [f"--env {env_id}" + (f" --env-kwargs '{json.dumps(way)}'" if way else "") for way in ways]
        raise QuestionError(
            f"The code around {path} makes {env_id} in several ways, and nothing says which it was trained "
            f"on.\nGive {', or '.join(flags[:_MOST_LISTED])}.",
            [
                Alternative(
                    label=f"With {way or 'its usual arguments'}",
                    overrides=replace(overrides, env=env_id, env_kwargs={**way, **said}),
                )
                for way in ways[:_MOST_LISTED]
            ],
        )

    def fitting_envs(self) -> list[str]:
        """The env that it was trained on first, then the others that its spaces fit."""
        agent = self._agent
        own = [successor] if self._item.env and (successor := self._successor(self._item.env)) else []
        if agent.observation_space is None or any(wrapper.name == "atari" for wrapper in self._wrappers):
            return own
        continuous = any(isinstance(space, spaces.Box) for space in agent.action_spaces)
        others = [name for name in envs_worth_trying(continuous=continuous) if name not in own]
        return own + [name for name in others if self._fits(name)]

    def _as_recorded(self, recorded: EnvSpec, overrides: Overrides) -> EnvChoice:
        env_id = (overrides.env or recorded.id).strip()
        is_own = env_id == recorded.id
        base, notes = current_env(env_id, {**(recorded.kwargs if is_own else {}), **overrides.env_kwargs})
        spec = replace(base, wrappers=recorded.wrappers)
        if not _fits_recorded(self._agent, *view_of(spec)[:2]):
            raise self._mismatch(spec, f"Choose {recorded.id}.")
        if base.id != recorded.id:
            notes = (f"It was trained on {recorded.id}, not on {base.id}.", *notes)
        source = Path(self._item.path).name if is_own else "your choice"
        return EnvChoice(spec=spec, source=source, guessed=False, notes=notes)

    def _fits(self, env_id: str) -> bool:
        try:
            view = view_of(EnvSpec(id=env_id, wrappers=self._wrappers))
        except RollscopeError:
            return False
        return self._agent.fits(view.observations, view.actions)

    def _successor(self, env_id: str) -> str | None:
        try:
            return current_env(env_id, {})[0].id
        except RollscopeError:
            return None

    def _guess(self, overrides: Overrides) -> str:
        fitting = self.fitting_envs()
        specs = [EnvSpec(id=name, wrappers=self._wrappers) for name in fitting]
        likely = [spec.id for spec in likely_envs(Path(self._item.path), self._agent, specs)]
        if len(likely) == 1:
            return likely[0]
        if not fitting and (retired := retired_env(Path(self._item.path), self._agent)):
            return retired
        offered = (likely or fitting)[:_MOST_LISTED]
        observations, actions = self._agent.describe_spaces()
        options = f"These fit: {', '.join(offered)}." if offered else "No installed env is known to fit."
        if defined := own_envs_in_training(Path(self._item.path), ""):
            options = f"The code around it defines an env of its own, {defined[0]}. {options}"
        sizes = f" It observes {observations} and acts in {actions}. {options}"
        raise QuestionError(
            f"{self._item.path} does not say which env it was trained on."
            f"{'' if self._agent.observation_space is None else sizes}\n"
            "Choose the env with --env, and name its module with --import if it is your own.",
            [_on(name, overrides) for name in offered],
        )

    def _check_against_code(self, env_id: str, overrides: Overrides) -> None:
        """A project that is named after one env often trains on its variants too."""
        if (own := self._successor(env_id)) is None or overrides.env_kwargs.get("hardcore") is not None:
            return
        if defined := own_rivals(Path(self._item.path), env_id):
            raise QuestionError(
                f"{self._item.path} may have been trained on {env_id}, or on {defined[0]}, which the code "
                "around it defines.\nChoose the env with --env, and name its module with --import if it is "
                "your own.",
                [_on(own, overrides)],
            )
        rivals = {self._successor(one) for one in rivals_in_code(Path(self._item.path), env_id)}
        others = [
            one for one in sorted(filter(None, rivals - {own})) if not atari.is_atari(one) and self._fits(one)
        ]
        if others and self._fits(own):
            raise QuestionError(
                f"{self._item.path} may have been trained on {env_id} or on {' or '.join(others)}: its path "
                "and the code around it do not settle which.\nChoose the env with --env.",
                [_on(name, overrides) for name in (own, *others)],
            )

    def _is_own(self, env_id: str) -> bool:
        return self._item.env is None or family(env_id) == family(self._item.env)

    def _training_envs(self, env_id: str, spec: EnvSpec, overrides: Overrides) -> tuple[EnvSpec, ...]:
        """The user's arguments may be those of training, or a change from them."""
        is_own = self._is_own(env_id)
        training_envs = [spec] if is_own else []
        if overrides.env_kwargs or env_id != (self._item.env or env_id):
            with suppress(RollscopeError):
                training_envs.append(self._view(self._item.env or env_id, Overrides())[0])
        return tuple(training_envs)

    def _with_trained_actions(
        self, spec: EnvSpec, training_envs: Sequence[EnvSpec]
    ) -> tuple[EnvSpec, list[str]]:
        """Adds what stood between the policy's actions and the env, as its saved space shows."""
        agent, given = self._agent, view_of(spec).actions
        if agent.sizes_only or not agent.action_spaces:
            return spec, []
        saved = agent.action_spaces[0]
        if agent.kind == "sb3" and np.any(getattr(saved, "start", 0)):
            return _with(spec, WrapperSpec(name="action_indices")), []
        if same_bounds(saved, given):
            return spec, []
        own, theirs = describe_space(saved), describe_space(given)
        if (
            self._run.is_recorded
            or not training_envs
            or any(same_bounds(saved, view_of(h).actions) for h in training_envs)
        ):
            return spec, [f"It was trained to act in {own}, and its actions were clipped to {theirs}."]
        assert isinstance(given, spaces.Box)
        if any(wrapper.name == "clip_action" for wrapper in spec.wrappers):
            return spec, []
        if (bounds := unit_range(saved)) and given.is_bounded():
            kwargs = {"min_action": bounds[0], "max_action": bounds[1]}
            note = f"It was saved acting in {own}, so its actions were rescaled to {theirs}."
            return _with(spec, WrapperSpec(name="rescale_action", kwargs=kwargs)), [note]
        raise QuestionError(
            f"{self._item.path} was trained to act in {own}, but {spec.id} takes {theirs}, and nothing says "
            "what stood between them. In a config.yml beside it, name the wrapper under env_wrapper, such as "
            "gymnasium.wrappers.RescaleAction with its bounds, or gymnasium.wrappers.ClipAction."
        )

    def _view(self, env_id: str, overrides: Overrides) -> tuple[EnvSpec, list[str]]:
        agent = self._agent
        configured = evaluation_kwargs(self._run) if self._is_own(env_id) else {}
        base, swap_notes = current_env(env_id, {**configured, **overrides.env_kwargs})
        spec, notes = self._with_configured_wrappers(base), list(swap_notes)
        if configured and configured != training_kwargs(self._run):
            notes.append(f"The env has the run's eval_env_kwargs, {configured}, as its evaluations had.")
        if agent.goal_keys and isinstance(view_of(spec).observations, spaces.Dict):
            spec = _with(spec, WrapperSpec(name="join_keys", kwargs={"keys": list(agent.goal_keys)}))

        view = view_of(spec)
        if not self._wrappers and (agent.observation_space is None or not agent.fits(*view[:2])):
            for guess, note in self._usual_wrappers(spec, overrides):
                if agent.fits(*view_of(guess)[:2]):
                    spec, view = guess, view_of(guess)
                    notes.append(f"No config says how observations were prepared, so {note}.")
                    break
        if not agent.fits(view.observations, view.actions):
            raise self._mismatch(spec, self._advice(env_id, view.observations))
        if agent.needs_action_masks and not view.has_action_masks:
            spec = self._with_masks(spec)
        return spec, notes

    def _with_configured_wrappers(self, spec: EnvSpec) -> EnvSpec:
        for wrapper in self._wrappers:
            is_unordered = wrapper.name == "frame_stack" and not wrapper.kwargs.get("channels_order")
            order = sb3_channels_order(view_of(spec).observations) if is_unordered else None
            kwargs = {**wrapper.kwargs, "channels_order": order} if order else wrapper.kwargs
            spec = _with(spec, replace(wrapper, kwargs=kwargs))
        return spec

    def _usual_wrappers(self, spec: EnvSpec, overrides: Overrides) -> Iterator[tuple[EnvSpec, str]]:
        """Only those that leave a mark on the observation's shape which nothing else would."""
        wanted = self._agent.observation_space
        shape = (4, 84, 84) if wanted is None else wanted.shape or ()
        observations = view_of(spec).observations
        if atari.is_atari(spec.id) and len(shape) == len(observations.shape or ()) == 3:
            yield from usual_pipelines(Path(self._item.path), self._agent, spec, min(shape), overrides)
        elif (
            wanted is not None and isinstance(observations, spaces.Dict) and "mission" in observations.spaces
        ):
            for name in ("ImgObsWrapper", "FlatObsWrapper"):
                yield _with(spec, WrapperSpec(name=name)), f"MiniGrid's {name} was used"
        elif (
            isinstance(observations, spaces.Dict | spaces.Tuple)
            and observations.is_np_flattenable
            and wanted is not None
        ):
            yield _with(spec, WrapperSpec(name="flatten")), "they were flattened into one vector"

    def _with_masks(self, spec: EnvSpec) -> EnvSpec:
        with closing(make_base_env(spec)) as env:
            if "action_mask" in env.reset(seed=0)[1]:
                return _with(spec, WrapperSpec(name="info_action_masks"))
        raise MismatchError(
            f"{self._item.path} was trained with action masks, and without them would take illegal actions. "
            f"{spec.id} offers none: give it an action_masks() method, and name its module with --import."
        )

    def _advice(self, env_id: str, given: Space) -> str:
        advice, wanted = "Choose the env that it was trained on.", self._agent.observation_space
        if self._item.format == "state-dict":
            fix = "give the network's class with --import MODULE --network MODULE:Class."
            if variants := [one for one in self.fitting_envs() if family(env_id) in one and one != env_id]:
                advice = f"It fits {variants[0]}: give that with --env."
            elif self._agent.takes(given):
                advice = f"Its inputs fit, so the env may be right and its last layer unknown: {fix}"
            elif self._item.env and self._is_own(env_id):
                advice = f"Its files name this env, so what is unknown is how its inputs are made: {fix}"
            else:
                advice += f" If this is it, {fix}"
        if wanted is not None and len(wanted.shape or ()) == len(given.shape or ()) == 1:
            count, remainder = divmod(spaces.flatdim(wanted), spaces.flatdim(given))
            if count > 1 and not remainder:
                advice += f" If it stacked frames, put 'frame_stack: {count}' in a config.yml beside it."
        return advice

    def _mismatch(self, spec: EnvSpec, advice: str) -> MismatchError:
        view = view_of(spec)
        observations, actions = self._agent.describe_spaces()
        wrapped = f" with {', '.join(wrapper.name for wrapper in spec.wrappers)}" if spec.wrappers else ""
        return MismatchError(
            f"{self._item.path} does not fit {spec.id}. The policy observes {observations} and acts in "
            f"{actions}; the env{wrapped} gives {describe_space(view.observations)} and takes "
            f"{describe_space(view.actions)}. {advice}"
        )

    def _alternatives(self, env_id: str, spec: EnvSpec, overrides: Overrides) -> Iterator[Alternative]:
        if any(wrapper.name == "zero_contact_forces" for wrapper in spec.wrappers):
            kwargs = {**overrides.env_kwargs, CONTACT_FORCES: True}
            yield Alternative(
                label="With real contact forces", overrides=replace(overrides, env_kwargs=kwargs)
            )
        trained, evaluated = training_kwargs(self._run), evaluation_kwargs(self._run)
        if trained != evaluated and evaluated.keys() <= trained.keys() and not overrides.env_kwargs:
            label = "With the env arguments of training"
            yield Alternative(label=label, overrides=replace(overrides, env_kwargs=trained))
        is_uncertain = env_id != spec.id or not (self._run.env or overrides.env)
        if is_uncertain:
            for name in envs_worth_trying(continuous=package_for(spec.id) is MUJOCO):
                if name != spec.id and family(name) == family(spec.id) and self._fits(name):
                    yield _on(name, overrides)


def _fits_recorded(agent: SavedAgent, observations: Space, actions: Space) -> bool:
    wanted, own = agent.observation_space, agent.action_spaces[0]
    if type(actions) is not type(own) or spaces.flatdim(actions) != spaces.flatdim(own):
        return False
    if not isinstance(wanted, spaces.Dict):
        return agent.fits(observations, own)
    return isinstance(observations, spaces.Dict) and all(
        key in observations.spaces and observations[key].shape == part.shape for key, part in wanted.items()
    )


def _on(env_id: str, overrides: Overrides) -> Alternative:
    return Alternative(label=f"On {env_id}", overrides=replace(overrides, env=env_id))


def _with(spec: EnvSpec, *wrappers: WrapperSpec) -> EnvSpec:
    return replace(spec, wrappers=spec.wrappers + wrappers)
