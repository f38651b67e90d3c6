"""Human play from the Atari Grand Challenge, selected and preprocessed as T-REX does."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError, missing_extra
from rollscope.formats.demonstrations.lazy_arrays import lazy_array, with_first_repeated
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    collect,
    left_out,
    shortened,
)
from rollscope.formats.limits import MAX_METADATA_BYTES, read_limited
from rollscope.formats.reward_files.games import env_of_game, game_of, masked

STRIDES = {"spaceinvaders": 4, "qbert": 3, "mspacman": 3, "pinball": 1, "revenge": 1}
_FULL_NAMES = {"pinball": "videopinball", "revenge": "montezumarevenge"}
_SELECTED, _SKIP, _STACK, _JOYSTICK = 12, 4, 4, 18
_COLUMNS = ["frame", "reward", "score", "terminal", "action"]


class _Game(NamedTuple):
    id: str
    scores: Array
    actions: Array
    finished: bool


def is_grand_challenge(path: Path) -> bool:
    """A set is one game's folder: `<root>/trajectories/<game>`."""
    return path.name in STRIDES and path.parent.name == "trajectories" and path.is_dir()


def read_grand_challenge(path: Path) -> Demonstrations:
    games, problems = [], []
    files = sorted(path.glob("*.txt"), key=lambda file: (len(file.name), file.name))
    for file in files:
        try:
            games.append(_read_table(file))
        except (ValueError, OverflowError, FormatError) as error:
            problems.append(left_out(path, file.stem, error))
    selected = _select(games, path.name)
    if not selected:
        raise FormatError(f"{path} holds no finished game. {' '.join(problems[:1])} Check its .txt files.")
    env = env_of_game(_FULL_NAMES.get(path.name, path.name))
    note = (
        f"{len(selected)} of {len(files):,} games were selected by final score, as T-REX does. Actions are "
        "those of the full joystick (18), not of the game's minimal set."
    )
    found = collect(
        path,
        ((game.id, game) for game in selected),
        partial(_demonstration, path.parents[1] / "screens" / path.name, game_of(env)),
        format="grand-challenge",
        env=env,
        action_count=_JOYSTICK,
        masked=True,
        timing="after",
        notes=(note,),
    )
    return replace(found, problems=shortened(problems) + found.problems)


def _select(games: list[_Game], name: str) -> list[_Game]:
    """Finished games, one for each final score, evenly spaced from the lowest."""
    by_score: dict[int, _Game] = {}
    for game in games:
        if game.finished or name == "revenge":
            by_score.setdefault(int(game.scores[-1]), game)
    return [by_score[score] for score in sorted(by_score)][:: STRIDES[name]][:_SELECTED]


def _read_table(file: Path) -> _Game:
    try:
        text = read_limited(file, MAX_METADATA_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text, so save it again as that") from error
    rows = [[cell.strip(' \t"').lower() for cell in line.split(",")] for line in text.splitlines()]
    if _COLUMNS not in rows[:3]:
        raise ValueError(f"it has no header line {','.join(_COLUMNS)}")
    rows = [row for row in rows[rows.index(_COLUMNS) + 1 :] if any(row)]
    if not rows or any(len(row) != len(_COLUMNS) or row[3] not in ("true", "false") for row in rows):
        raise ValueError("it is cut short, or a row lacks a column")
    scores, actions = (np.array([int(row[column]) for row in rows]) for column in (2, 4))
    if actions.min() < 0 or actions.max() >= _JOYSTICK:
        raise ValueError(f"its actions go outside 0 to {_JOYSTICK - 1}")
    return _Game(file.stem, scores.astype(np.int64), actions, rows[-1][3] == "true")


def _demonstration(screens: Path, mask: str | None, game: _Game) -> Demonstration:
    folder, frames = screens / game.id, len(game.scores)
    steps = frames // _SKIP - (_STACK - 1)
    if steps < 1:
        raise ValueError(f"its {frames} frames do not fill one stack")
    present = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208  Only names are needed.
    used = (frame for frame in range(frames // _SKIP * _SKIP) if frame % _SKIP >= _SKIP - 2)
    if missing := [frame for frame in used if f"{frame}.png" not in present]:
        raise ValueError(f"{len(missing):,} of its screens are missing, such as {folder}/{missing[0]}.png")
    # A step is the newest four frames of its stack. Points from outside all steps go to the nearest.
    first_frames = _SKIP * (np.arange(steps) + _STACK - 1)
    reached = np.append(game.scores[first_frames[:-1] + _SKIP - 1], game.scores[-1])
    stacks = lazy_array(partial(_read_stacks, folder, mask), (steps, *FRAME_SHAPE))
    return Demonstration(
        name=game.id,
        observations=with_first_repeated(stacks),
        actions=game.actions[first_frames],
        rewards=np.diff(reached, prepend=0).astype(float),
        terminated=game.finished,
    )


def _read_stacks(folder: Path, mask: str | None, start: int, stop: int) -> Array:
    frames = np.array([_read_frame(folder, index) for index in range(start, stop + _STACK - 1)])
    return masked(np.lib.stride_tricks.sliding_window_view(frames, _STACK, axis=0), mask)


def _read_frame(folder: Path, index: int) -> Array:
    from PIL import Image

    try:
        import cv2
    except ImportError as error:
        raise missing_extra("Atari preprocessing", "atari") from error
    screens = []
    for frame in (_SKIP * index + 2, _SKIP * index + 3):
        try:
            with Image.open(folder / f"{frame}.png", formats=["PNG"]) as image:
                screens.append(np.asarray(image.convert("RGB")))
            if screens[0].shape != screens[-1].shape:
                raise ValueError("it differs in size from the one before")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise FormatError(f"{folder}/{frame}.png cannot be read ({error}). Copy it again.") from error
    grey = cv2.cvtColor(np.maximum(*screens), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, FRAME_SHAPE[:2], interpolation=cv2.INTER_AREA))
