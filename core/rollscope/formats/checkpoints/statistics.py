"""Running means and variances, as `VecNormalize` and its forerunners save them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints import tf_saver
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.checkpoints.traces import Parts, as_parts
from rollscope.formats.restricted_pickle import Inert, load_pickle
from rollscope.policies.normalised import Moments, ObservationMoments


@dataclass(frozen=True, kw_only=True)
class Statistics:
    observations: ObservationMoments | None
    """None where only rewards were normalised."""
    count: float
    """How many observations they were gathered from."""
    reward_scale: float
    reward_clip: float | None
    is_of_vec_env: bool = True
    """False for bare running moments, which a wrapper inside the env may have kept."""
    last_raw: Parts = field(default_factory=dict)
    """The observations that `VecNormalize` had last been given."""


def read_statistics(path: Path, goal_keys: Sequence[str] = ()) -> Statistics:
    """From Stable-Baselines' pickled wrapper or bare `obs_rms.pkl`, Baselines' `.env_stat.pkl`, or a
    Baselines checkpoint that holds them.

    Args:
        goal_keys: the parts of a dict observation to join, for a network that takes them as one vector.
    """
    data = limits.read_limited(path, limits.MAX_FILE_BYTES)
    try:
        if path.suffix == ".index" or b"joblib.numpy_pickle" in data[:512]:
            return _statistics(_kept_in_variables(path), goal_keys)
        return _statistics(_fields(load_pickle(data, source=path, keep_unknown=True)), goal_keys)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(
            f"{path} does not hold usable normalisation statistics ({type(error).__name__}: {error}). "
            "Restore the file that VecNormalize.save wrote."
        ) from error


def _kept_in_variables(path: Path) -> dict[str, Any]:
    """Baselines' `VecNormalize(use_tf=True)`. The variable that it calls `std` holds the variance."""
    if path.suffix == ".index" and (index := tf_saver.read_index(path)):
        names = [name for name in index.variables if "_rms/" in name]
        variables = tf_saver.read_variables(index, index.shards, names)
    else:
        variables = {str(name).removesuffix(":0"): value for name, value in dict(read_joblib(path)).items()}
    return {
        scope: {
            "mean": variables[f"{scope}/mean"],
            "var": variables[f"{scope}/std"],
            "count": variables[f"{scope}/count"],
        }
        for scope in ("ob_rms", "ret_rms")
        if f"{scope}/mean" in variables
    }


def _fields(content: Any) -> dict[Any, Any]:
    return content.attributes if isinstance(content, Inert) else dict(content)


def _statistics(saved: dict[Any, Any], goal_keys: Sequence[str]) -> Statistics:
    if is_bare := "mean" in saved:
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
    return Statistics(
        observations=observations,
        count=count,
        reward_scale=scale,
        reward_clip=reward_clip,
        is_of_vec_env=not is_bare,
        last_raw=as_parts(saved.get("old_obs")),
    )


def _moments(running: dict[Any, Any], epsilon: float, clip: float) -> Moments:
    mean, variance = (np.asarray(running[name], np.float64) for name in ("mean", "var"))
    if (
        mean.shape != variance.shape
        or not np.isfinite(mean + variance).all()
        or (variance + epsilon <= 0).any()
    ):
        raise ValueError("its means or variances are not finite and positive")
    return Moments(mean=mean, deviation=np.sqrt(variance + epsilon), clip=clip)
