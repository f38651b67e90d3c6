"""Which of a run's statistics files belong to a checkpoint, going by their names and places."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from rollscope.formats.checkpoints.runs import CHECKPOINT_FOLDER, Run
from rollscope.formats.items import Item
from rollscope.formats.walk import list_names

_NAMED_LIKE_STATISTICS = re.compile(
    r".*(norm|stats|env_stat|obs_rms|vec_?env).*\.pkl|vec_?norm\w*", re.IGNORECASE
)
_STATISTICS_FOLDER = re.compile(r"(?i)(vec_?)?(envs?|norm\w*|stats|statistics)")
_SAYS_NOTHING = re.compile(r"vec|vec(norm|env)\w*|norm\w*|env|stats?|obs|rms|pkl|zip|index|steps")
_FIRST_STEP = 50
"""A smaller number at the end of a name is more likely a seed."""


class Candidate(NamedTuple):
    path: Path
    is_own: bool
    """It was saved together with the checkpoint."""
    is_same_run: bool
    """Nothing suggests that another agent wrote it."""
    step: int | None
    """The one in its name."""


class _Name(NamedTuple):
    """`ppo_vecnormalize_500_steps.pkl` and `ppo_500_steps.zip` both come to ({"ppo"}, 500)."""

    words: frozenset[str]
    number: int | None

    @classmethod
    def of(cls, name: str) -> "_Name":
        words = [word for word in re.findall(r"[a-z0-9]+", name.lower()) if not _SAYS_NOTHING.fullmatch(word)]
        number = int(words.pop()) if words and words[-1].isdecimal() else None
        return cls(frozenset(words), number)


def find_statistics(item: Item, run: Run) -> list[Candidate]:
    """The checkpoint's own first, then those that it could borrow, the nearest in training first."""
    checkpoint, role = Path(item.path), item.details.get("role")
    ours = _Name.of(checkpoint.name)
    listings = {
        folder: list_names(folder).files
        for folder in (checkpoint.parent, run.config_folder or run.root, run.root)
    }
    found = {
        folder / name: _Name.of(name)
        for folder, names in listings.items()
        for name in names
        if _NAMED_LIKE_STATISTICS.fullmatch(name) or name == f"{checkpoint.stem}.pkl" != checkpoint.name
    }
    if role == "best":
        found |= _snapshots_below(run.root)
    found = found or _kept_apart(run.root)
    rivals = [
        _Name.of(name)
        for name in listings[checkpoint.parent]
        if name.endswith(".zip") and name != checkpoint.name
    ]
    is_alone = all("best" in rival.words or (rival.number or 0) >= _FIRST_STEP for rival in rivals)
    is_zoos_final = bool(run.arguments) and checkpoint.stem.endswith(str(run.env).replace("/", "-"))
    ends_the_run = role == "final" and (is_alone or is_zoos_final)

    def is_own(path: Path, name: _Name) -> bool:
        if name.number is not None:
            return name.number in (ours.number, item.step) and name.words <= ours.words
        if name.words and name == ours:
            return True
        if role == "best":
            return "best" in name.words or (path.parent == checkpoint.parent != run.root and not rivals)
        return ends_the_run and "best" not in name.words

    def is_same_run(name: _Name) -> bool:
        return role == "best" or name.words <= ours.words

    def distance(name: _Name) -> float:
        """A file without a number was written when training ended."""
        step = ours.number if role == "step" else item.step if role == "best" else None
        if step is None:
            return -math.inf if name.number is None else -name.number
        return math.inf if name.number is None else abs(name.number - step)

    def rank(path: Path) -> tuple[bool, bool, float, bool]:
        name = found[path]
        return not is_own(path, name), not is_same_run(name), distance(name), not name.words

    return [
        Candidate(path, is_own(path, found[path]), is_same_run(found[path]), found[path].number)
        for path in sorted(found, key=rank)
    ]


def _kept_apart(root: Path) -> dict[Path, _Name]:
    """In a folder of their own, as in `env/vecnorm.pkl` beside `model/best_model.zip`."""
    return {
        root / folder / name: _Name.of(name)
        for folder in filter(_STATISTICS_FOLDER.fullmatch, list_names(root).subfolders)
        for name in filter(_NAMED_LIKE_STATISTICS.fullmatch, list_names(root / folder).files)
    }


def _snapshots_below(root: Path) -> dict[Path, _Name]:
    """`EvalCallback` saves no statistics, but `CheckpointCallback` may have, in a folder of its own."""
    named = {
        root / folder / name: _Name.of(name)
        for folder in filter(CHECKPOINT_FOLDER.fullmatch, list_names(root).subfolders)
        for name in filter(_NAMED_LIKE_STATISTICS.fullmatch, list_names(root / folder).files)
    }
    return {path: name for path, name in named.items() if (name.number or 0) >= _FIRST_STEP}
