"""Which env a set of demonstrations is of, and the masking of its frames."""

import re
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.formats.reward_files.games import MASKED_ROWS, env_in_name, game_of_env

_LEVEL = re.compile(r"(BabyAI|MiniGrid)-[A-Za-z0-9-]+?-v\d+")
_BODIES = {body.lower(): f"{body}-v4" for body in ("Ant", "HalfCheetah", "Hopper", "Swimmer", "Walker2d")}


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


def env_suggested_by(path: Path, kind: str) -> str | None:
    if kind == "grids":
        return level[0] if (level := _LEVEL.search(path.name)) else None
    if kind == "vectors":
        words = re.findall("[a-z0-9]+", " ".join(reversed(path.parts[-3:])).lower())
        return next((_BODIES[word] for word in words if word in _BODIES), None)
    return env_in_name(path)
