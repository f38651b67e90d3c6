"""Env ids as a scan meets them: in paths, and without Gymnasium wherever that can be avoided."""

import re
from functools import lru_cache
from pathlib import Path

from rollscope import user_code
from rollscope.envs.packages import ATARI, package_for
from rollscope.errors import RollscopeError

_BUILT_IN = re.compile(
    r"(CartPole|MountainCar|MountainCarContinuous|Pendulum|Acrobot|FrozenLake|FrozenLake8x8|Blackjack|"
    r"CliffWalking)(NoVel)?-v[01]|Taxi-v[34]"
)
_VERSIONED = re.compile(r"[A-Za-z][\w-]{0,100}?-v\d{1,3}(?!\d)")
_NO_ID = re.compile(r"(MiniGrid|BabyAI)-[a-z]|^[a-z]\w*(NoFrameskip|Deterministic)|-v([6-9]|\d\d+)$")
"""What has the form of a simulator's ids, and is none of them."""
_VARIANT = re.compile(r"(?<![A-Za-z])(Isaac|Safe|Safety|Custom|Modified|Sparse|Delayed)-[A-Z]")
"""As in `Isaac-Ant-v0`, which is no run on `Ant-v0`."""
_FOLDERS_ABOVE = 3


def env_in_path(path: Path) -> str | None:
    """An id such as the one in `ppo_CartPole-v1.zip` or `Hopper-v4__ppo__1__1700000000/agent.pt`."""
    for part in path.parts[: -_FOLDERS_ABOVE - 2 : -1]:
        if "-v" not in part or not (match := _VERSIONED.search(part)):
            continue
        if variant := _VARIANT.search(match[0]):
            return None if env_problem(whole := match[0][variant.start() :]) else whole
        if found := _known_ending(match[0], _imports()) or _atari_v5(match[0], part):
            return found
    return None


def _atari_v5(text: str, name: str) -> str | None:
    """The slash in `ALE/Breakout-v5` makes a folder, and leaves `Breakout-v5` in the run's own name."""
    if not (text.endswith("-v5") and ATARI.installed):
        return None
    plain = _games().get(re.split(r"[-_]", text)[-2].lower())
    # EnvPool calls a game `Breakout-v5` too, but has no sticky actions, and skips frames in its wrappers.
    if plain is None or "envpool" in name.lower():
        return plain
    return f"ALE/{plain.removesuffix('NoFrameskip-v4')}-v5"


def game_in_path(path: Path) -> str | None:
    """The env of an Atari agent kept under its game's short name, as in `breakout_25/00050`."""
    if not ATARI.installed:
        return None
    games = _games()
    for part in path.parts[: -_FOLDERS_ABOVE - 2 : -1]:
        words = re.findall(r"[a-z]+", part.lower())
        for name in [*map("".join, zip(words, words[1:], strict=False)), *words]:  # noqa: RUF007
            if name in games:
                return games[name]
    return None


def env_problem(env_id: str) -> str | None:
    """What must be installed or imported before this env can be made."""
    return _env_problem(env_id, _imports())


def _imports() -> tuple[str, ...]:
    """Part of each cache key, since the user's modules register more envs."""
    return tuple(user_code.imported_modules())


@lru_cache(maxsize=1024)
def _env_problem(env_id: str, _imported: tuple[str, ...]) -> str | None:
    if _BUILT_IN.fullmatch(env_id):
        return None
    if (package := package_for(env_id)) is not None and ":" not in env_id:
        return None if package.installed else str(package.missing(env_id))
    from rollscope.envs.resolve import current_env

    try:
        current_env(env_id, {})
    except RollscopeError as error:
        return str(error)
    return None


@lru_cache(maxsize=1024)
def _known_ending(text: str, imported: tuple[str, ...]) -> str | None:
    starts = [0, *(separator.end() for separator in re.finditer(r"[-_](?!v\d+$)", text))]
    # A slash cannot be part of a file name, so `ALE/Pong-v5` is saved as `ALE-Pong-v5`.
    endings = [re.sub(r"^ALE[-_]", "ALE/", text[start:]) for start in reversed(starts)]
    endings = [name for name in endings if not (package_for(name) and _NO_ID.search(name))]
    familiar = (name for name in endings if _BUILT_IN.fullmatch(name) or package_for(name))
    return next(familiar, None) or next((name for name in endings if not _env_problem(name, imported)), None)


@lru_cache(maxsize=1)
def _games() -> dict[str, str]:
    from rollscope.envs.catalog import known_env_ids

    suffix = "NoFrameskip-v4"
    return {name.removesuffix(suffix).lower(): name for name in known_env_ids() if name.endswith(suffix)}
