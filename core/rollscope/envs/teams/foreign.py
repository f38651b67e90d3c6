"""Other people's PettingZoo parallel envs, as worlds of agents in a fixed order with array observations.

They are found on the allow-list, or in a module given with `--import`.
"""

import importlib
import importlib.util
import math
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope import user_code
from rollscope.envs.packages import entry_point_home
from rollscope.envs.teams.protocol import AgentActions, TeamStep
from rollscope.episode import Array
from rollscope.errors import MismatchError, MissingExtraError

_MASK = "action_mask"
# The only modules that a name from a file or the browser can import.
_ALLOWED_MODULES = re.compile(r"(mpe2|pettingzoo\.(atari|butterfly|classic|sisl))\.[a-z_]+_v\d{1,3}")


class ParallelWorld:
    """One env. An agent that has left, or has yet to join, observes zeros and earns nothing."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._ids = list(getattr(env, "possible_agents", ()))
        if not self._ids or not hasattr(env, "observation_space") or hasattr(env, "agent_iter"):
            raise MismatchError(
                f"{type(env).__name__} is not a PettingZoo parallel env with possible_agents. "
                "If it takes turns, convert it with pettingzoo.utils.aec_to_parallel."
            )
        self.agents = tuple(map(str, self._ids))
        self._given = [env.observation_space(agent) for agent in self._ids]
        for agent, given in zip(self.agents, self._given, strict=True):
            if isinstance(given, spaces.Dict) and _MASK in given.spaces:
                raise _masks_refused(agent, "observation")
        self._taken = [env.action_space(agent) for agent in self._ids]
        self.observation_spaces = tuple(map(_array_space, self.agents, self._given))
        self.action_spaces = tuple(map(_flat_actions, self.agents, self._taken))
        limit = getattr(env.unwrapped, "max_cycles", None)
        self.episode_length = limit if isinstance(limit, int) else None
        self._seen: dict[Any, Any] = {}

    def reset(self, seed: int | None) -> None:
        self._seen, infos = self.env.reset(seed=seed)
        _check_unmasked(self.env.agents, infos)

    def observe(self) -> list[Array]:
        """For each agent, [1, ...]."""
        views = []
        for agent, given, space in zip(self._ids, self._given, self.observation_spaces, strict=True):
            seen = self._seen.get(agent)
            view = np.zeros(space.shape) if seen is None else spaces.flatten(given, seen)
            views.append(np.array(view, dtype=space.dtype).reshape(1, *space.shape))
        return views

    def step(self, actions: Sequence[Array]) -> TeamStep:
        """Takes each agent's own action, and answers as a batch of one."""
        moves = {
            agent: _env_action(space, action)
            for agent, space, action in zip(self._ids, self._taken, actions, strict=True)
            if agent in self.env.agents
        }
        self._seen, rewards, terminations, truncations, infos = self.env.step(moves)
        cut = [bool(truncations.get(agent)) and not terminations.get(agent) for agent in self._ids]
        staying = [
            agent in self.env.agents and not (terminations.get(agent) or truncations.get(agent))
            for agent in self._ids
        ]
        _check_unmasked(compress(self._ids, staying), infos)
        reports = [info for agent in self._ids if isinstance(info := infos.get(agent), dict)]
        flags = [bool(info["is_success"]) for info in reports if "is_success" in info]
        return TeamStep(
            rewards=np.array([[rewards.get(agent, 0.0) for agent in self._ids]], dtype=float),
            terminated=np.array([not any(staying) and not any(cut)]),
            truncated=np.array([not any(staying) and any(cut)]),
            playing=np.array([staying]) | cut,
            success=np.array([all(flags)]) if flags else None,
        )


class ParallelBatch:
    """A `TeamBatch` that steps its envs one after another."""

    def __init__(self, make_env: Callable[[int], Any], count: int) -> None:
        """`make_env` is given the row."""
        self.count = count
        self._worlds = [ParallelWorld(make_env(row)) for row in range(count)]
        first = self._worlds[0]
        self.agents, self.episode_length = first.agents, first.episode_length
        self.observation_spaces, self.action_spaces = first.observation_spaces, first.action_spaces

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._worlds[row].reset(int(rng.integers(2**31)))

    def observe(self) -> list[Array]:
        by_agent = zip(*(world.observe() for world in self._worlds), strict=True)
        return [np.concatenate(views) for views in by_agent]

    def step(self, actions: Sequence[Array], active: Array) -> TeamStep:
        rewards = np.zeros((self.count, len(self.agents)))
        playing = np.zeros(rewards.shape, dtype=bool)
        terminated, truncated, success = np.zeros((3, self.count), dtype=bool)
        has_success = False
        for row in np.flatnonzero(active):
            step = self._worlds[row].step([own[row] for own in actions])
            rewards[row], playing[row] = step.rewards[0], step.playing[0]
            terminated[row], truncated[row] = step.terminated[0], step.truncated[0]
            if step.success is not None:
                success[row], has_success = step.success[0], True
        return TeamStep(rewards, terminated, truncated, playing, success if has_success else None)

    def close(self) -> None:
        for world in self._worlds:
            world.env.close()


def _check_unmasked(agents: Iterable[Any], infos: Mapping[Any, Any] | None) -> None:
    """No space declares a mask that comes in the infos, so it is found when it first forbids an action."""
    for agent in agents:
        info = (infos or {}).get(agent)
        mask = info.get(_MASK) if isinstance(info, Mapping) else None
        parts = mask if isinstance(mask, tuple | list) else [mask]  # A MultiDiscrete has one for each choice.
        if not all(part is None or np.all(part) for part in parts):
            raise _masks_refused(agent, "info")


def _masks_refused(agent: object, where: str) -> MismatchError:
    return MismatchError(
        f"The agent {agent} has an {_MASK} in its {where}. Rollscope's teams and baselines do not apply "
        "masks, so they would take illegal actions. Wrap the env so that it accepts every action and "
        f"gives no {_MASK}."
    )


def _array_space(agent: str, space: spaces.Space[Any]) -> spaces.Box:
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3:
        return spaces.Box(0, 255, space.shape, np.uint8)
    try:
        return spaces.Box(-np.inf, np.inf, (spaces.flatdim(space),), np.float32)
    except (ValueError, NotImplementedError) as error:
        raise MismatchError(
            f"The agent {agent} observes {space}, which has no fixed size. Wrap the env so that it has."
        ) from error


def _flat_actions(agent: str, space: spaces.Space[Any]) -> AgentActions:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):  # One choice among all of the combinations.
        return spaces.Discrete(math.prod(space.nvec.ravel().tolist()))
    if isinstance(space, spaces.Box):
        return spaces.Box(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
    raise MismatchError(
        f"The agent {agent} acts in {space}. Wrap the env so that it takes Box, Discrete or MultiDiscrete."
    )


def _env_action(space: Any, action: Array) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(action) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        choices = np.unravel_index(int(action), tuple(space.nvec.ravel()))
        return np.reshape(choices, space.shape).astype(space.dtype) + space.start
    return np.clip(np.reshape(action, space.shape).astype(space.dtype), space.low, space.high)


def is_parallel_env(name: str) -> bool:
    """Imports nothing that has not been trusted already."""
    return _is_listed(name) or _users_creator(name) is not None


def parallel_env_creator(name: str) -> Callable[..., Any] | None:
    if not _is_listed(name):
        return _users_creator(name)
    try:
        creator: Callable[..., Any] | None = getattr(importlib.import_module(name), "parallel_env", None)
    except ImportError as error:
        family = name.split(".")[1]
        install = "mpe2" if name.startswith("mpe2") else f'"pettingzoo[{family}]"'
        raise MissingExtraError(f"{name} needs {error.name}. Run: pip install {install}") from error
    return creator


def parallel_env_names() -> list[str]:
    """Those worth offering in a list. PettingZoo's own families need further packages, so are left out."""
    return [
        *_modules_of("mpe2"),
        *filter(_users_creator, user_code.imported_modules()),
        *_users_registrations(),
    ]


def _is_listed(name: str) -> bool:
    return bool(_ALLOWED_MODULES.fullmatch(name)) and name in _modules_of(name.rpartition(".")[0])


def _modules_of(package: str) -> list[str]:
    top, *below = package.split(".")
    found = importlib.util.find_spec(top)
    folders = ["/".join([folder, *below]) for folder in (found and found.submodule_search_locations) or ()]
    names = (f"{package}.{module.name}" for module in pkgutil.iter_modules(folders))
    return [name for name in names if _ALLOWED_MODULES.fullmatch(name)]


def _users_registrations() -> list[str]:
    registry = getattr(sys.modules.get("pettingzoo"), "parallel_registry", {})
    homes = {name: entry_point_home(spec.entry_point) for name, spec in registry.items()}
    return [name for name, home in homes.items() if user_code.is_trusted(home.partition(":")[0])]


def _users_creator(name: str) -> Callable[..., Any] | None:
    """`module`, for its `parallel_env`; `module:Class`, for a `ParallelEnv`; or an id that it registered."""
    if name in _users_registrations():
        return partial(sys.modules["pettingzoo"].make, "parallel", name)
    module, _, attribute = name.partition(":")
    if not user_code.is_trusted(module) or module not in sys.modules:
        return None
    creator: Callable[..., Any] | None = getattr(sys.modules[module], attribute or "parallel_env", None)
    if attribute in ("", "parallel_env"):
        return creator
    base = getattr(sys.modules.get("pettingzoo"), "ParallelEnv", ())
    return creator if isinstance(creator, type) and issubclass(creator, base) else None
