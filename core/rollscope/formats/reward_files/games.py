"""The Atari games of published rewards and demonstrations, and the rows that show their score and lives."""

import re
from pathlib import Path

import numpy as np

from rollscope.episode import Array

MASKED_ROWS: dict[str, list[list[int]]] = {
    "BeamRider": [[0, 16], [73, 84]],
    "Breakout": [[0, 10]],
    "Enduro": [[70, 84]],
    "Hero": [[54, 84]],
    "MontezumaRevenge": [[0, 10]],
    "MsPacman": [[69, 84]],
    "Pong": [[0, 10]],
    "Qbert": [[0, 12]],
    "Seaquest": [[0, 12], [68, 84]],
    "SpaceInvaders": [[0, 10]],
    "VideoPinball": [[0, 15]],
}
"""Half-open ranges of an 84x84 frame, zeroed so that a reward cannot read the answer."""

_GAMES = {game.lower(): game for game in MASKED_ROWS}


def game_of_env(env_id: str) -> str:
    """`Breakout` from `BreakoutNoFrameskip-v4`, `ALE/Breakout-v5` or `breakout`."""
    name = re.sub(r"^ALE/|(NoFrameskip|Deterministic)?(-v\d+)?$", "", env_id)
    return _GAMES.get(name.lower(), name)


def env_in_name(path: Path) -> str | None:
    """The env that a file's name, or failing that one of its two nearest folders', speaks of."""
    for part in reversed(path.parts[-3:]):
        for word in re.findall("[a-z]+", part.lower()):
            if game := _GAMES.get(word.removesuffix("noframeskip")):
                return f"{game}NoFrameskip-v4"
    return None


def game_of(env: str | None) -> str | None:
    """None unless it is a game whose mask is known."""
    game = game_of_env(env or "")
    return game if game in MASKED_ROWS else None


def env_of_game(name: str) -> str | None:
    game = game_of(name)
    return game and f"{game}NoFrameskip-v4"


def masked(frames: Array, game: str | None) -> Array:
    frames = np.array(frames)
    for start, stop in MASKED_ROWS.get(game or "", ()):
        frames[:, start:stop] = 0
    return frames
