"""Starting the dashboard, and doing in Chromium what a user would."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

from playwright.sync_api import expect


class Server(NamedTuple):
    address: str
    process: subprocess.Popen


@contextmanager
def serve(home, *arguments, program=(sys.executable, "-m", "rollscope"), cwd=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [*program, "open", *map(str, arguments), "--port", str(port), "--no-browser"],
        env={**os.environ, "ROLLSCOPE_HOME": str(home)},
        cwd=cwd,
        start_new_session=True,
    )
    try:
        deadline = time.monotonic() + 90
        while not _listening(port):
            assert process.poll() is None and time.monotonic() < deadline, "The server did not start."
            time.sleep(0.1)
        yield Server(f"http://127.0.0.1:{port}", process)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def launch_chromium(playwright):
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Browser tests need Chromium on PATH, or its path in CHROMIUM."
    # Compositing on an emulated GPU takes most of a core while a film plays.
    flags = ["--disable-background-networking", "--disable-gpu-compositing"]
    return playwright.chromium.launch(executable_path=path, args=flags)


def settle(page):
    """Wait until the page's script has finished."""
    page.wait_for_timeout(400)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def click_point(page, point):
    """Click a Plotly marker. A layer above the markers takes the events, so go by position."""
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y, steps=2)
    page.wait_for_timeout(300)
    page.mouse.click(x, y, delay=30)


def wait_until_playing(page, videos=1):
    expect(page.locator(".player video")).to_have_count(videos)
    # Looked up each time, since a redraw may replace the player.
    deadline, start = time.monotonic() + 50, None
    while True:
        paused, now = page.locator(".player video").last.evaluate(
            "video => [video.paused, video.currentTime]"
        )
        start = now if start is None else min(start, now)
        if not paused and now > start + 0.05:
            return
        assert time.monotonic() < deadline, "The video did not play."
        page.wait_for_timeout(100)


def choose(page, key, text):
    """Pick an option of the selectbox or multiselect that has this key."""
    box = page.locator(f".st-key-{key} input")
    box.click()
    box.fill(text)
    page.get_by_role("option").filter(has_text=text).first.click()
    page.keyboard.press("Escape")
    settle(page)
