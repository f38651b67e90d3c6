import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from rollscope.errors import EpisodeError
from rollscope.media.stream import FilmStream
from rollscope.media.video import read_frames
from rollscope.workspace import films
from rollscope.workspace.films import CAP_SETTING, FilmCache, trim_films, use_film


def greys(count):
    return [np.full((32, 48, 3), 2 * step, np.uint8) for step in range(count)]


def streamed(frames, path):
    FilmStream(path.parent).record(frames(), path, fps=20)
    return 20.0


def sized(size, path):
    path.write_bytes(bytes(size))
    return 30.0


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cache(tmp_path):
    with ThreadPoolExecutor(1) as worker:
        yield FilmCache(tmp_path, worker, {CAP_SETTING: 2500})


def test_a_film_can_be_read_before_it_ends_and_keeps_every_frame(cache, tmp_path):
    go_on = threading.Event()

    def frames():
        yield from greys(100)[:40]
        go_on.wait(60)
        yield from greys(100)[40:]

    film = cache.request("grey", partial(streamed, frames))
    stream = cache.watch("grey").stream
    try:
        until(lambda: (stream.read(0) or b"").count(b"mdat") >= 4)
        (early := tmp_path / "early.bin").write_bytes(stream.read(0))
    finally:
        go_on.set()
    assert stream.fps() == 20 and 15 <= len(list(read_frames(early))) <= 40
    shades = [frame.mean() for frame in read_frames(film.future.result().path)]
    assert shades == pytest.approx([2 * step for step in range(100)], abs=2.5)
    assert b"moof" not in film.future.result().path.read_bytes()


def test_a_film_that_nobody_watches_makes_way_and_is_made_later(cache, monkeypatch):
    monkeypatch.setattr(films, "_ABANDONED_SECONDS", 0)
    made = []

    def left_behind():
        # On the one worker, the first attempt ends only if it is stopped.
        deadline = time.monotonic() + 60
        while not made and time.monotonic() < deadline:
            yield from greys(10)
        yield from greys(7)

    first = cache.request("first", partial(streamed, left_behind))
    until(cache.watch("first").stream.size)
    second = cache.request("second", lambda path: made.append(1) or sized(10, path))
    cache.watch("second")
    second.future.result()
    assert len(list(read_frames(first.future.result().path))) == 7
    assert not list((cache.folder / "drafts").glob("*/film.mp4"))


def test_a_failed_film_leaves_nothing_and_is_tried_again(cache):
    def broken(path):
        path.write_bytes(b"half")
        raise EpisodeError("No camera.")

    with pytest.raises(EpisodeError, match="No camera"):
        cache.request("one", broken).future.result()
    assert not [path for path in cache.folder.rglob("*") if path.is_file()]
    assert cache.request("one", partial(sized, 5)).future.result().path.stat().st_size == 5


def test_the_cap_drops_the_film_that_was_watched_longest_ago(cache):
    for age, name in ((3000, "old"), (2000, "middle")):
        path = cache.request(name, partial(sized, 1000)).future.result().path
        os.utime(path, (time.time() - age,) * 2)
    cache.request("old", None)
    cache.request("new", partial(sized, 1000)).future.result()
    assert sorted(path.name for path in cache.folder.glob("*.*")) == [
        "new.json",
        "new.mp4",
        "old.json",
        "old.mp4",
    ]
    trim_films(cache.folder, 0)
    assert use_film(cache.folder / "new.mp4")
    assert cache.request("middle", partial(sized, 7)).future.result().path.stat().st_size == 7


@pytest.mark.parametrize("about", ["", "[]", "{}", '{"format": 2, "fps": 30}', '{"format": 1, "fps": null}'])
def test_a_damaged_or_newer_film_is_made_again(cache, about):
    (cache.folder / "one.mp4").write_bytes(b"other")
    (cache.folder / "one.json").write_text(about)
    assert cache.request("one", partial(sized, 9)).future.result().path.stat().st_size == 9
