"""Scanning 10,000 checkpoints, beside merely reading each zip's metadata; and the Library page on them."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from rollscope.files import APP_FOLDER, DEMO_FOLDER

CHECKPOINTS_PER_RUN = int(os.environ.get("CHECKPOINTS_PER_RUN", "50"))
RUNS = 10_000 // CHECKPOINTS_PER_RUN
SOURCE = DEMO_FOLDER / "runs" / "ppo" / "Pendulum-v1_1"


def make_runs(root: Path) -> None:
    """Copies of one real run. Each zip has its own step, so that nothing can be reused by content."""
    with zipfile.ZipFile(SOURCE / "rl_model_4000_steps.zip") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    for run in range(RUNS):
        folder = root / "ppo" / f"Pendulum-v1_{run}"
        shutil.copytree(SOURCE, folder, ignore=shutil.ignore_patterns("*.zip", "[1-9].monitor.csv"))
        for index in range(1, CHECKPOINTS_PER_RUN + 1):
            step = 1000 * index + run
            data = entries["data"].replace(b'"num_timesteps": 4000', b'"num_timesteps": %d' % step)
            with zipfile.ZipFile(folder / f"rl_model_{step}_steps.zip", "w") as archive:
                for name, content in (entries | {"data": data}).items():
                    archive.writestr(name, content)


def read_metadata(root: Path) -> None:
    for path in root.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            archive.read("data")


def bare_walk(root: Path) -> None:
    """The least that notices a changed file."""
    for folder, _, names in os.walk(root):
        for name in names:
            os.stat(f"{folder}/{name}")  # noqa: PTH116


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_scans(root: Path) -> None:
    """In a process of its own, so that the peak memory is the scan's."""
    import resource

    import rollscope
    import rollscope.formats.scan

    bare = min(seconds(lambda: read_metadata(root)) for _ in range(3))
    first = seconds(lambda: rollscope.scan(root))
    again = statistics.median(seconds(lambda: rollscope.scan(root)) for _ in range(5))
    walk = statistics.median(seconds(lambda: bare_walk(root)) for _ in range(5))
    names = statistics.median(seconds(lambda: list(os.walk(root))) for _ in range(5))
    found = sum(item.kind == "checkpoint" and not item.problem for item in rollscope.scan(root))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {found:,} checkpoints | seconds | ratio |\n|---|---|---|")
    print(f"| open each zip, read its metadata | {bare:.2f} | |")
    print(f"| first scan, peak {peak:.0f} MB | {first:.2f} | {first / bare:.2f}x the above |")
    print(f"| `os.walk`, with each file's size and time | {walk:.2f} | |")
    ratios = f"{again / walk:.2f}x the above, {again / names:.2f}x `os.walk` alone"
    print(f"| rescan in the same process, median of 5 | {again:.2f} | {ratios} |", flush=True)


def measure_page(root: Path) -> None:
    from streamlit.testing.v1 import AppTest

    from rollscope.library.api import add_folder

    add_folder(root)
    page = AppTest.from_file(APP_FOLDER / "pages" / "library.py", default_timeout=60).run()
    search = seconds(lambda: page.text_input(key="search").set_value("v1_7").run())
    clear = seconds(lambda: page.text_input(key="search").set_value("").run())
    assert len(page.dataframe[0].value) == RUNS * CHECKPOINTS_PER_RUN
    print(f"| Library page: search | {search:.2f} | |\n| Library page: all rows | {clear:.2f} | |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROLLSCOPE_HOME"] = str(Path(folder) / "home")
        make_runs(root := Path(folder) / "runs")
        subprocess.run([sys.executable, "-m", "benchmarks.scan", root], check=True)
        measure_page(root)


if __name__ == "__main__":
    measure_scans(Path(sys.argv[1])) if sys.argv[1:] else main()
