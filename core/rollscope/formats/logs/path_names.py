"""Reads a run's algorithm, task and seed off the names in its path, as far as familiar words go."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rollscope.formats.logs.names import KNOWN_ALGORITHMS


def _any(words: str) -> str:
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


_START, _END, _GAP = r"(?<![^\W_])", r"(?![^\W_])", r"[_\- ]"
_CLEANRL = re.compile(r"(?P<task>.+?)__(?P<algorithm>.+)__(?P<seed>\d+)__\d{9,}")
_ALFRED_STORAGE = re.compile(r"[^_]+(?:_[0-9a-f-]{6,}|_unknown)+_(?P<algorithm>[^_]+)_(?P<task>[^_]+)(_.*)?")
_KIND = _any("double duel dueling noisy prioritized per discrete continuous recurrent lstm")
_ONE_ALGORITHM = (
    rf"(?:{_any(' '.join(KNOWN_ALGORITHMS))}(?:-?v?\d)?|ours|baseline|td-mpc\d?|[a-z]*(?:dqn|ddpg|td3)"
    r"|(?-i:[A-Za-z]*(?:DQN|PPO|SAC|TD3|DDPG|TRPO|A2C)[A-Za-z]*))"
)
_ALGORITHM = re.compile(
    rf"{_START}(?:{_KIND}{_GAP})*{_ONE_ALGORITHM}(?:{_GAP}(?:{_ONE_ALGORITHM}|{_KIND}))*{_END}", re.I
)
_NO_ALGORITHM = rf"(?!(?i:{_ONE_ALGORITHM}){_END})"
# All the words of `hopper-medium-v2` are the task, or `hopper` and `walker2d` would compete on `medium-v2`.
_ENV_ID = re.compile(
    rf"{_START}{_NO_ALGORITHM}(?:[A-Z][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*?"
    rf"|(?:[a-z][a-z0-9]*-{_NO_ALGORITHM})*?[a-z][A-Za-z0-9]*)-v\d+"
)
_BODY = _any(
    "acrobot ant asterix atari ball_in_cup beamrider bipedalwalker blackjack breakout carracing cartpole "
    "cheetah cliffwalking dmc dog enduro finger fish freeway frozenlake halfcheetah hopper humanoid "
    "invertedpendulum lunarlander lunarlandercontinuous minigrid mountaincar mountaincarcontinuous mspacman "
    "pendulum pong pusher qbert quadruped reacher seaquest spaceinvaders swimmer taxi walker walker2d"
)
_FEAT = re.compile(_any("balance catch easy hard hop run spin stand swingup trot walk"), re.I)
# Words after a body belong to the task, so that `hopper-hop` and `hopper-stand` never compete.
_TASK = re.compile(rf"{_START}{_BODY}(?:{_GAP}{_NO_ALGORITHM}[a-z]+(?:2d)?)*{_END}", re.I)
_SEED = re.compile(r"(?<![a-z])(?:seed[_\-= ]?|s)(\d+)(?![a-z\d]|\.\d)", re.I)
_RUN_NUMBER = re.compile(r"(?:^|[_\- ]|(?<![a-z])(?:run|trial|rep)[_\- ]?)(\d{1,9})$", re.I)
_QUANTITY = _any("lr size hidden batch bs layers units width depth steps envs epochs k n")
_SETTING = re.compile(rf"(?:\de|{_START}{_QUANTITY}){_GAP}\d+$", re.I)
_STAMP = re.compile(
    r"\d{4}(_\d\d){5}(_[0-9a-f]{5})?_0\d{3}$"  # rllab's, with the job's number.
    r"|\d{4}[-_.]?\d\d[-_.]?\d\d([-_T ]\d\d([-_:.]?\d\d){1,2})?(_\d{4}--s-\d+)?(?!\d)"
    r"|([A-Z][a-z]{2}\d\d_|^)\d\d-\d\d-\d\d(?!\d)|\d{9,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_CHAPTER = re.compile(r"^\d+\.\d*[ _]?(?=[A-Z])")
_FILLER = _any(
    "run log result output out data exp experiment storage tb tensorboard tmp demo home env train training "
    "eval evaluation test reward return score curve learning progress metric cmd pytorch tf"
)
_SAYS_NOTHING = re.compile(rf"(?:(?:{_FILLER}s?)?\d*(?:{_GAP}|$))*", re.I)
_TRAILING_FILLER = re.compile(rf"(?:{_GAP}(?!run\b){_FILLER}s?)+$", re.I)
_MADE_UP = re.compile(r"[a-z]+-[a-z]+-\d+")
MLFLOW_RUN = re.compile(r"[0-9a-f]{32}")
WANDB_RUN = re.compile(r"(offline-|dry)?run-\d{8}_\d{6}-.+")
RAY_TRIAL = re.compile(
    r"(?P<name>.+?)(?P<id>_[0-9a-f]{5}_\d{5}|_[0-9a-f]{8})?(_\d+(_[^=]*=.*)?)?_\d{4}-\d\d-\d\d_\d\d-\d\d-.*"
)
NEAREST = 4
"""How many of a path's last names are looked at, at the least."""


@dataclass(frozen=True, kw_only=True)
class Guess:
    algorithm: str | None = None
    task: str | None = None
    seed: int | None = None
    inner: tuple[str, ...] = ()
    """Names of unknown meaning that lie nearer to the run than its algorithm does, nearest first."""
    outer: tuple[str, ...] = ()
    """The other names of unknown meaning."""


def names_a_seed(name: str) -> bool:
    return bool(name.isdigit() or _SEED.search(name))


def names_an_algorithm(name: str) -> bool:
    return bool(_ALGORITHM.search(name))


def is_made_up(name: str) -> bool:
    """As W&B and MLflow name a run that was given no name."""
    return bool(_MADE_UP.fullmatch(name)) and not names_an_algorithm(name)


def tracked_names(above: tuple[str, ...], titles: tuple[str, ...]) -> tuple[str, ...]:
    """The names of a run whose own folder has only an id: its tracker's titles stand in for that."""
    *groups, own = titles or ("",)
    folders = (name for name in above if name not in ("wandb", "mlruns"))
    named = (name for name in groups if name not in ("", "Default"))
    return (*folders, *named, own if own and not is_made_up(own) else "run")


def without_stamp(name: str) -> str:
    return _STAMP.sub("", name).strip("_- ")


def without_seed(path: str) -> tuple[str, ...]:
    """The names in a path that several seeds of one experiment would share."""
    parts = re.split(r"[/\\]", re.sub(r"\.[A-Za-z]+$", "", path))
    *above, own = (_SEED.sub("", without_stamp(part)).strip("_- ") for part in parts)
    return (*above, own if _SETTING.search(own) else _RUN_NUMBER.sub("", own))


@lru_cache(maxsize=4096)
def guess_names(parts: tuple[str, ...], *, task: str | None = None) -> Guess:
    """`parts` are a path's names, outermost first. `task` is the run's task, where it is known.

    On a known task, any other name may compete. Without one, only a familiar algorithm may.

    >>> guess_names(("runs", "sac", "Hopper-v4", "seed3"))
    Guess(algorithm='sac', task='Hopper-v4', seed=3, inner=(), outer=())
    """
    if found := _CLEANRL.fullmatch(parts[-1]):
        return Guess(algorithm=found["algorithm"], task=found["task"], seed=int(found["seed"]))
    rest = [_CHAPTER.sub("", without_stamp(part)) for part in reversed(parts) if part != "/"] or [""]
    seed = _take(rest, _SEED)
    in_tree = len(parts) > 2 and re.fullmatch(r"experiment\d+", parts[-2])
    if in_tree and (found := _ALFRED_STORAGE.fullmatch(parts[-3])):
        return Guess(algorithm=found["algorithm"], task=found["task"], seed=_number(seed))
    if seed is None and not _SETTING.search(rest[0]):
        seed = _take(rest, _RUN_NUMBER, within=1)
    for index in range(len(rest) - 1):
        if _FEAT.fullmatch(rest[index]) and _TASK.fullmatch(rest[index + 1]):
            rest[index : index + 2] = f"{rest[index + 1]}-{rest[index]}", ""
    task = _take_task(rest, task)
    rest = [_TRAILING_FILLER.sub("", part) for part in rest if not _SAYS_NOTHING.fullmatch(part)]
    at, found = next(((at, it) for at, part in enumerate(rest) if (it := _ALGORITHM.search(part))), (0, None))
    if task is not None and rest:  # The whole name is kept, so that ppo_small and ppo_large stay apart.
        algorithm, inner, outer = rest[at], rest[:at], rest[at + 1 :]
    elif found:
        beside = [] if _SAYS_NOTHING.fullmatch(others := _cut(found)) else [others]
        algorithm, inner, outer = found[0], rest[:at] + beside, rest[at + 1 :]
    else:
        return Guess(task=task, seed=_number(seed), inner=tuple(rest))
    return Guess(algorithm=algorithm, task=task, seed=_number(seed), inner=tuple(inner), outer=tuple(outer))


def _take_task(rest: list[str], task: str | None) -> str | None:
    """Cut every mention of the task out of the names, and return it."""
    rest[:] = (_TRAILING_FILLER.sub("", part) for part in rest)
    env_id = _take(rest, _ENV_ID)
    if task := task or env_id or _take(rest, _TASK):
        words = map(re.escape, re.split(r"[\W_]+", re.sub(r"^\w+/|-v\d+$", "", task)))
        mention = re.compile(rf"{_START}(?:dmc{_GAP})?{f'{_GAP}?'.join(words)}(?:{_GAP}?v\d+)?{_END}", re.I)
        rest[:] = (_cut(found) if (found := mention.search(part)) else part for part in rest)
    return task


def _take(rest: list[str], pattern: re.Pattern[str], within: int | None = None) -> str | None:
    """Cut the nearest match out of the names, and return it."""
    for index, part in enumerate(rest[:within]):
        if found := pattern.search(part):
            rest[index] = _cut(found)
            return found[found.lastindex or 0]
    return None


def _cut(found: re.Match[str]) -> str:
    sides = found.string[: found.start()], found.string[found.end() :]
    return "_".join(filter(None, (_TRAILING_FILLER.sub("", side.strip("_- ")) for side in sides)))


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)
