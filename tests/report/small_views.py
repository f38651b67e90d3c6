"""Small views whose films need no simulator."""

import io
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from rollscope.errors import EpisodeError
from rollscope.media.video import write_video
from rollscope.report.api import add_view, boards, make_current, wait_for_films
from rollscope.report.board_store import view_content
from rollscope.report.figures.script import drawing_of
from rollscope.report.options import FigureOptions
from rollscope.views.player.tracks import Curve, Track
from rollscope.views.view import Clip, HashedFile, Provenance, Table, View
from rollscope.workspace.films import Film, PendingFilm

HASH = "ab" * 32
STEPS = 40


def film_file(folder: Path) -> Path:
    path = folder / "source.mp4"
    write_video((np.full((48, 64, 3), 6 * step, np.uint8) for step in range(STEPS + 1)), path, fps=10)
    return path


def track(film: Path | Future | None, title="walker") -> Track:
    """With None, its film fails."""
    future = film if isinstance(film, Future) else Future()
    if film is None:
        future.set_exception(EpisodeError("The env cannot draw."))
    elif isinstance(film, Path):
        future.set_result(Film(path=film, fps=10))
    curves = [Curve(panel="Reward", values=np.arange(STEPS))]
    return Track(title=title, steps=STEPS, film=PendingFilm(name="film", future=future), curves=curves)


def clip(*tracks: Track, label="median", point=("ppo", 1)) -> Clip:
    return Clip(label=label, tracks=lambda: tracks, point=point)


def chart(title="Returns", clips=(), **provenance) -> View:
    dots = go.Scatter(
        x=np.arange(3.0), y=[5, 7, 6], mode="markers", customdata=[["ppo", i] for i in range(3)]
    )
    facts = {"env": "Walk-v0", "seeds": "0 to 2", "files": [HashedFile(name="ppo", sha256=HASH)]}
    return View(
        title=title,
        headline="PPO scores 6.",
        figure=go.Figure(dots),
        clips=clips,
        provenance=Provenance(**facts | {"command": ["rollscope", "rollout", "my runs"]} | provenance),
    )


def table(rows=(("=ppo", 1234.5), ("sac", None))) -> View:
    return View(title="Scores", table=Table(columns=["Policy", "Mean"], rows=rows))


def verdict(title="Verdict") -> View:
    return View(title=title, headline="PPO beats SAC.")


def board_of(*views: View, title="Meeting"):
    """A new current board, with its films made."""
    store = boards()
    board = store.create(title)
    make_current(board.id)
    for view in views:
        add_view(store, board.id, view)
    wait_for_films(store.get(board.id))
    return store.get(board.id)


def check_points(figure: go.Figure):
    """The chart can be a paper's figure, and that figure's table has each of its numbers."""
    plain = view_content(View(title="", figure=figure))["figure"]
    text = drawing_of(plain, FigureOptions(), "points.csv", "figure.pdf").points
    points = pd.read_csv(io.StringIO(text))
    for part, trace in enumerate(plain["data"], start=1):
        for name, columns in {"x": "^x(_low|_high)?$", "y": "^y(_low|_high)?$", "z": "shade"}.items():
            drawn = {
                one for one in np.ravel(np.array(trace.get(name, []), object)) if isinstance(one, float | int)
            }
            assert drawn <= set(points[points.part == part].filter(regex=columns).to_numpy().ravel())
