"""Writes and reads films with the ffmpeg that imageio-ffmpeg bundles, and lays several out as one."""

import itertools
import math
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rollscope.episode import Array
from rollscope.errors import EpisodeError, UsageError
from rollscope.files import PathLike, atomic_write
from rollscope.outputs import Output

# Browsers slow a GIF down when its frames are under 20 ms apart.
_FASTEST_GIF = 50
_PALETTE_SAMPLE = 32
_FRAGMENT = 5
_FEWEST_BITS_A_PIXEL = 0.04
_BACKGROUND, _INK = (24, 27, 36), (240, 242, 246)
_GAP = 4
# A GIF wider than about 1,400 pixels is unwieldy, and Streamlit would cut it to one frame.
_WIDEST = 1400
# Pillow's own font has none of these.
_SPELLED = str.maketrans({"−": "-", "–": "-", "×": "x", "→": "->", "ε": "eps", "γ": "gamma", "δ": "delta"})


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UsageError(f"{path} is not a film's name. End it in .gif or .mp4.")


def film_output(path: PathLike, overwrite: bool) -> Output:
    output = Output.at(path, overwrite=overwrite)
    check_video_path(output.path)
    return output


def write_video(frames: Iterable[Array], path: Path, *, fps: float) -> None:
    """Write uint8 frames as a looping GIF or an H.264 MP4, by suffix, playing at `fps`.

    An MP4 keeps every frame. A GIF drops frames evenly to stay at 50 a second or fewer.
    Frames of another size than the first are fitted to its canvas.
    """
    check_video_path(path)
    remaining = iter(frames)
    if (first := next(remaining, None)) is None:
        raise EpisodeError(f"There are no frames to write to {path}.")
    frames = itertools.chain([first], remaining)
    try:
        with atomic_write(path) as temporary:
            if path.suffix.lower() == ".gif":
                _write_gif(frames, temporary, fps, first.shape[:2])
            else:
                with closing(Mp4Writer(temporary, fps=fps)) as writer:
                    for frame in frames:
                        writer.add(frame)
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error}). Choose another place.") from error


class Mp4Writer:
    def __init__(self, path: Path, *, fps: float, fragmented: bool = False) -> None:
        """A fragmented file can be read as it grows, a few frames behind the last that was added."""
        self.path = path
        self._layout = _fragments(fps) if fragmented else ("-movflags", "+faststart")
        self._fps = fps
        self._canvas = (0, 0)
        self._encoder: Generator[None, Array | None, None] | None = None

    def add(self, frame: Array) -> None:
        if self._encoder is None:
            # H.264 needs even sides. Padding keeps the picture sharp where stretching would not.
            height, width = self._canvas = frame.shape[0], frame.shape[1]
            self._encoder = imageio_ffmpeg.write_frames(
                str(self.path.absolute()),
                (width, height),
                fps=self._fps,
                codec="libx264",
                quality=None,
                macro_block_size=1,
                ffmpeg_log_level="error",
                output_params=[
                    *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-preset", "veryfast", "-crf", "20"),
                    *("-g", "25", "-bf", "0", *self._layout),
                ],
            )
            self._encoder.send(None)
        self._encoder.send(fit_frame(frame, self._canvas))

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()


def defragment(source: Path, target: Path) -> None:
    """Copy a fragmented MP4's frames, unchanged, into the ordinary kind that every program can seek in."""
    try:
        _ffmpeg("-i", str(source.absolute()), "-c", "copy", "-movflags", "+faststart", str(target.absolute()))
    except OSError as error:
        raise EpisodeError(f"The film cannot be finished ({error}). Check the free disk space.") from error


def read_frames(path: Path) -> Iterator[Array]:
    with closing(imageio_ffmpeg.read_frames(str(path))) as reader:
        width, height = next(reader)["size"]
        for pixels in reader:
            yield np.frombuffer(pixels, dtype=np.uint8).reshape(height, width, 3)


def frames_at(film: Path, places: Sequence[int]) -> list[Array]:
    """A place past the film's end gives its last frame."""
    found: dict[int, Array] = {}
    for at, frame in enumerate(itertools.islice(read_frames(film), max(places) + 1)):
        found |= {place: frame for place in places if place >= at}
    return [found[place] for place in places]


def compress(source: Path, target: Path, size: float) -> None:
    """Write an MP4 again in about this many bytes. Every frame is kept, so frame t still shows step t."""
    with closing(imageio_ffmpeg.read_frames(str(source))) as reader:
        about = next(reader)
    rate = max(8 * size / max(about["duration"], 0.01), 1000)
    # With too few bits for its pixels, a smaller picture is the clearer one.
    scale = np.clip(math.sqrt(rate / about["fps"] / math.prod(about["size"]) / _FEWEST_BITS_A_PIXEL), 0.5, 1)
    width, height = (2 * round(side * scale / 2) for side in about["size"])
    encoding = [
        *("-i", str(source.absolute()), "-vf", f"scale={width}:{height}", "-fps_mode", "passthrough"),
        *("-c:v", "libx264", "-preset", "faster", "-b:v", f"{rate:.0f}", "-g", "100", "-bf", "0"),
        *("-passlogfile", str(target.absolute())),
    ]
    _ffmpeg(*encoding, "-pass", "1", "-f", "null", "-")
    _ffmpeg(*encoding, "-pass", "2", "-movflags", "+faststart", str(target.absolute()))


def video_fps(path: Path) -> float:
    with closing(imageio_ffmpeg.read_frames(str(path))) as reader:
        return float(next(reader)["fps"])


def fit_frame(frame: Array, canvas: tuple[int, ...]) -> Array:
    """The frame as contiguous RGB, centred on a black canvas of (height, width)."""
    if frame.ndim == 2 or frame.shape[2] == 1:
        frame = np.repeat(frame.reshape(*frame.shape[:2], 1), 3, axis=2)
    frame = np.ascontiguousarray(frame[..., :3], dtype=np.uint8)
    if frame.shape[:2] == canvas:
        return frame
    return np.asarray(ImageOps.pad(Image.fromarray(frame), (canvas[1], canvas[0])))


def _fragments(fps: float) -> tuple[str, ...]:
    # The encoder holds back one frame for each thread and each frame that it looks ahead.
    return (
        *("-threads", "2", "-x264-params", "rc-lookahead=4:sync-lookahead=0", "-flush_packets", "1"),
        *("-movflags", "empty_moov+default_base_moof", "-frag_duration", str(round(1e6 * _FRAGMENT / fps))),
    )


def _write_gif(frames: Iterable[Array], path: Path, fps: float, canvas: tuple[int, ...]) -> None:
    stride = math.ceil(fps / _FASTEST_GIF)
    with tempfile.TemporaryDirectory() as folder:
        # The palette needs a first pass. Spooling to disk keeps a long film out of memory.
        spool, palette = Path(folder) / "frames.rgb", Path(folder) / "palette.png"
        with spool.open("wb") as file:
            count = 0
            for frame in itertools.islice(frames, 0, None, stride):
                file.write(fit_frame(frame, canvas).data)
                count += 1
        source = [
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{canvas[1]}x{canvas[0]}"),
            *("-r", f"{fps / stride:.6f}", "-i", str(spool)),
        ]
        sample = f"framestep={math.ceil(count / _PALETTE_SAMPLE)},palettegen"
        _ffmpeg(*source, "-vf", sample, "-update", "1", str(palette))
        recolour = "paletteuse=dither=none:diff_mode=rectangle"
        _ffmpeg(*source, "-i", str(palette), "-lavfi", recolour, "-loop", "0", str(path.absolute()))


def _ffmpeg(*arguments: str) -> None:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-nostdin", "-loglevel", "error", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise OSError(finished.stderr.strip())


def film_grid(
    films: Sequence[Iterable[Array]], captions: Sequence[str], *, columns: int | None = None
) -> Iterator[Array]:
    """Frames of all the films in step. One that ends early holds its last frame."""
    streams = [iter(film) for film in films]
    latest = [next(stream) for stream in streams]
    columns = columns or (len(films) if len(films) <= 3 else math.ceil(math.sqrt(len(films))))
    height, width = latest[0].shape[:2]
    scale = min(max(1.0, 320 / width), (_WIDEST / columns - _GAP) / width)
    cell = (round(height * scale), round(width * scale))
    banners = [_banner(caption.translate(_SPELLED), cell[1]) for caption in captions]
    tile_height, tile_width = len(banners[0]) + cell[0] + _GAP, cell[1] + _GAP
    shape = (math.ceil(len(films) / columns) * tile_height - _GAP, columns * tile_width - _GAP, 3)

    for following in itertools.chain([tuple(latest)], itertools.zip_longest(*streams)):
        canvas = np.full(shape, _BACKGROUND, dtype=np.uint8)
        for index, (frame, banner) in enumerate(zip(following, banners, strict=True)):
            if frame is not None:
                latest[index] = fit_frame(frame, cell)
            top, left = index // columns * tile_height, index % columns * tile_width
            tile = np.concatenate([banner, latest[index]])
            canvas[top : top + len(tile), left : left + cell[1]] = tile
        yield canvas


def _banner(caption: str, width: int) -> Array:
    size = max(13, width // 26)
    image = Image.new("RGB", (width, 2 * size), _BACKGROUND)
    font = ImageFont.load_default(size)
    while font.getlength(caption) > width - 12 and size > 8:
        size -= 1
        font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((width / 2, image.height / 2), caption, _INK, font, anchor="mm")
    return np.asarray(image)
