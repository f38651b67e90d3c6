"""Charts and films as files, for the formats that cannot run a script. One that fails is noted."""

import io
import itertools
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from PIL import Image

from rollscope.episode import Array
from rollscope.errors import MissingExtraError, describe_error
from rollscope.media.browser import find_browser
from rollscope.media.video import frames_at
from rollscope.report.document import Section, StoredClip, track_caption
from rollscope.views.inline import join_films

if TYPE_CHECKING:
    from rollscope.report.renderer import Renderer

T = TypeVar("T")


class Stills(ExitStack):
    """Each method gives None where it fails, and adds to `problems`. Files last until the block ends."""

    def __enter__(self) -> Self:
        self.problems: list[str] = []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._names = itertools.count()
        return self

    @cached_property
    def renderer(self) -> "Renderer":
        """Started on first use, since a report of films and tables needs no browser."""
        path = find_browser()
        from rollscope.report.renderer import open_renderer

        return self.enter_context(open_renderer(path))

    def chart(self, section: Section, suffix: str, width: int, height: int | None = None) -> bytes | None:
        figure = section.figure
        assert figure is not None
        return self.tried(section, "chart", lambda: self.renderer.chart(figure, suffix, width, height))

    def film(self, section: Section, clip: StoredClip, suffix: str) -> Path | None:
        """The clip as one `mp4` or `gif`. Several episodes go side by side, under captions."""
        target = self.folder / f"film-{next(self._names)}.{suffix}"
        files = [track["film"]["file"] for track in clip.filmed]
        captions = list(map(track_caption, clip.filmed))
        fps = clip.filmed[0]["film"]["fps"]
        return self.tried(section, "film", lambda: join_films(files, captions, fps, target))

    def frames(self, section: Section, film: Path, places: Sequence[int]) -> list[bytes] | None:
        """These frames of an MP4, as JPEG. A place past its end gives its last frame."""
        return self.tried(section, "film", lambda: [_jpeg(frame) for frame in frames_at(film, places)])

    def tried(self, section: Section, what: str, make: Callable[[], T]) -> T | None:
        try:
            return make()
        except MissingExtraError:
            raise
        except Exception as error:
            cause = describe_error(error).strip().partition("\n")[0]
            self.problems.append(f"{section.title}: its {what} could not be exported. {cause}")
            return None


def _jpeg(frame: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=90)
    return file.getvalue()
