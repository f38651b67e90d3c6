"""A run's returns and losses, which it keeps as alfred's `train_recorder.pkl` and as pictures."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from rollscope.envs.teams.colours import agent_colour
from rollscope.episode import Array
from rollscope.files import atomic_write
from rollscope.formats.teams.layout import Role
from rollscope.teams.training.update import LOSS_NAMES

EVALUATIONS: dict[Role, str] = {
    "best": "eval_total_reward_exploit",
    "best_explore": "eval_total_reward_explore",
}
"""The recorded returns that choose the model in each role."""
_MOST_POINTS = 200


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
        agents = range(self[EVALUATIONS["best"]].shape[2])
        tape["agent_colors"] = [list(to_rgb(agent_colour(agent))) for agent in agents]
        with atomic_write(path) as temporary:
            temporary.write_bytes(pickle.dumps(tape, protocol=4))


def save_graphs(history: Mapping[str, Array], folder: Path) -> None:
    figure, (training, exploit, explore) = _panels(3, share_y=True)
    _draw(training, "Training return", "Episodes", *_averaged(history["total_reward"]))
    episodes, titles = history["eval_episodes"], ("Evaluation", "Evaluation with noise")
    for axes, title, name in zip((exploit, explore), titles, EVALUATIONS.values(), strict=True):
        returns = history[name]
        _draw(axes, f"{title}, mean of {returns.shape[1]}", "Episodes", episodes, returns.mean(axis=1))
    _save(figure, folder / "returns.png")

    if names := [name for name in LOSS_NAMES if name in history]:
        figure, panels = _panels(len(names), share_y=False)
        for axes, name in zip(panels, names, strict=True):
            by_agent = history[name].reshape(len(history[name]), -1)
            _draw(axes, LOSS_NAMES[name], "Updates", *_averaged(by_agent))
        _save(figure, folder / "losses.png")


def _panels(count: int, share_y: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.2 * count, 3.6))
    figure.subplots_adjust(left=0.18 / count, right=0.98, bottom=0.15, top=0.9, wspace=0.22)
    return figure, list(figure.subplots(1, count, sharey=share_y, squeeze=False)[0])


def _averaged(values: Array) -> tuple[Array, Array]:
    """[T, N] to the ends and the means of at most `_MOST_POINTS` stretches."""
    stretches = np.array_split(values, min(len(values), _MOST_POINTS))
    return np.cumsum([len(each) for each in stretches]), np.array([each.mean(axis=0) for each in stretches])


def _draw(axes: Axes, title: str, unit: str, x: Array, values: Array) -> None:
    if (values == values[:, :1]).all():
        axes.plot(x, values[:, 0], color="#333333")
    else:
        for agent, line in enumerate(values.T):
            axes.plot(x, line, color=agent_colour(agent), label=f"Agent {agent}")
        axes.legend(frameon=False, loc="best")
    axes.set(title=title, xlabel=unit)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=100)
