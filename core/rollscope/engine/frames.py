"""Films a stored episode: from its poses where it has them, else by a checked replay."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from rollscope.engine.poses import DrawsEpisodes, poser_of
from rollscope.engine.replay import replay, replay_earlier
from rollscope.engine.tapped_env import TappedEnv
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError
from rollscope.files import atomic_write
from rollscope.media.stream import FilmStream
from rollscope.media.video import video_fps, write_video
from rollscope.specs import EnvSpec


def film_episode(
    spec: EnvSpec,
    episode: Episode,
    path: Path,
    stream: FilmStream | None = None,
    earlier: Iterable[Episode] = (),
) -> float:
    """Write an MP4 in which frame t shows state t, for t in 0..T. Returns its frames per second.

    Args:
        earlier: the episodes that ran before it in the same env.
    """
    if episode.film is not None:
        with atomic_write(path) as temporary:
            temporary.write_bytes(episode.film)
        return video_fps(path)
    tapped = TappedEnv(spec, render=True)
    with closing(tapped.env):
        replay_earlier(tapped, earlier)
        write = write_video if stream is None else stream.record
        write(_not_all_blank(_draw(tapped, episode), spec), path, fps=tapped.steps_per_second)
        return tapped.steps_per_second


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
        blank = blank and not frame.any()
        yield frame
    if blank:
        raise EpisodeError(f"Every frame of {spec.id} came out black. Check its render() and its GL set-up.")
