"""Guesses a run's algorithm, task and seed from the names of its folders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.formats.logs.names import KNOWN_ALGORITHMS

_CLEANRL = re.compile(r"(?P<task>.+?)__(?P<algorithm>.+)__(?P<seed>\d+)__\d{9,}")
_ALFRED_STORAGE = re.compile(r"[^_]+(?:_[0-9a-f-]{6,}|_unknown)+_(?P<algorithm>[^_]+)_(?P<task>[^_]+)(_.*)?")
_ENV_ID = re.compile(r"[A-Z][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*?-v\d+|[a-z][A-Za-z0-9]*-v\d+")
_SEED = re.compile(r"(?<![a-z])(?:seed[_\-= ]?|s)(\d+)(?![a-z\d]|\.\d)", re.IGNORECASE)
_RUN_NUMBER = re.compile(r"(?:^|[_\- ]|(?<![a-z])(?:run|trial|rep)[_\- ]?)(\d{1,9})$", re.IGNORECASE)
_STAMP = re.compile(
    r"\d{4}[-_.]?\d\d[-_.]?\d\d([-_T ]\d\d([-_:.]?\d\d){1,2})?(?!\d)"
    r"|\d{9,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_SAYS_NOTHING = re.compile(
    r"(runs?|logs?|results?|outputs?|out|data|exps?|experiments?|storage|tb|tensorboard|tmp|demo|home|)\d*",
    re.IGNORECASE,
)
_NEAREST = 4


@dataclass(frozen=True, kw_only=True)
class Guess:
    algorithm: str | None = None
    task: str | None = None
    seed: int | None = None


def names_a_seed(name: str) -> bool:
    return bool(name.isdigit() or _SEED.search(name))


def without_seed(path: str) -> tuple[str, ...]:
    """The names in a path that several seeds of one experiment would share."""
    *above, own = (_SEED.sub("", _STAMP.sub("", part)).strip("_- ") for part in re.split(r"[/\\]", path))
    return (*above, _RUN_NUMBER.sub("", own))


def guess_names(parts: Sequence[str], *, task: str | None = None) -> Guess:
    """`parts` are a path's folders, outermost first. `task` is the run's task, where it is known.

    >>> guess_names(["runs", "sac", "Hopper-v4", "seed3"])
    Guess(algorithm='sac', task='Hopper-v4', seed=3)
    """
    if found := _CLEANRL.fullmatch(parts[-1]):
        return Guess(algorithm=found["algorithm"], task=found["task"], seed=int(found["seed"]))
    rest = [_STAMP.sub("", part).strip("_- ") for part in reversed(parts[-_NEAREST:]) if part != "/"]
    seed = _take(rest, _SEED)
    if len(parts) > 2 and re.fullmatch(r"experiment\d+", parts[-2]):
        if found := _ALFRED_STORAGE.fullmatch(parts[-3]):
            return Guess(algorithm=found["algorithm"], task=found["task"], seed=_number(seed))
        rest[1] = ""
    if seed is None:
        nearest = rest[:1]
        seed = _take(nearest, _RUN_NUMBER)
        rest[:1] = nearest
    for index, part in enumerate(rest):
        # "ppo-Hopper-v4" would otherwise be read as one env id.
        first, _, tail = part.partition("-")
        rest[index] = f"{first}_{tail}" if tail and first.lower() in KNOWN_ALGORITHMS else part
    env_id = _take(rest, _ENV_ID)
    task = task or env_id
    rest = [part for part in rest if not _SAYS_NOTHING.fullmatch(part) and part.lower() != str(task).lower()]
    return _assign(rest, task, _number(seed))


def _assign(rest: list[str], task: str | None, seed: int | None) -> Guess:
    """`rest` is what is left of the names, nearest first."""
    for index, part in enumerate(rest):
        words = re.split(r"[_\- ]+", part)
        known = [word for word in words if word.lower() in KNOWN_ALGORITHMS]
        if not known:
            continue
        task = task or next(iter(rest[:index]), None)
        if task is not None:  # The whole name is kept, so that ppo_small and ppo_large stay apart.
            return Guess(algorithm=part, task=task, seed=seed)
        others = ["_".join(word for word in words if word != known[0]), *rest[index + 1 :]]
        return Guess(algorithm=known[0], task=next(filter(None, others), None), seed=seed)
    # With no familiar name, the nearest folder is taken for the thing being compared.
    return Guess(algorithm=next(iter(rest), None), task=task or next(iter(rest[1:]), None), seed=seed)


def _take(rest: list[str], pattern: re.Pattern[str]) -> str | None:
    """Cut the nearest match out of the names, and return it."""
    for index, part in enumerate(rest):
        if found := pattern.search(part):
            rest[index] = "_".join(
                filter(None, (part[: found.start()].strip("_- "), part[found.end() :].strip("_- ")))
            )
            return found[found.lastindex or 0]
    return None


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)
