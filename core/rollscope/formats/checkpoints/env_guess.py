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
from rollscope.formats.checkpoints.env_in_code import envs_in_sources, own_envs_in_training, own_names
from rollscope.formats.checkpoints.saved_agent import SavedAgent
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
    in_code = {family(name) for name in envs_in_sources(path)}
    likely = [spec for spec in fitting if _has_its_very_spaces(agent, spec)]
    # Where spaces were saved, the code only chooses among the envs that have them.
    coded = [spec for spec in (fitting if agent.sizes_only else likely) if family(spec.id) in in_code]
    hardcore = [spec for spec in coded if "Hardcore" in spec.id]
    is_hardcore = hardcore == coded or "hardcore" in own_names(path).lower()
    likely = (hardcore if is_hardcore else []) or named or coded or likely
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
    version = _version_named(path, family(newest.id)) if newest else None
    return [spec for spec in likely if spec.id == version] or likely


def retired_env(path: Path, agent: SavedAgent) -> str | None:
    """Ant lost its contact forces from `-v4` on, so no current env has the sizes of the older ones."""
    in_code = sorted(one for one in envs_in_sources(path) if one in ("Ant-v2", "Ant-v3"))
    with suppress(RollscopeError):
        is_named = in_code or _mentions("/".join(path.parts[-4:]), "Ant")
        if is_named and agent.fits(*view_of(current_env(name := min(in_code, default="Ant-v3"), {})[0])[:2]):
            return name
    return None


def version_in_code(path: Path, env_id: str) -> str | None:
    """The one version of this env that the code has, if only the project's name gives another."""
    versions = [one for one in envs_in_sources(path) if family(one) == family(env_id)]
    is_other = len(versions) == 1 and versions != [env_id] and env_id not in own_names(path)
    return versions[0] if is_other else None


def own_rivals(path: Path, env_id: str) -> list[str]:
    """A changed copy of an env keeps its spaces, and often its name. So the code has to have its id too."""
    is_in_code = family(env_id) in {family(one) for one in envs_in_sources(path)}
    names = own_names(path)
    is_named = env_id in names or (is_in_code and _mentions(names, family(env_id).removesuffix("Continuous")))
    return [] if is_named else own_envs_in_training(path, env_id)


def rivals_in_code(path: Path, env_id: str) -> list[str]:
    """The variants and versions of an env that its path suggests, if the code may have trained on those."""
    own, names, in_code = family(env_id), own_names(path).lower(), envs_in_sources(path)
    if own == "BipedalWalker" and "hardcore" in names:
        return ["BipedalWalkerHardcore-v3"]
    if env_id.lower() in names:
        return []
    versions = [] if env_id in in_code else [one for one in in_code if family(one) == own]
    variants = [one for one in in_code if family(one) != own and (own in one or family(one) in own)]
    # `bipedalwalker` in a name does not rule its hardcore variant out, as `hardcore` does the plain one.
    is_named = re.search("hardcore" if "Hardcore" in own else "normal(?!i)|easy", names)
    return versions if is_named else versions + variants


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
