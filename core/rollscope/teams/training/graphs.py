"""The pictures of returns and losses that a run keeps beside its models."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rollscope.envs.teams.colours import agent_colour
from rollscope.episode import Array
from rollscope.files import atomic_write
from rollscope.teams.training.update import LOSS_NAMES

_MOST_POINTS = 200


def save_graphs(history: Mapping[str, Array], folder: Path) -> None:
    figure, (training, exploit, explore) = _panels(3, share_y=True)
    _draw(training, "Training return", "Episodes", *_averaged(history["total_reward"]))
    for axes, name, title in (
        (exploit, "exploit", "Evaluation"),
        (explore, "explore", "Evaluation with noise"),
    ):
        returns = history[f"eval_total_reward_{name}"]
        _draw(
            axes,
            f"{title}, mean of {returns.shape[1]}",
            "Episodes",
            history["eval_episodes"],
            returns.mean(axis=1),
        )
    _save(figure, folder / "returns.png")

    if names := [name for name in LOSS_NAMES if name in history]:
        figure, panels = _panels(len(names), share_y=False)
        for axes, name in zip(panels, names, strict=True):
            _draw(
                axes, LOSS_NAMES[name], "Updates", *_averaged(history[name].reshape(len(history[name]), -1))
            )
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
