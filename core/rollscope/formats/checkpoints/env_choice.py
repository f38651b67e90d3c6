"""Picks the env for a checkpoint and rebuilds the view of it that the policy was trained on."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from gymnasium import spaces

from rollscope.envs import atari
from rollscope.envs.factory import make_base_env
from rollscope.envs.fitting import envs_worth_trying, view_of
from rollscope.envs.packages import MUJOCO, package_for
from rollscope.envs.resolve import CONTACT_FORCES, current_env
from rollscope.envs.spaces import describe_space, same_bounds
from rollscope.errors import MismatchError, RollscopeError, UsageError
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.zoo_env import configured_kwargs, configured_wrappers
from rollscope.formats.items import Item
from rollscope.formats.plan import Alternative, Overrides
from rollscope.specs import EnvSpec, WrapperSpec

_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class EnvChoice:
    spec: EnvSpec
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
        """Raises `MismatchError`, with both sides' spaces, if the policy cannot run there."""
        trained_on = self._item.env
        if overrides.env is not None:
            env_id, source, guessed = overrides.env.strip(), "your choice", False
        elif trained_on is not None and self._run.env:
            env_id, source, guessed = trained_on, self._run.env_source, False
        elif trained_on is not None:
            env_id, source, guessed = trained_on, "the name of its file or folder", True
        else:
            env_id, source, guessed = self._guess(), "the spaces that it was saved with", True

        notes = [f"The env was taken to be {env_id} from {source}."] if guessed else []
        if trained_on is not None and env_id == self._successor(trained_on):
            env_id = trained_on  # So that it keeps whatever makes the successor behave alike.
        elif trained_on is not None and env_id != trained_on:
            notes.append(f"It was trained on {trained_on}, not on {env_id}.")
        spec, more = self._view(env_id, overrides)
        return EnvChoice(
            spec=spec,
            source=source,
            guessed=guessed,
            notes=(*notes, *more),
            alternatives=tuple(self._alternatives(env_id, spec, overrides)),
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

    def _guess(self) -> str:
        fitting = self.fitting_envs()
        in_path = re.sub(r"[^a-z0-9]", "", "".join(Path(self._item.path).parts[-3:]).lower())
        named = [name for name in fitting if _family(name).lower() in in_path]
        # Sizes alone are too weak a clue: any env of the user's own could have the same.
        likely = named or [name for name in fitting if not self._agent.sizes_only and self._same_bounds(name)]
        if likely and len(set(map(_family, likely))) == 1:
            return max(likely)
        observations, actions = self._agent.describe_spaces()
        options = (
            f"These fit: {', '.join(fitting[:_MOST_LISTED])}."
            if fitting
            else "No installed env is known to fit."
        )
        raise UsageError(
            f"{self._item.path} does not say which env it was trained on. It observes {observations} and "
            f"acts in {actions}. {options} Choose the env with --env, and name its module with --import "
            "if it is your own."
        )

    def _same_bounds(self, env_id: str) -> bool:
        view = view_of(EnvSpec(id=env_id, wrappers=self._wrappers))
        own = self._agent.observation_space
        return (
            own is not None
            and same_bounds(own, view.observations)
            and same_bounds(self._agent.action_spaces[0], view.actions)
        )

    def _view(self, env_id: str, overrides: Overrides) -> tuple[EnvSpec, list[str]]:
        agent = self._agent
        is_own_env = self._item.env is None or _family(env_id) == _family(self._item.env)
        kwargs = {**(configured_kwargs(self._run) if is_own_env else {}), **overrides.env_kwargs}
        base, swap_notes = current_env(env_id, kwargs)
        spec, notes = replace(base, wrappers=base.wrappers + self._wrappers), list(swap_notes)
        if agent.goal_keys and isinstance(view_of(spec).observations, spaces.Dict):
            spec = _with(spec, WrapperSpec(name="join_keys", kwargs={"keys": list(agent.goal_keys)}))

        view = view_of(spec)
        if not self._wrappers and (agent.observation_space is None or not agent.fits(*view[:2])):
            for wrappers, note in self._usual_wrappers(spec):
                if agent.fits(*view_of(guess := _with(spec, *wrappers))[:2]):
                    spec, view = guess, view_of(guess)
                    notes.append(f"No config says how observations were prepared, so {note}.")
                    break
        if not agent.fits(view.observations, view.actions):
            raise self._mismatch(spec)
        if agent.needs_action_masks and not view.has_action_masks:
            spec = self._with_masks(spec)
        if (
            not agent.sizes_only
            and agent.action_spaces
            and not same_bounds(agent.action_spaces[0], view.actions)
        ):
            notes.append(
                f"It was trained to act in {agent.describe_spaces()[1]}, and its actions were clipped to "
                f"{describe_space(view.actions)}."
            )
        return spec, notes

    def _usual_wrappers(self, spec: EnvSpec) -> Iterator[tuple[tuple[WrapperSpec, ...], str]]:
        """Only those that leave a mark on the observation's shape which nothing else would."""
        wanted = self._agent.observation_space
        shape = (4, 84, 84) if wanted is None else wanted.shape or ()
        observations = view_of(spec).observations
        if atari.is_atari(spec.id) and len(shape) == len(observations.shape or ()) == 3:
            if self._agent.atari_pipeline == "baselines":
                yield atari.baselines_atari(spec.id).wrappers, "OpenAI Baselines' Atari pipeline was used"
            yield atari.sb3_atari_wrappers(spec, min(shape)), "Stable-Baselines3's Atari pipeline was used"
        elif (
            wanted is not None and isinstance(observations, spaces.Dict) and "mission" in observations.spaces
        ):
            for name in ("ImgObsWrapper", "FlatObsWrapper"):
                yield (WrapperSpec(name=name),), f"MiniGrid's {name} was used"
        elif (
            isinstance(observations, spaces.Dict | spaces.Tuple)
            and observations.is_np_flattenable
            and wanted is not None
        ):
            yield (WrapperSpec(name="flatten"),), "they were flattened into one vector"

    def _with_masks(self, spec: EnvSpec) -> EnvSpec:
        with closing(make_base_env(spec)) as env:
            if "action_mask" in env.reset(seed=0)[1]:
                return _with(spec, WrapperSpec(name="info_action_masks"))
        raise MismatchError(
            f"{self._item.path} was trained with action masks, and without them would take illegal actions. "
            f"{spec.id} offers none: give it an action_masks() method, and name its module with --import."
        )

    def _mismatch(self, spec: EnvSpec) -> MismatchError:
        view = view_of(spec)
        observations, actions = self._agent.describe_spaces()
        wrapped = f" with {', '.join(wrapper.name for wrapper in spec.wrappers)}" if spec.wrappers else ""
        advice = "Choose the env that it was trained on."
        wanted, given = self._agent.observation_space, view.observations.shape
        if wanted is not None and len(wanted.shape or ()) == len(given or ()) == 1:
            count, remainder = divmod(spaces.flatdim(wanted), spaces.flatdim(view.observations))
            if count > 1 and not remainder:
                advice += f" If it stacked frames, put 'frame_stack: {count}' in a config.yml beside it."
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
        is_uncertain = env_id != spec.id or not (self._run.env or overrides.env)
        if is_uncertain:
            for name in envs_worth_trying(continuous=package_for(spec.id) is MUJOCO):
                if name != spec.id and _family(name) == _family(spec.id) and self._fits(name):
                    yield Alternative(label=f"On {name}", overrides=replace(overrides, env=name))


def _family(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id.rpartition(":")[2])


def _with(spec: EnvSpec, *wrappers: WrapperSpec) -> EnvSpec:
    return replace(spec, wrappers=spec.wrappers + wrappers)
