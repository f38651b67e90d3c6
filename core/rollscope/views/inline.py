"""The player for a notebook's cell, and its films as one file."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.views.player.assets import player_html
from rollscope.views.player.tracks import Track
from rollscope.workspace.home import open_workspace


class InlinePlayer:
    """Up to four episodes side by side. A notebook shows the player; the films travel with it."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = tuple(tracks)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the films as one GIF or MP4, by suffix."""
        return save_tracks(self.tracks, path, overwrite=overwrite)

    def _repr_html_(self) -> str:
        return player_html(self.tracks)

    def __repr__(self) -> str:
        return f"<Player: {'; '.join(f'{track.title}, {track.subtitle}' for track in self.tracks)}>"


def check_film_name(path: PathLike, overwrite: bool) -> None:
    """Refuse now, before any episode is run, what `save_tracks` would refuse."""
    from rollscope.media.video import film_output

    film_output(path, overwrite)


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
    paths = [film.path for film in films]
    return open_workspace().runner.quick.submit(join_films, paths, captions, films[0].fps, target).result()


def join_films(films: Sequence[Path], captions: Sequence[str], fps: float, target: Path) -> Path:
    from rollscope.media.video import film_grid, read_frames, write_video

    if len(films) == 1 and target.suffix.lower() == ".mp4":
        return shutil.copyfile(films[0], target)
    streams = list(map(read_frames, films))
    write_video(streams[0] if len(films) == 1 else film_grid(streams, captions), target, fps=fps)
    return target
