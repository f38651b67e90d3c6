"""Observation statistics saved by `VecNormalize`, and which of a run's files belong to a checkpoint."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints.runs import Run, list_folder
from rollscope.formats.items import Item
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.policies.normalised import Moments, ObservationMoments

_NAMED_LIKE_STATISTICS = re.compile(
    r".*(norm|env_?stats?|obs_rms|vec_?env).*\.pkl|vec_?norm\w*", re.IGNORECASE
)
_NUMBER = re.compile(r"(?:^|[_-])(\d{1,18})(?:_steps)?(?=[_.]|$)")


@dataclass(frozen=True, kw_only=True)
class Statistics:
    observations: ObservationMoments | None
    """None where only rewards were normalised."""
    count: float
    """How many observations they were gathered from."""
    reward_scale: float
    reward_clip: float | None


def read_statistics(path: Path, goal_keys: Sequence[str] = ()) -> Statistics:
    """From Stable-Baselines' pickled wrapper or bare `obs_rms.pkl`, or Baselines' `.env_stat.pkl`.

    Args:
        goal_keys: the parts of a dict observation to join, for a network that takes them as one vector.
    """
    content = load_pickle(limits.read_limited(path, limits.MAX_FILE_BYTES), source=path, keep_unknown=True)
    try:
        return _statistics(_fields(content), goal_keys)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(
            f"{path} does not hold usable normalisation statistics ({type(error).__name__}: {error}). "
            "Restore the file that VecNormalize.save wrote."
        ) from error


def _fields(content: Any) -> dict[Any, Any]:
    return content.attributes if isinstance(content, Inert) else dict(content)


def _statistics(saved: dict[Any, Any], goal_keys: Sequence[str]) -> Statistics:
    if "mean" in saved:
        saved = {"obs_rms": saved}
    epsilon = float(saved.get("epsilon", 1e-8))
    scale, reward_clip = 1.0, None
    if saved.get("norm_reward", True) and saved.get("ret_rms") is not None:
        scale = float(1 / np.sqrt(float(_fields(saved["ret_rms"])["var"]) + epsilon))
        reward_clip = float(saved.get("clip_reward", 10))
    if not saved.get("norm_obs", True):
        return Statistics(observations=None, count=0, reward_scale=scale, reward_clip=reward_clip)

    running = _fields(saved["obs_rms"] if "obs_rms" in saved else saved["ob_rms"])
    is_single = isinstance(running.get("mean"), np.ndarray | float)
    parts = {"": running} if is_single else {key: _fields(part) for key, part in running.items()}
    if not parts:
        raise ValueError("it has none for observations")
    count = max(float(part.get("count", 0)) for part in parts.values())
    if goal_keys and not is_single:
        joined = {name: np.concatenate([parts[key][name] for key in goal_keys]) for name in ("mean", "var")}
        parts, is_single = {"": joined}, True
    moments = {key: _moments(part, epsilon, float(saved.get("clip_obs", 10))) for key, part in parts.items()}
    observations = moments[""] if is_single else moments
    return Statistics(observations=observations, count=count, reward_scale=scale, reward_clip=reward_clip)


def _moments(running: dict[Any, Any], epsilon: float, clip: float) -> Moments:
    mean, variance = (np.asarray(running[name], np.float64) for name in ("mean", "var"))
    if (
        mean.shape != variance.shape
        or not np.isfinite(mean + variance).all()
        or (variance + epsilon <= 0).any()
    ):
        raise ValueError("its means or variances are not finite and positive")
    return Moments(mean=mean, deviation=np.sqrt(variance + epsilon), clip=clip)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    path: Path
    is_own: bool
    """Its name or place shows that it was saved together with the checkpoint."""


def find_statistics(item: Item, run: Run) -> list[Candidate]:
    """The statistics files of a checkpoint's run, the most fitting first."""
    checkpoint = Path(item.path)
    stem = checkpoint.name.removesuffix(".zip").removesuffix(".index")
    folders = dict.fromkeys([checkpoint.parent, run.config_folder or run.root, run.root])
    listings = {folder: list_folder(folder)[0] for folder in folders}
    paths = [
        folder / name
        for folder, names in listings.items()
        for name in names
        if _NAMED_LIKE_STATISTICS.fullmatch(name)
    ]
    role = item.details.get("role")
    others = [
        name for name in listings[checkpoint.parent] if name.endswith(".zip") and name != checkpoint.name
    ]
    is_last = role == "final" and (
        bool(run.arguments) or all(_NUMBER.search(n) or "best" in n for n in others)
    )
    own_number = _number(stem) if role == "step" else None

    def rank(path: Path) -> tuple[bool, bool, float]:
        number, is_best = _number(path.name), "best" in path.name.lower()
        words = _words(path.name)
        own = (
            (bool(words) and words == _words(stem))
            or (number is not None and number in (own_number, item.step) and words <= _words(stem))
            or (
                role == "best"
                and (is_best or (path.parent != run.root and path.parent == checkpoint.parent and not others))
            )
            or (is_last and number is None and not is_best)
        )
        # Without its own, a numbered checkpoint borrows from the nearest step, and any other from the end.
        target = own_number if own_number is not None else item.step if role == "best" else None
        distance = 0.0 if number is None or target is None else abs(number - target)
        return (
            not own,
            (number is None) == (target is not None) or not words <= _words(stem),
            distance or -(number or 0),
        )

    ranked = sorted(paths, key=lambda path: (rank(path), not _words(path.name)))
    return [Candidate(path=path, is_own=not rank(path)[0]) for path in ranked]


def _number(name: str) -> int | None:
    numbers = _NUMBER.findall(name)
    return int(numbers[-1]) if numbers else None


def _words(name: str) -> frozenset[str]:
    """What a name says besides being statistics: `ppo_vecnormalize_500_steps.pkl` is ppo and 500."""
    filler = r"vec|vecnorm\w*|norm\w*|env|stats?|statistics|obs|rms|pkl|steps"
    return frozenset(
        word for word in re.findall(r"[a-z0-9]+", name.lower()) if not re.fullmatch(filler, word)
    )
