"""Loads 1,000 runs of 10,000 points, and redraws the Seeds page on them and on the demo."""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.seeds.analysis.scoring import AGGREGATES

ALGORITHMS = ("ppo", "sac", "td3", "a2c", "trpo")
TASKS, SEEDS, POINTS = 20, 10, 10_000
RUNS = len(ALGORITHMS) * TASKS * SEEDS


def write_runs(folder: Path, points: int, form: str) -> None:
    """A random walk for each run, as a `monitor.csv` of its own or as rows of one table."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    # Formatting ten million numbers would take longer than reading them, so runs draw on one stock.
    stock = [f"{value:.6f}" for value in rng.normal(0.01, 1, 2 * points).cumsum()]
    tails = [
        f",200,{second}\n" if form == "monitor" else f",{200 * second}\n" for second in range(1, points + 1)
    ]
    for algorithm, task, seed in product(ALGORITHMS, range(TASKS), range(SEEDS)):
        rows = map(str.__add__, stock[rng.integers(points) :], tails)
        if form == "monitor":
            run = folder / algorithm / f"Task{task}-v0" / f"seed{seed}"
            run.mkdir(parents=True)
            header = json.dumps({"t_start": 0, "env_id": f"Task{task}-v0"})
            (run / "monitor.csv").write_text(f"#{header}\nr,l,t\n" + "".join(rows))
        else:
            with (folder / "table.csv").open("a") as table:
                names = f"{algorithm},Task{task}-v0,{seed},"
                table.write(
                    "algorithm,task,seed,return,step\n" * (not table.tell()) + names + names.join(rows)
                )


def measure(folder: Path, *, page: bool) -> tuple[float, float, list[float]]:
    """In a fresh process: seconds to a verdict, peak memory in MB, and the seconds that redraws take."""
    from rollscope import compare

    compare(DEMO_FOLDER)  # Imports are not loading.
    start = time.process_time()
    comparison = compare(folder)
    seconds = time.process_time() - start
    if sum(run["score"] is not None for run in comparison.runs) != RUNS:
        raise RuntimeError(f"Not every run was scored: {comparison.notes}")
    redraws = _redraw_seconds([DEMO_FOLDER, folder]) if page else []
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, peak, redraws


def _redraw_seconds(folders: list[Path]) -> list[float]:
    """The median time of the page's script on each folder: as it was, and then with a new kind of score."""
    from streamlit.testing.v1 import AppTest

    from rollscope.files import short_path
    from rollscope.workspace.home import open_workspace

    pages = {}
    for folder in folders:
        open_workspace().catalog.add_folder(folder)
        pages[folder] = AppTest.from_file(APP_FOLDER / "pages" / "seeds.py", default_timeout=120)
        pages[folder].query_params["runs_from"] = short_path(folder)
    times: dict[tuple[bool, Path], list[float]] = defaultdict(list)
    for aggregate, (folder, page) in product([None] * 12 + list(AGGREGATES)[1:], pages.items()):
        if aggregate:
            page.selectbox("aggregate").select(aggregate)
        start = time.process_time()
        page.run()
        times[bool(aggregate), folder].append(time.process_time() - start)
        if len(page.get("plotly_chart")) != 4 or page.multiselect("runs_from").value != [short_path(folder)]:
            raise RuntimeError(f"The page did not draw {folder}: {page.exception}")
    return list(map(median, times.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form", choices=("monitor", "table"), default="monitor")
    form = parser.parse_args().form
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ROLLSCOPE_HOME"] = f"{scratch}/home"
        for points in (POINTS // 4, POINTS):
            write_runs(folder := Path(scratch, str(points)), points, form)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                results[points] = fresh.submit(measure, folder, page=points == POINTS).result()
    (small, _, _), (large, peak, redraws) = results.values()

    def against(many: float, demo: float) -> str:
        return f"{many * 1e3:.0f} ms / {demo * 1e3:.0f} ms = {many / demo:.2f}x"

    rows = [
        (f"{RUNS:,} runs, as {form}", "measured (CPU time)", "target"),
        ("---",) * 3,
        (f"peak memory, {POINTS:,} points each", f"{peak:,.0f} MB", "under 1,000 MB"),
        ("load, 4x the points", f"{large:.1f} s / {small:.1f} s = {large / small:.1f}x", "linear: 4x"),
        ("redraw, over the demo's", against(redraws[1], redraws[0]), "under 2x"),
        ("redraw that scores every run anew", against(redraws[3], redraws[2]), ""),
    ]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
