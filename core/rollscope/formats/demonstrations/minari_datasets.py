"""Minari datasets, through Minari's storage classes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError, RollscopeError, describe_error, missing_extra
from rollscope.formats.demonstrations.lazy_arrays import lazy_array
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    action_column,
    all_observations,
    collect,
    numbers,
    reward_column,
    rewards_or_nan,
)
from rollscope.formats.limits import MAX_METADATA_BYTES, read_limited
from rollscope.specs import Json

_METADATA = Path("data", "metadata.json")
_GRID_PARTS = {"image", "direction", "mission"}
_LARGE_BYTES = 2**20


def is_minari(path: Path) -> bool:
    data = path / "data"
    return (path / _METADATA).is_file() and ((data / "main_data.hdf5").is_file() or (data / "0").is_dir())


def read_minari(path: Path) -> Demonstrations:
    storage, metadata = _open(path)
    size = getattr(storage.action_space, "n", None)
    count = int(size) if isinstance(size, int | np.integer) else None
    env, kwargs = _read_env_spec(metadata.get("env_spec"))
    entries, read = enumerate(range(metadata["total_episodes"])), partial(_demonstration, path, storage)
    return collect(
        path, entries, read, format="minari", env=env, env_kwargs=kwargs, action_count=count, timing="both"
    )


def write_minari(demos: Demonstrations, path: Path) -> None:
    """The folder of one dataset. Minari finds it by its name once it lies under MINARI_DATASETS_PATH."""
    minari = _minari()
    path.mkdir()
    observations, actions = _spaces(demos)
    storage = minari.dataset.minari_storage.MinariStorage.new(
        path / "data", observations, actions, _written_env_spec(demos), jpeg_encoding=False
    )
    dataset_id = re.sub(r"[^-\w]", "-", path.name)
    dataset_id += "" if re.search(r"-v\d+$", dataset_id) else "-v0"
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__})
    storage.update_episodes(_buffers(demos, minari.data_collector.EpisodeBuffer))


def _open(path: Path) -> tuple[Any, dict[str, Any]]:
    minari = _minari()
    try:
        metadata = json.loads(read_limited(path / _METADATA, MAX_METADATA_BYTES))
        # Minari would get missing spaces by making the env, and so import whatever the file names.
        if not {"observation_space", "action_space"} <= set(metadata):
            raise ValueError("it lists no spaces, and Rollscope never makes an env that a file names")
        if not 0 <= metadata["total_episodes"] <= sum(file.stat().st_size for file in path.rglob("*")) / 64:
            raise ValueError("it counts more episodes than its files could hold")
        _read_env_spec(metadata.get("env_spec"))
        return minari.dataset.minari_storage.MinariStorage.read(path / "data"), metadata
    except Exception as error:  # Minari reports bad files with assertions, among others.
        raise FormatError(
            f"{path} is not a readable Minari dataset ({describe_error(error)[:200]}). Download it again."
        ) from error


def _stored(storage: Any, index: int) -> tuple[dict[str, Any], Any]:
    try:
        (episode,), (about,) = storage.get_episodes([index]), storage.get_episode_metadata([index])
    except Exception as error:
        raise FormatError(f"Minari cannot read it ({describe_error(error)[:200]})") from error
    return episode, about.get("seed")


def _demonstration(path: Path, storage: Any, index: int) -> Demonstration:
    episode, seed = _stored(storage, index)
    seen, actions = episode["observations"], action_column(episode["actions"])
    grid: dict[str, Any] = {}
    if isinstance(seen, dict) and set(seen) == _GRID_PARTS:
        directions = action_column(seen["direction"])[: len(actions)]
        grid = {"mission": str(seen["mission"][0]), "directions": directions}
    observations = _observations(seen)
    if observations.ndim > 2 and observations.nbytes > _LARGE_BYTES:
        read = partial(_read_rows, path, (path / _METADATA).stat().st_mtime_ns, index)
        observations = lazy_array(read, observations.shape, observations.dtype)
    return Demonstration(
        seed=None if seed is None else int(seed),
        observations=observations,
        actions=actions,
        rewards=reward_column(episode["rewards"]),
        terminated=bool(episode["terminations"][-1]),
        truncated=bool(episode["truncations"][-1]),
        **grid,
    )


def _observations(seen: Any) -> Array:
    """BabyAI's images, frames with their stack last, or one vector of all the parts in order."""
    if isinstance(seen, dict) and set(seen) == _GRID_PARTS:
        return numbers(seen["image"], "images")
    if isinstance(seen, dict | tuple):
        parts = map(_observations, [seen[key] for key in sorted(seen)] if isinstance(seen, dict) else seen)
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    array = numbers(seen, "observations")
    if array.shape[1:] == FRAME_SHAPE[::-1]:
        return np.moveaxis(array, 1, -1)
    return array[:, None] if array.ndim == 1 else array


def _read_rows(path: Path, modified: int, index: int, start: int, stop: int) -> Array:
    return _last_read(path, modified, index)[start:stop].copy()


@lru_cache(maxsize=1)
def _last_read(path: Path, _modified: int, index: int) -> Array:
    return _observations(_stored(_open(path)[0], index)[0]["observations"])


def _buffers(demos: Demonstrations, make_buffer: Any) -> Iterator[Any]:
    for episode in demos.episodes:
        seen: Any = all_observations(episode)
        if episode.directions is not None:
            directions = np.append(episode.directions, _last_direction(episode))
            seen = {"image": seen, "direction": directions, "mission": [episode.mission] * len(seen)}
        last = np.arange(episode.length) == episode.length - 1
        yield make_buffer(
            seed=episode.seed,
            observations=seen,
            actions=episode.actions,
            rewards=rewards_or_nan(episode),
            terminations=last & episode.terminated,
            truncations=last & (not episode.terminated),
            infos={},
        )


def _last_direction(episode: Demonstration) -> int:
    turn = {0: -1, 1: 1}.get(int(episode.actions[-1]), 0)
    return int(np.asarray(episode.directions)[-1] + turn) % 4


def _spaces(demos: Demonstrations) -> tuple[Any, Any]:
    from gymnasium import spaces

    def unbounded(example: Any) -> spaces.Space[Any]:
        if example.dtype.kind == "b":
            return spaces.Box(0, 1, example.shape[1:], example.dtype)
        limits = None if example.dtype.kind == "f" else np.iinfo(example.dtype)
        low, high = (-np.inf, np.inf) if limits is None else (limits.min, limits.max)
        return spaces.Box(low, high, example.shape[1:], example.dtype)

    observations: spaces.Space[Any] = unbounded(demos.episodes[0].observations)
    if demos.kind == "grids":
        missions = {episode.mission or "" for episode in demos.episodes}
        text = spaces.Text(max(1, *map(len, missions)), charset="".join(sorted(set("".join(missions)))))
        observations = spaces.Dict(image=observations, direction=spaces.Discrete(4), mission=text)
    if not demos.is_discrete:
        return observations, unbounded(demos.episodes[0].actions)
    count = demos.action_count or 1 + max(int(episode.actions.max()) for episode in demos.episodes)
    return observations, spaces.Discrete(count)


def _minari() -> Any:
    try:
        import h5py  # noqa: F401  Minari imports it only when it is too late to say so plainly.
        import minari.data_collector
    except ImportError as error:
        raise missing_extra("A Minari dataset", "minari") from error
    return minari


_LIMIT, _WRAPPERS, _NO_LIMIT = "max_episode_steps", "additional_wrappers", -1
_ONLY_WATCHING = (
    *("DataCollector", "HumanRendering", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
)


def _read_env_spec(text: str | None) -> tuple[str | None, Json]:
    """The step limit and the wrappers join the arguments, under Gymnasium's names for them."""
    if not (recorded := json.loads(text or "{}")):
        return None, {}
    kwargs: dict[str, Any] = {**(recorded.get("kwargs") or {})}
    kwargs.pop("render_mode", None)
    if _LIMIT in recorded:
        kwargs[_LIMIT] = int(recorded[_LIMIT] or _NO_LIMIT)
    kwargs[_WRAPPERS] = [
        {"entry_point": wrapper["entry_point"], "kwargs": wrapper.get("kwargs")}
        for wrapper in recorded.get(_WRAPPERS) or ()
        if wrapper["entry_point"].rpartition(":")[2] not in _ONLY_WATCHING
    ]
    return recorded.get("id"), kwargs


def _written_env_spec(demos: Demonstrations) -> Any:
    """What Minari's `recover_environment` needs, or None where that env would not give these observations."""
    from gymnasium.envs.registration import WrapperSpec

    from rollscope.envs.catalog import find_registration

    kwargs = dict(demos.env_kwargs)
    # Only a set that came from Minari lists its wrappers, and so is known to be just as its env gave it.
    if demos.env is None or _WRAPPERS not in kwargs or demos.kind == "frames":
        return None
    try:
        registration = find_registration(demos.env)
    except RollscopeError:
        return None
    limit = kwargs.pop(_LIMIT, registration.max_episode_steps)
    listed = kwargs.pop(_WRAPPERS)
    wrappers = [WrapperSpec(name=one["entry_point"].rpartition(":")[2], **one) for one in listed]
    spec = replace(
        registration,
        kwargs={**registration.kwargs, **kwargs},
        max_episode_steps=None if limit == _NO_LIMIT else limit,
        additional_wrappers=tuple(wrappers),
    )
    return spec if isinstance(spec.entry_point, str) else None
