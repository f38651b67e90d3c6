"""Plays a stored episode again, checking at each step that it is the same one, and films it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.engine.heartbeat import beat
from rollscope.engine.tapped_env import DrawsEpisodes, TappedEnv, poser_of
from rollscope.env_info import InfoLog
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError
from rollscope.files import atomic_write
from rollscope.media.commands import has_commands, with_commands
from rollscope.media.stream import FilmStream
from rollscope.media.video import read_frames, video_fps, write_video
from rollscope.specs import EnvSpec

_TOLERANCE = 1e-3
_PANEL_FPS = 20.0


def replay_observations(spec: EnvSpec, episode: Episode) -> Iterator[Any]:
    """The T + 1 observations as the policy saw them, such as Atari frame stacks."""
    tapped = TappedEnv(spec)
    with closing(tapped.env):
        yield from replay(tapped, episode)


def replay_info(spec: EnvSpec, episodes: Sequence[Episode], *, one_env: bool) -> list[dict[str, Array]]:
    """What each would have as its `info`. With `one_env` they follow one another, as in a plain loop."""
    found = []
    for group in [episodes] if one_env else [[episode] for episode in episodes]:
        tapped = TappedEnv(spec)
        with closing(tapped.env):
            for episode in group:
                log = InfoLog()
                for _ in islice(replay(tapped, episode), 1, None):
                    log.add(tapped.numbers)
                flag = tapped.numbers.get("is_success", tapped.numbers.get("success"))
                if episode.success is not None and bool(flag) != episode.success:
                    raise _diverged(episode, episode.length, "it did not end with the stored success")
                found.append(log.arrays())
    return found


def replay(tapped: TappedEnv, episode: Episode) -> Iterator[Any]:
    """Bring the env to each of the episode's T + 1 states in turn, and yield its observation."""
    if episode.seed is None:
        raise EpisodeError("This episode has no seed, so it cannot be played again in its env.")
    observation, _ = tapped.env.reset(seed=episode.seed)
    _check_observation(tapped, episode, 0)
    yield observation
    for step, action in enumerate(episode.actions):
        beat()
        observation, reward, terminated, truncated, _ = tapped.step(action)
        if episode.rewards is not None and not is_close(reward, episode.rewards[step]):
            raise _diverged(episode, step, f"it paid {reward:.6g}, not {episode.rewards[step]:.6g}")
        if (terminated or truncated) and step < episode.length - 1:
            raise _diverged(episode, step, "it ended early")
        _check_observation(tapped, episode, step + 1)
        yield observation


def _check_observation(tapped: TappedEnv, episode: Episode, step: int) -> None:
    stored = episode.observations
    if stored is None and episode.checksums is not None and episode.checksums[step] != tapped.checksum():
        raise _diverged(episode, step, "its observation is not the one that the policy saw")
    if stored is None or step >= len(stored) or not tapped.has_vector_observations:
        return
    if not is_close(tapped.vector_observation(), stored[step]):
        raise _diverged(episode, step, "its observation is not the stored one")


def is_close(replayed: Any, stored: Any) -> bool:
    return np.shape(replayed) == np.shape(stored) and np.allclose(
        replayed, stored, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True
    )


def _diverged(episode: Episode, step: int, how: str) -> EpisodeError:
    return EpisodeError(
        f"The replay of the episode with seed {episode.seed} left the scored one at step {step}: {how}. "
        "The env or its version has changed since, or its episodes depend on more than their seeds. "
        "Roll the policy out again, with an env that draws all of its state from `self.np_random` in `reset`."
    )


def film_episode(
    spec: EnvSpec,
    episode: Episode,
    path: Path,
    stream: FilmStream | None = None,
    earlier: Iterable[Episode] = (),
) -> float:
    """Write an MP4 in which frame t shows state t, for t in 0..T. Returns its frames per second.

    `earlier` are the episodes that ran before it in the same env.
    """
    write = write_video if stream is None else stream.record
    if episode.film is not None:
        with atomic_write(path) as temporary:
            temporary.write_bytes(episode.film)
        fps = video_fps(path)
        if has_commands(episode):
            write_video(with_commands(episode, read_frames(path)), path, fps=fps)
        return fps
    if has_commands(episode) and not _can_draw(spec):
        write(with_commands(episode, None), path, fps=_PANEL_FPS)
        return _PANEL_FPS
    tapped = TappedEnv(spec, render=True)
    with closing(tapped.env):
        for before in earlier:
            deque(replay(tapped, before), maxlen=0)
        frames = _not_all_blank(_draw(tapped, episode), spec)
        frames = with_commands(episode, frames) if has_commands(episode) else frames
        write(frames, path, fps=tapped.steps_per_second)
        return tapped.steps_per_second


def _can_draw(spec: EnvSpec) -> bool:
    with closing(TappedEnv(spec).env) as env:
        return "rgb_array" in env.metadata.get("render_modes", ())


def import_cameras() -> None:
    """Load what most films need, by drawing one frame of a small env."""
    tapped = TappedEnv(EnvSpec(id="CartPole-v1"), render=True)
    with closing(tapped.env):
        tapped.env.reset(seed=0)
        tapped.frame()


def _draw(tapped: TappedEnv, episode: Episode) -> Iterator[Array]:
    bare, poser = tapped.env.unwrapped, poser_of(tapped.env)
    if episode.poses is None or poser is None:
        yield from (tapped.frame() for _ in replay(tapped, episode))
        return
    # The reset restores whatever the seed decides outside the pose, such as a goal marker.
    tapped.env.reset(seed=episode.seed)
    for step, pose in enumerate(episode.poses):
        if isinstance(bare, DrawsEpisodes):
            yield bare.draw_episode(episode, step)
        else:
            poser.set_pose(pose)
            yield tapped.frame()


def _not_all_blank(frames: Iterator[Array], spec: EnvSpec) -> Iterator[Array]:
    blank = True
    for frame in frames:
        if frame.ndim not in (2, 3):
            raise EpisodeError(f"{spec.id} draws no frames. Give it the 'rgb_array' render mode.")
        beat()
        blank = blank and not frame.any()
        yield frame
    if blank:
        raise EpisodeError(f"Every frame of {spec.id} came out black. Check its render() and its GL set-up.")
