"""A run's history, which becomes alfred's `train_recorder.pkl`."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb

from rollscope.envs.teams.colours import agent_colour
from rollscope.episode import Array
from rollscope.files import atomic_write


class Recorder:
    """For each name, entries along the first axis: one for each episode, update or evaluation."""

    def __init__(self, saved: Mapping[str, Array] | None = None) -> None:
        self._pieces = {name: [entries] for name, entries in (saved or {}).items()}

    def extend(self, name: str, entries: Array) -> None:
        self._pieces.setdefault(name, []).append(entries)

    def append(self, name: str, entry: Array | float) -> None:
        self.extend(name, np.asarray(entry)[None])

    def __getitem__(self, name: str) -> Array:
        self._pieces[name] = [np.concatenate(self._pieces[name])]
        return self._pieces[name][0]

    def arrays(self) -> dict[str, Array]:
        return {name: self[name] for name in self._pieces}

    def write(self, path: Path) -> None:
        """As plain lists, which any version of Python reads."""
        tape = {name: entries.tolist() for name, entries in self.arrays().items()}
        agents = range(self["eval_total_reward_exploit"].shape[2])
        tape["agent_colors"] = [list(to_rgb(agent_colour(agent))) for agent in agents]
        with atomic_write(path) as temporary:
            temporary.write_bytes(pickle.dumps(tape, protocol=4))
