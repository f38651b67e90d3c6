"""Episodes as the player shows them, and as film files."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import UsageError
from rollscope.figures.numbers import number_text
from rollscope.files import PathLike
from rollscope.player.curves import episode_curves
from rollscope.player.tracks import Track
from rollscope.stats.calibration import Critic
from rollscope.workspace.films import Film
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    from rollscope.api.rollout_results import Rollout


def episode_track(rollout: "Rollout", seed: int, *, step: int = 0) -> Track:
    """One scored episode, ready for the player. Its film starts rendering now, in the background.

    Args:
        step: where the cursor starts. Past 0, the player starts paused.
    """
    record, episode = rollout._record, rollout.episode(seed)
    assert record.spec is not None and episode.true_return is not None
    curves = episode_curves(episode, Critic(**record.critic) if record.critic else None)
    ending = "capped" if episode.capped else {True: "success", False: "no success", None: ""}[episode.success]
    facts = [f"seed {seed}", f"return {number_text(episode.true_return)}", ending]
    return Track(
        title=rollout.name,
        subtitle=" · ".join(filter(None, facts)),
        steps=episode.length,
        film=open_workspace().film_of(record, episode, record.key, record.spec.env),
        curves=curves,
        first_step=step,
    )


def save_tracks(tracks: Sequence[Track], path: PathLike, *, overwrite: bool = False) -> Path:
    """Write the tracks' films as one GIF or MP4, by suffix. Several go side by side under captions."""
    from rollscope.media.video import film_output

    output = film_output(path, overwrite)
    with output.writing() as draft:
        write_tracks(tracks, draft)
    return output.path


def write_tracks(tracks: Sequence[Track], target: Path) -> Path:
    films = [track.film.future.result() for track in tracks if track.film is not None]
    if not films:
        raise UsageError("These episodes have no film to save.")
    captions = [f"{track.title} · {track.subtitle}" for track in tracks if track.film is not None]
    open_workspace().runner.quick.submit(_write, films, captions, target).result()
    return target


def _write(films: Sequence[Film], captions: Sequence[str], target: Path) -> None:
    from rollscope.media.grid import film_grid
    from rollscope.media.video import read_frames, write_video

    if len(films) == 1 and target.suffix.lower() == ".mp4":
        shutil.copyfile(films[0].path, target)
        return
    streams = [read_frames(film.path) for film in films]
    write_video(streams[0] if len(films) == 1 else film_grid(streams, captions), target, fps=films[0].fps)
