import numpy as np
import pytest
from PIL import Image, ImageSequence

from rollscope.errors import EpisodeError, UsageError
from rollscope.media.video import film_grid, read_frames, write_video


def ramp(count, shape=(20, 30, 3)):
    return [np.full(shape, 2 * index, np.uint8) for index in range(count)]


@pytest.mark.parametrize("fps", [10, 30, 125])
def test_a_gif_loops_in_real_time_at_delays_that_browsers_honour(fps, tmp_path):
    write_video(ramp(120), tmp_path / "film.gif", fps=fps)
    with Image.open(tmp_path / "film.gif") as gif:
        assert gif.info["loop"] == 0
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert min(delays) >= 20
    assert sum(delays) == pytest.approx(120_000 / fps, abs=40)


def test_an_mp4_is_h264_and_keeps_every_frame_even_with_odd_sides(tmp_path):
    write_video(ramp(60, (21, 31, 3)), tmp_path / "film.mp4", fps=125)
    assert b"avc1" in (tmp_path / "film.mp4").read_bytes()
    frames = list(read_frames(tmp_path / "film.mp4"))
    assert [frame[:16, :16].mean() for frame in frames] == pytest.approx(range(0, 120, 2), abs=4)


@pytest.mark.parametrize("name", ["film.gif", "film.mp4"])
def test_frames_of_other_sizes_and_grey_frames_share_one_canvas(name, tmp_path):
    frames = [np.full((20, 30, 3), 200, np.uint8), np.full((40, 10), 90, np.uint8)]
    write_video(frames, tmp_path / name, fps=10)
    assert {frame.shape for frame in read_frames(tmp_path / name)} == {(20, 30, 3)}


def test_a_failed_film_leaves_the_old_file_whole(tmp_path):
    def failing():
        yield from ramp(3)
        raise EpisodeError("the env broke")

    (tmp_path / "film.mp4").write_bytes(b"old")
    with pytest.raises(EpisodeError):
        write_video(failing(), tmp_path / "film.mp4", fps=10)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.gif or \.mp4"):
        write_video(ramp(2), tmp_path / "film.avi", fps=10)


def test_a_grid_holds_the_last_frame_of_a_film_that_ends_early():
    frames = list(film_grid([ramp(2), ramp(4)], ["short", "long"]))
    assert [(frame[-1, 0, 0], frame[-1, -1, 0]) for frame in frames] == [(0, 0), (2, 2), (2, 4), (2, 6)]
