"""Which env a checkpoint that names none was trained on, where its spaces and traces settle that."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gymnasium import spaces

from rollscope.envs.catalog import find_registration, time_limit
from rollscope.envs.factory import envs_worth_trying, view_of
from rollscope.envs.plausible import behave_alike
from rollscope.envs.resolve import current_env
from rollscope.envs.spaces import same_bounds
from rollscope.errors import RollscopeError
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.source_files import envs_in_sources
from rollscope.specs import EnvSpec


def family(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id.rpartition(":")[2])


def likely_envs(path: Path, agent: SavedAgent, fitting: Sequence[EnvSpec]) -> list[EnvSpec]:
    """Those of the fitting envs that the evidence leaves; just one where the choice changes no score."""
    in_path = "/".join(path.parts[-4:])
    named = [spec for spec in fitting if _mentions(in_path, family(spec.id).removesuffix("Continuous"))]
    # `BipedalWalkerHardcore` in a path holds `BipedalWalker` too.
    names = {family(spec.id) for spec in named}
    named = [s for s in named if not any(family(s.id) in other for other in names - {family(s.id)})]
    in_code = {family(name) for name in envs_in_sources(path)} if agent.sizes_only else set()
    likely = named or [s for s in fitting if family(s.id) in in_code or _has_its_very_spaces(agent, s)]
    if not likely and agent.sizes_only and not in_code and not _names_an_env(in_path):
        # Rollscope's own envs are for policies that it trained, which name them.
        others = [spec for spec in fitting if not spec.id.startswith("rollscope/")]
        only = len({family(spec.id) for spec in others}) == 1
        likely = [spec for spec in others if only and isinstance(view_of(spec).observations, spaces.Box)]
    if len({family(spec.id) for spec in likely}) != 1:
        return likely
    if agent.sizes_only and (version := _version_named(path, family(likely[0].id))):
        with suppress(RollscopeError):
            if agent.fits(*view_of(replace(likely[0], id=current_env(version, {})[0].id))[:2]):
                return [replace(likely[0], id=version)]
    likely = _by_episode_lengths(agent, _existing_at_the_time(agent, likely))
    newest = max(likely, key=lambda spec: spec.id, default=None)
    if newest and all(spec is newest or behave_alike(spec, newest) for spec in likely):
        return [newest]
    return likely


def _names_an_env(text: str) -> bool:
    """One that does not fit, or is not installed, shows an env of the user's own, whatever else fits."""
    installed = {family(name) for name in envs_worth_trying(continuous=True)}
    return bool(re.search(r"[A-Z]\w*[a-z]\w*-v\d", text)) or any(_mentions(text, one) for one in installed)


def _version_named(path: Path, name: str) -> str | None:
    """As in `cartpole-v0.pth`, or else the only one in the code around it."""
    if found := re.findall(rf"(?i){re.escape(name)}-v(\d)(?!\d)", "/".join(path.parts[-4:])):
        return f"{name}-v{found[-1]}"
    in_code = [one for one in envs_in_sources(path) if family(one) == name]
    return in_code[0] if len(in_code) == 1 else None


def _mentions(text: str, name: str) -> bool:
    """As whole words, so that `quantile` does not name Ant, while `half_cheetah` and `ppoHopper` count."""
    letters = "[-_ ]?".join(map(re.escape, name))
    return bool(re.search(rf"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{letters})(?!(?!v\d)[a-z])", text))


def _has_its_very_spaces(agent: SavedAgent, spec: EnvSpec) -> bool:
    """A count of states is too weak a clue: an env of the user's could share it."""
    own, view = agent.observation_space, view_of(spec)
    if agent.sizes_only or own is None or isinstance(own, spaces.Discrete):
        return False
    return (
        own.dtype == view.observations.dtype
        and same_bounds(own, view.observations)
        and same_bounds(agent.action_spaces[0], view.actions)
    )


def _existing_at_the_time(agent: SavedAgent, versions: list[EnvSpec]) -> list[EnvSpec]:
    """MuJoCo's `-v5` came with Gymnasium 1.0."""
    is_older = agent.kind in ("sb2", "baselines") or (
        agent.traces and (agent.traces.gymnasium or (0,)) < (1,)
    )
    if not is_older:
        return versions
    return [spec for spec in versions if "_v5:" not in str(find_registration(spec.id).entry_point)]


def _by_episode_lengths(agent: SavedAgent, versions: list[EnvSpec]) -> list[EnvSpec]:
    """No episode outlasts its env's time limit, and several that end just there show it."""
    lengths = agent.traces.episode_lengths if agent.traces else []
    if not lengths:
        return versions
    limits = [time_limit(spec) or max(lengths) for spec in versions]
    possible = [(spec, limit) for spec, limit in zip(versions, limits, strict=True) if limit >= max(lengths)]
    reached = [spec for spec, limit in possible if lengths.count(limit) > 1]
    return reached or [spec for spec, _ in possible]
