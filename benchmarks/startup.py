"""Launch to first paint, beside an empty Streamlit app; and how long Ctrl-C takes in the middle of a job."""

import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from rollscope.files import APP_FOLDER

REPEATS = 7
EMPTY_APP = 'import streamlit as st\nst.title("Empty")\n'
ONE_DOT_APP = EMPTY_APP + 'st.plotly_chart({"data": [{"type": "scatter", "x": [0], "y": [0]}]})\n'


@contextmanager
def opened(browser: Browser, script: Path) -> Iterator[tuple[Page, subprocess.Popen[bytes], float]]:
    """Start a server in a new workspace and point a new tab at it. Yields the time of the launch too."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [f"--server.port={port}", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
    laptop = browser.new_context(viewport={"width": 1366, "height": 768})
    with tempfile.TemporaryDirectory() as home, laptop as context:
        page, launched = context.new_page(), time.perf_counter()
        server = subprocess.Popen(
            [sys.executable, "-m", "streamlit", "run", script, "--server.headless=true", *flags],
            env={**os.environ, "ROLLSCOPE_HOME": home},
            cwd=home,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.01)
            page.goto(f"http://127.0.0.1:{port}", wait_until="commit")
            yield page, server, launched
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGINT)
                server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def seconds_until(page: Page, selector: str, since: float) -> float:
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    return time.perf_counter() - since


def seconds_to_stop(page: Page, server: subprocess.Popen[bytes]) -> float:
    page.locator(".st-key-policies input").fill("ppo/Pendulum-v1_2 · all")
    page.get_by_role("option").first.click()
    page.keyboard.press("Escape")
    page.locator(".st-key-episodes input").fill("100000")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Launch").click()
    page.get_by_test_id("stProgress").get_by_text(re.compile(r"[1-9][\d,]* of")).wait_for()
    family = psutil.Process(server.pid).children(recursive=True)
    pressed = time.perf_counter()
    os.killpg(server.pid, signal.SIGINT)
    server.wait()
    while any(_alive(process) for process in family):
        time.sleep(0.01)
    return time.perf_counter() - pressed


def _alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def main() -> None:
    empty, one_dot, headline, chart, torch_loaded, stop = [], [], [], [], False, 0.0
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        (script := Path(folder) / "empty.py").write_text(EMPTY_APP)
        (charted := Path(folder) / "one_dot.py").write_text(ONE_DOT_APP)
        for repeat in range(REPEATS):
            with opened(browser, script) as (page, _, launched):
                empty.append(seconds_until(page, "h1", launched))
            with opened(browser, charted) as (page, _, launched):
                one_dot.append(seconds_until(page, ".scatterlayer .point", launched))
            with opened(browser, APP_FOLDER / "app.py") as (page, server, launched):
                headline.append(seconds_until(page, "h1", launched))
                chart.append(seconds_until(page, ".scatterlayer .point", launched))
                torch_loaded |= any("torch" in part.path for part in psutil.Process(server.pid).memory_maps())
                if repeat == REPEATS - 1:
                    stop = seconds_to_stop(page, server)

    print(f"| launch to, median of {REPEATS} | seconds | x the empty app |\n|---|---|---|")
    others = {"empty app's title": empty, "chart of an app with one dot": one_dot}
    for name, times in (others | {"demo's headline": headline, "demo's chart": chart}).items():
        median = statistics.median(times)
        print(f"| {name} | {median:.2f} | {median / statistics.median(empty):.2f} |")
    print(f"\ntorch in the server: {torch_loaded}. Ctrl-C to the last process gone, mid-job: {stop:.2f} s.")


if __name__ == "__main__":
    main()
