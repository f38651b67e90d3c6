"""From 10,000 to 100,000 stored episodes: time should grow at most tenfold, and worker memory level off."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from streamlit.testing.v1 import AppTest

from data.recipe.scratch import scratch_workspace
from rollscope.files import APP_FOLDER
from rollscope.progress import Progress, no_progress
from rollscope.rollouts.api import roll_out
from rollscope.workspace.home import Workspace

SIZES = (10_000, 100_000)
RUNS = ("demo/runs/ppo/CartPole-v1_1", "demo/runs/ppo/CartPole-v1_2")
POLICIES = 10
MAX_STEPS = 40
"""Short episodes, so that what grows with their number is not hidden by simulation."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class WorkerMemory:
    """A `Progress` that notes the largest worker's peak megabytes in each half of a job."""

    def __init__(self) -> None:
        self.halves = [0.0, 0.0]
        self._workers = psutil.Process().children()

    def __call__(self, done: int, total: int, **metrics: float) -> None:
        half = int(done > total / 2)
        with suppress(psutil.Error):
            self.halves[half] = max(
                self.halves[half], *(one.memory_info().rss / 1e6 for one in self._workers)
            )


def measure(size: int) -> dict[str, float]:
    def launch(episodes: int = size // POLICIES, seed: int = 0, progress: Progress = no_progress) -> None:
        results = roll_out(*RUNS, episodes=episodes, seed=seed, max_steps=MAX_STEPS, progress=progress)
        assert [len(rollout.returns) for rollout in results] == [episodes] * POLICIES

    def draw() -> None:
        assert not page.run().exception and page.get("plotly_chart")

    with scratch_workspace() as workspace:
        launch(40, seed=size)  # Warms the workers.
        memory = WorkerMemory()
        found = {"run and store them, s": seconds(lambda: launch(progress=memory))}
        found["largest worker in the first half, MB"], found["and in the second half, MB"] = memory.halves
        found["ask for them again, s"] = seconds(launch)
        page = AppTest.from_file(APP_FOLDER / "pages" / "rollouts.py", default_timeout=120)
        draw()
        found["redraw the Rollouts page, s"] = min(seconds(draw) for _ in range(3))
        found["the chart that it sends, MB"] = len(page.get("plotly_chart")[0].proto.spec) / 1e6
        (workspace.root / "index.sqlite").unlink()
        found["rebuild a deleted index, s"] = seconds(lambda: Workspace(workspace.root))
    return found


def main() -> None:
    small, large = map(measure, SIZES)
    print(f"| measure | {SIZES[0]:,} episodes | {SIZES[1]:,} episodes | ratio |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.3g} | {large[name]:.3g} | {large[name] / small[name]:.1f} |")


if __name__ == "__main__":
    main()
