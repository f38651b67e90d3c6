"""A demonstration in the player, filmed from what its file holds."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.demos.inspection import fingerprints
from rollscope.episode import Array
from rollscope.errors import FormatError, MismatchError, missing_extra
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.names import printable
from rollscope.specs import digest
from rollscope.views.player.curves import episode_curves
from rollscope.views.player.tracks import Track
from rollscope.wording import number_text
from rollscope.workspace.home import open_workspace

_GRID_FPS, _FRAME_FPS = 3, 15
_TILE_PIXELS, _PICTURE_PIXELS, _FRAMES_AT_ONCE = 40, 336, 128
_UNSEEN = 0
# How many of a body's leading coordinates its observation leaves out.
_HIDDEN_COORDINATES = {"Hopper": 1, "Walker2d": 1, "HalfCheetah": 1, "Swimmer": 2, "Ant": 2, "Humanoid": 2}
_STATES: dict[str, Callable[[Array], Any]] = {
    "CartPole": np.array,
    "MountainCar": np.array,
    "MountainCarContinuous": np.array,
    "Pendulum": lambda seen: np.array([np.arctan2(seen[1], seen[0]), seen[2]]),
    "Acrobot": lambda seen: np.array([np.arctan2(seen[1], seen[0]), np.arctan2(seen[3], seen[2]), *seen[4:]]),
}


def demonstration_track(alone: Demonstrations, number: int, set_name: str) -> Track:
    """Of a set with one episode. Its film starts rendering now, in the background."""
    (episode,), film = alone.episodes, None
    if _can_draw(alone, episode):
        identity = [fingerprints(alone)[0].hex(), alone.env, alone.env_kwargs, alone.timing, episode.seed]
        identity += [asdict(wrapper) for wrapper in alone.wrappers or ()]
        film = open_workspace().films.request(f"demo-{digest(identity)}", partial(draw_demonstration, alone))
    about = [
        f"number {number}",
        episode.true_return is not None and f"return {number_text(episode.true_return)}",
        episode.noise and f"ε = {episode.noise:g}",
        alone.kind == "grids" and "the agent's view",
        film is None and alone.kind == "vectors" and "no film without its env and seed",
    ]
    hidden = {"Action": not alone.has_actions, "Reward": alone.rewards == "returns"}
    return Track(
        title=printable(episode.mission or episode.name or set_name),
        subtitle=" · ".join(str(fact) for fact in about if fact),
        steps=episode.length,
        film=film,
        curves=[curve for curve in episode_curves(episode) if not hidden.get(curve.panel)],
    )


def _can_draw(demos: Demonstrations, episode: Demonstration) -> bool:
    if demos.kind == "vectors":
        return demos.env is not None and (_is_posable(demos) or episode.seed is not None)
    shape = () if episode.observations is None else episode.observations.shape
    return demos.kind in ("grids", "frames") or (len(shape) == 4 and shape[3] in (1, 3))


def draw_demonstration(demos: Demonstrations, path: Path) -> float:
    """Write the set's first episode as an MP4 in which frame t shows step t. Returns its frame rate.

    Use a worker: it may make an env.
    """
    from rollscope.media.video import write_video

    episode = demos.episodes[0]
    assert episode.observations is not None
    if demos.kind == "vectors":
        return _draw_in_env(demos, path)
    fps = _GRID_FPS if demos.kind == "grids" else _FRAME_FPS
    frames = _views(episode.observations) if demos.kind == "grids" else _pictures(episode.observations)
    write_video(_held_to(frames, episode.length + 1), path, fps=fps)
    return fps


def _views(images: Array) -> Iterator[Array]:
    """The agent is at the bottom, facing up. Cells that it cannot see are dark."""
    try:
        from minigrid.core.grid import Grid
    except ImportError as error:
        raise missing_extra("Drawing a BabyAI view", "babyai") from error
    for step, image in enumerate(np.asarray(images)):
        agent = (image.shape[0] // 2, image.shape[1] - 1)
        try:
            grid, _ = Grid.decode(image)
        except (KeyError, AssertionError) as error:
            raise FormatError(f"The image of step {step} has codes that MiniGrid does not know.") from error
        yield grid.render(_TILE_PIXELS, agent, agent_dir=3, highlight_mask=image[..., 0] != _UNSEEN)


def _pictures(images: Array) -> Iterator[Array]:
    """Of a stack, the newest frame. Enlarged by whole pixels, which a browser would blur."""
    scale = max(1, _PICTURE_PIXELS // max(images.shape[1:3]))
    for start in range(0, len(images), _FRAMES_AT_ONCE):
        for image in np.asarray(images[start : start + _FRAMES_AT_ONCE], dtype=np.uint8):
            colour = image if image.shape[2] == 3 else image[..., -1:].repeat(3, axis=2)
            yield colour.repeat(scale, axis=0).repeat(scale, axis=1)


def _held_to(frames: Iterator[Array], count: int) -> Iterator[Array]:
    """Where a file has no final observation, its last one stays on screen."""
    for frame in frames:
        count -= 1
        yield frame
    yield from [frame] * count


def _is_posable(demos: Demonstrations) -> bool:
    """A wrapper, or an argument that adds the position, changes what the observations mean."""
    hides_position = demos.env_kwargs.get("exclude_current_positions_from_observation", True)
    if demos.env_kwargs.get("additional_wrappers") or not hides_position:
        return False
    return str(demos.env).rpartition("-v")[0] in (*_HIDDEN_COORDINATES, *_STATES)


def _draw_in_env(demos: Demonstrations, path: Path) -> float:
    from rollscope.engine.replay import film_episode
    from rollscope.engine.tapped_env import TappedEnv
    from rollscope.envs.resolve import recorded_env
    from rollscope.media.video import write_video

    env, episode = str(demos.env), demos.episodes[0]
    spec, _ = recorded_env(env, demos.env_kwargs)
    if not _is_posable(demos):
        return film_episode(replace(spec, wrappers=demos.wrappers or spec.wrappers), episode, path)
    tapped = TappedEnv(replace(spec, wrappers=()), render=True)
    with closing(tapped.env):
        tapped.env.reset(seed=0)
        poses = _pose(tapped.bare, env, np.asarray(episode.observations, dtype=float))
        frames = _held_to((tapped.frame() for _ in poses), episode.length + 1)
        write_video(frames, path, fps=tapped.steps_per_second)
        return tapped.steps_per_second


def _pose(bare: Any, env: str, observations: Array) -> Iterator[None]:
    """Put the env in each observed state in turn. Replaying the actions would drift."""
    name = env.rpartition("-v")[0]
    hidden = _HIDDEN_COORDINATES.get(name, 0)
    width = bare.model.nq + bare.model.nv - hidden if hidden else bare.observation_space.shape[0]
    if observations.shape[1] < width or (not hidden and observations.shape[1] != width):
        raise MismatchError(f"These observations are not {env}'s. Name the env that they were recorded in.")
    place = np.zeros(hidden)
    for seen in observations:
        if hidden:
            joints, speeds = np.split(seen[:width], [bare.model.nq - hidden])
            bare.set_state(np.concatenate([place, joints]), speeds)
            # The distance covered is not observed, so it is summed from the speed.
            place += speeds[:hidden] * bare.dt
        else:
            bare.state = _STATES[name](seen)
        yield
