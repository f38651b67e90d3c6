"""What a zip's saved spaces and last observations show of wrappers that no config names."""

from collections.abc import Iterator, Sequence

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.envs import plausible
from rollscope.envs.factory import view_of
from rollscope.envs.spaces import Space, describe_space, same_bounds
from rollscope.episode import Array
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.traces import Traces
from rollscope.specs import EnvSpec

_INSTALLED = tuple(int(number) for number in gym.__version__.split(".")[:2])
_HUGE = 1e30


def changed_observations(agent: SavedAgent, training_envs: Sequence[EnvSpec]) -> str | None:
    """Why the policy cannot have been trained on raw observations, as a clause; None if it may have been.

    Args:
        training_envs: the envs that it may have been trained on. A sign counts if it holds for all of them.
    """
    if agent.traces is None or agent.observation_space is None:
        return None
    if sign := _vec_normalize_sign(agent.traces):
        return sign
    signs = [next(_signs(agent.observation_space, agent.traces, env), None) for env in training_envs]
    return signs[0] if signs and all(signs) else None


def missed_vec_normalize(agent: SavedAgent, training_envs: Sequence[EnvSpec]) -> bool:
    """Whether its last observation shows that no `VecNormalize` changed it."""
    if agent.traces is None or not agent.traces.last_seen:
        return False
    parts = agent.traces.last_seen
    # Under Gymnasium, Stable-Baselines3 always gives what it normalises as float32.
    if all(p.dtype.kind != "f" or (agent.traces.gymnasium and p.dtype != np.float32) for p in parts.values()):
        return True
    return any(
        _is_of(parts.get(""), view_of(env).observations) and plausible.is_surely_raw(env, parts[""])
        for env in training_envs
    )


def unit_range(space: Space) -> tuple[float, float] | None:
    """(-1, 1) or (0, 1), if those are all of its bounds. Wrappers that rescale declare these."""
    if isinstance(space, spaces.Box) and (space.high == 1).all():
        return next(((low, 1.0) for low in (-1.0, 0.0) if (space.low == low).all()), None)
    return None


def _vec_normalize_sign(traces: Traces) -> str | None:
    for key, raw in traces.last_raw.items():
        seen = traces.last_seen.get(key, raw)
        if seen.dtype != raw.dtype or seen.size != raw.size:
            return "its zip holds the last observation twice, raw and as VecNormalize changed it"
    return None


def _signs(saved: Space, traces: Traces, env: EnvSpec) -> Iterator[str]:
    given = view_of(env).observations
    for own, theirs in _pairs(saved, given):
        if _is_redeclared(own, theirs, traces):
            yield (
                f"it was saved with the observation space {_described(own)}, where {env.id} has "
                f"{_described(theirs)}"
            )
    seen, raw = traces.last_seen.get(""), traces.last_raw.get("")
    if seen is None or seen.dtype.kind != "f" or not _is_of(seen, given):
        return
    if plausible.is_impossible(env, seen):
        yield f"the last observation in its zip is one that {env.id} cannot give"
    if seen.ndim != 2 or raw is None or raw.shape != seen.shape:
        return
    if plausible.cannot_follow(env, raw, seen):
        yield f"the last two observations in its zip cannot follow one another in {env.id}"


def _pairs(saved: Space, given: Space) -> Iterator[tuple[Space, Space]]:
    if isinstance(saved, spaces.Dict) and isinstance(given, spaces.Dict):
        for key in saved.keys() & given.keys():
            yield from _pairs(saved[key], given[key])
    else:
        yield saved, given


def _is_redeclared(saved: Space, given: Space, traces: Traces) -> bool:
    if not (isinstance(saved, spaces.Box) and isinstance(given, spaces.Box)):
        return bool(np.any(getattr(saved, "start", 0) != getattr(given, "start", 0)))
    if (saved.dtype.kind == "f") != (given.dtype.kind == "f") and not same_bounds(
        _sorted(saved), _sorted(given)
    ):
        return True
    if same_bounds(_sorted(saved), _sorted(given)):
        # Around an env without bounds, the type is all that NormalizeObservation changes.
        is_cast = _is_unbounded(saved) and saved.dtype == np.float32 and given.dtype == np.float64
        return is_cast and (traces.gymnasium or (0, 0)) >= (1, 0)
    # Envs changed their own bounds between versions, and in the old gym many had none.
    if traces.gymnasium == _INSTALLED or unit_range(saved):
        return True
    return traces.gymnasium is not None and _is_unbounded(saved)


def _sorted(box: spaces.Box) -> spaces.Box:
    """Frame stacks and transposes lay out the same bounds in different orders."""
    return spaces.Box(np.sort(box.low, None), np.sort(box.high, None), dtype=box.dtype.type)


def _is_unbounded(box: spaces.Box) -> bool:
    return bool((box.low.astype(float) < -_HUGE).all() and (box.high.astype(float) > _HUGE).all())


def _is_of(rows: Array | None, space: Space) -> bool:
    return rows is not None and isinstance(space, spaces.Box) and rows.shape[1:] == space.shape


def _described(space: Space) -> str:
    if not isinstance(space, spaces.Box):
        return describe_space(space)
    if _is_unbounded(space):
        return f"Box{space.shape} of {space.dtype} without bounds"
    return f"Box{space.shape} of {space.dtype} within [{space.low.min():g}, {space.high.max():g}]"
