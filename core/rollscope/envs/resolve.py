"""From the id that a user, a run or a dataset names to the env that is made, with a note for each change."""

import re
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from rollscope.envs import atari
from rollscope.envs.catalog import find_registration, is_usable, known_env_ids, lookup
from rollscope.envs.factory import WRAPPERS_ARGUMENT
from rollscope.envs.packages import MUJOCO, package_for
from rollscope.envs.teams.catalog import env_notes, is_team_env, team_env
from rollscope.envs.wrappers import VELOCITIES
from rollscope.specs import EnvSpec, Json, WrapperSpec

Resolved = tuple[EnvSpec, tuple[str, ...]]
CONTACT_FORCES = "use_contact_forces"
"""The keyword argument that gives an agent from a retired Ant or Humanoid the real contact forces."""

_SAME = "behaves the same"
_UNKNOWN = "is the oldest version left and may behave differently"
_LIDAR = "reports the nearest lidar hit, not the furthest"
_RETIRED = {
    "Pendulum-v0": ("Pendulum-v1", _SAME),
    "LunarLander-v2": ("LunarLander-v3", _SAME),
    "LunarLanderContinuous-v2": ("LunarLanderContinuous-v3", _SAME),
    "BipedalWalker-v2": ("BipedalWalker-v3", _LIDAR),
    "BipedalWalkerHardcore-v2": ("BipedalWalkerHardcore-v3", _LIDAR),
    "CarRacing-v0": ("CarRacing-v3", "decides differently when a lap is complete"),
    "CarRacing-v1": ("CarRacing-v3", _SAME),
    "CarRacing-v2": ("CarRacing-v3", _SAME),
    "CliffWalking-v0": ("CliffWalking-v1", _SAME),
    "FrozenLake-v0": ("FrozenLake-v1", _SAME),
    "FrozenLake8x8-v0": ("FrozenLake8x8-v1", _SAME),
    "Taxi-v3": ("Taxi-v4", _SAME),
    **{f"Pusher-v{n}": ("Pusher-v5", "has a changed model and so may score differently") for n in (2, 4)},
}
NO_STEP_LIMIT = -1
"""Gymnasium's `max_episode_steps` for none."""


def resolve_env(env_id: str, kwargs: Mapping[str, Any] = MappingProxyType({})) -> Resolved:
    """The env for a policy that brings no wrappers of its own. Atari gets the usual four grey frames.

    Raises:
        UsageError: for an unknown id, with the nearest known one.
        MissingExtraError: if its simulator is not installed.
    """
    spec, notes = current_env(env_id, kwargs)
    if atari.is_atari(spec.id) and spec.kwargs.get("obs_type", "rgb") == "rgb":
        spec = replace(spec, wrappers=atari.sb3_atari_wrappers(spec))
    return spec, notes


def current_env(env_id: str, kwargs: Mapping[str, Any]) -> Resolved:
    """The current env that behaves like `env_id`, with only the wrappers needed to make it so."""
    env_id = env_id.strip()
    # Whether to draw is Rollscope's choice; `human` would open a window.
    kwargs = {key: value for key, value in kwargs.items() if key != "render_mode"}
    if is_team_env(env_id):
        return (team := team_env(env_id, kwargs)), env_notes(team)
    package = package_for(env_id)
    if ":" in env_id and (found := lookup(env_id)) is not None and lookup(found.id) is found:
        env_id = found.id
    if (match := re.fullmatch(r"(\w+)NoVel(-v\d)", env_id)) and match[1] in VELOCITIES and not lookup(env_id):
        spec, notes = current_env(match[1] + match[2], kwargs)
        return replace(spec, wrappers=(WrapperSpec(name="hide_velocity"),)), notes
    if package is not None and not package.registers_envs and not package.installed:
        raise package.missing(env_id)
    if env_id in _RETIRED and lookup(_RETIRED[env_id][0]):
        return _swap(env_id, *_RETIRED[env_id], kwargs)
    if package is MUJOCO and env_id.endswith(("-v1", "-v2", "-v3")):
        return _from_mujoco_py(env_id, kwargs)
    is_gone = (registered := lookup(env_id)) is None or not is_usable(registered)
    if is_gone and (successor := _retired_atari(env_id, kwargs) or _next_version(env_id, kwargs)):
        return successor
    find_registration(env_id)
    return EnvSpec(id=env_id, kwargs=kwargs), ()


def successor_difference(env_id: str) -> str | None:
    """For a retired id whose successor may score a policy differently, a phrase that says how."""
    notes = current_env(env_id, {})[1]
    differences = (_UNKNOWN, *(difference for _, difference in _RETIRED.values() if difference != _SAME))
    return next((one for one in differences if any(note.endswith(f"{one}.") for note in notes)), None)


def _swap(old: str, new: str, difference: str, kwargs: Mapping[str, Any]) -> Resolved:
    return EnvSpec(id=new, kwargs=kwargs), (f"{old} is retired, so this ran on {new}, which {difference}.",)


def _from_mujoco_py(env_id: str, kwargs: dict[str, Any]) -> Resolved:
    body = env_id.rpartition("-v")[0]
    difference = "has the same observations and rewards on a newer simulator"
    if body not in ("Ant", "Humanoid", "HumanoidStandup"):
        return _swap(env_id, f"{body}-v4", difference, kwargs)
    real_forces = bool(kwargs.pop(CONTACT_FORCES, False))
    if body == "Ant" and real_forces:
        kwargs[CONTACT_FORCES] = True
    elif body == "Humanoid":  # -v4 charges nothing for contact, and so has no such arguments.
        kwargs = {key: value for key, value in kwargs.items() if not key.startswith("contact_cost")}
    spec, notes = _swap(env_id, f"{body}-v4", difference, kwargs)
    if real_forces:
        return spec, notes
    zeroed = WrapperSpec(name="zero_contact_forces", kwargs={"append": body == "Ant"})
    note = f"Contact forces are given as zero, as mujoco-py 2 reported them on {env_id}."
    return replace(spec, wrappers=(zeroed,)), (*notes, note)


def _retired_atari(env_id: str, kwargs: Mapping[str, Any]) -> Resolved | None:
    """ale-py now spells `-ram` and `Deterministic` as keyword arguments."""
    match = re.fullmatch(r"((?:ALE/)?[A-Za-z0-9]+?)(-ram)?(NoFrameskip|Deterministic)?(-v[045])", env_id)
    if match is None or not (match[2] or match[3] == "Deterministic"):
        return None
    game, ram, variant, version = match.groups()
    settings: dict[str, Any] = {"obs_type": "ram"} if ram else {}
    if variant == "Deterministic":
        settings["frameskip"] = 3 if game == "SpaceInvaders" else 4
    current = f"{game}{'NoFrameskip' if variant else ''}{version}"
    if lookup(current) is None:
        return None
    described = ", ".join(f"{key}={value}" for key, value in settings.items())
    return _swap(env_id, current, f"{_SAME} with {described}", {**settings, **kwargs})


def _next_version(env_id: str, kwargs: Mapping[str, Any]) -> Resolved | None:
    name, _, version = env_id.rpartition("-v")
    if not (version.isdecimal() and len(version) < 4):
        return None
    siblings = (known.rpartition("-v") for known in known_env_ids())
    versions = [int(number) for family, _, number in siblings if family == name and number.isdecimal()]
    if not versions or int(version) > min(versions):
        return None
    return _swap(env_id, f"{name}-v{min(versions)}", _UNKNOWN, kwargs)


def recorded_env(env_id: str, kwargs: Json) -> Resolved:
    """Arguments that repeat the registered ones are left out, so that the usual env has its usual spec."""
    spec, _ = resolve_env(env_id)
    registration = find_registration(spec.id)
    usual = {
        **registration.kwargs,
        "max_episode_steps": registration.max_episode_steps or NO_STEP_LIMIT,
        WRAPPERS_ARGUMENT: [
            {"entry_point": one.entry_point, "kwargs": one.kwargs} for one in registration.additional_wrappers
        ],
    }
    own = {
        name: value for name, value in kwargs.items() if name not in usual or not _same(usual[name], value)
    }
    spec, notes = resolve_env(env_id, own)
    # An Atari game that was recorded inside wrappers has had its frames prepared already.
    has_own_frames = WRAPPERS_ARGUMENT in own and any(one.name == "atari" for one in spec.wrappers)
    return replace(spec, wrappers=()) if has_own_frames else spec, notes


def _same(registered: object, recorded: object) -> bool:
    """JSON has turned tuples into lists."""
    if isinstance(registered, tuple | list) and isinstance(recorded, list):
        return len(registered) == len(recorded) and all(map(_same, registered, recorded))
    return (registered == recorded) is True
