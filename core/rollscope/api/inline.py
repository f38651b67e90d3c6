"""The player, for a notebook's cell."""

from collections.abc import Sequence
from pathlib import Path

from rollscope.api.watching import save_tracks
from rollscope.files import PathLike
from rollscope.player.embedding import player_html
from rollscope.player.tracks import Track


class InlinePlayer:
    """Up to four episodes side by side. A notebook shows the player; the films travel with it."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._tracks = tuple(tracks)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the films as one GIF or MP4, by suffix."""
        return save_tracks(self._tracks, path, overwrite=overwrite)

    def _repr_html_(self) -> str:
        return player_html(self._tracks)

    def __repr__(self) -> str:
        return f"<Player: {'; '.join(f'{track.title}, {track.subtitle}' for track in self._tracks)}>"
