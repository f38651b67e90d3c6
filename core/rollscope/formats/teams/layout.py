"""The names of the files in a team's run folder."""

import re
from typing import Literal

Role = Literal["final", "step", "best", "best_explore"]
RECORDER = "recorders/train_recorder.pkl"
INCREMENTALS = "incrementals"
WORLD_PARAMS, ENV_PARAMS, CONFIG = "world_params.json", "env_params.json", "config.json"

_ENDINGS: dict[str, Role] = {"": "final", "_exploit_best": "best", "_explore_best": "best_explore"}
_MODEL = re.compile(r"model_ep(\d{1,18})(|_best|_exploit_best|_explore_best)\.pt")


def model_name(episodes: int, role: Role = "final") -> str:
    ending = next((ending for ending, named in _ENDINGS.items() if named == role), "")
    return f"model_ep{episodes}{ending}.pt"


def parse_model_name(name: str) -> tuple[int, Role] | None:
    """
    >>> parse_model_name("model_ep300_best.pt"), parse_model_name("weights.pt")
    ((300, 'best'), None)
    """
    found = _MODEL.fullmatch(name)
    return None if found is None else (int(found[1]), _ENDINGS.get(found[2], "best"))


TEAM = "team"
"""The format of their items, and the kind of their policies."""
