"""The Ant's low level, with and without discriminator imitation, under high levels of the point mass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.hard_cases import FOLDER, Row, print_table
from data.recipe.hierarchy_levels import ANT_IMITATION, LIVELY
from rollscope.files import DEMO_FOLDER
from rollscope.hierarchy.api import compose
from rollscope.training.api import train

COMMON: dict[str, Any] = {
    "env": "ant",
    "algorithm": ANT_IMITATION["algorithm"],
    "steps": ANT_IMITATION["steps"],
    "env_kwargs": LIVELY,
}
IMITATION: dict[str, Any] = {**ANT_IMITATION, "discrim_decay": True}


def rows(seed: int) -> Iterator[Row]:
    """The partners are the demo's runs of the same seed, of which it has three."""
    expert = {"expert": f"demo/hierarchy/low/point-low_s{seed % 3}"}
    for method, own in (("dsac", IMITATION | expert), ("low", {})):
        # The demo's Ants had these very settings.
        if (run := next(DEMO_FOLDER.glob(f"hierarchy/*/ant-{method}_s{seed}"), None)) is None:
            run = train(method, out=FOLDER / "ant", seeds=[seed], **COMMON | own)[0].path
        highs = (f"demo/hierarchy/high/point-{task}-high_s{seed % 3}" for task in ("maze", "waypoints"))
        maze, waypoints = (compose(run, high, episodes=100).cells[0] for high in highs)
        with np.load(run / "evaluations.npz") as log:
            reached = log["successes"][-1].mean()
        yield {
            "Method": method,
            "Subgoals reached": f"{reached:.0%}",
            "Maze success": f"{maze.success_rate:.0%}",
            "Waypoints success": f"{waypoints.success_rate:.0%}",
            "Waypoints return": f"{waypoints.mean_return:.0f}",
        }


if __name__ == "__main__":
    print_table(rows)
