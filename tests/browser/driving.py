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

PATIENCE = 120_000
"""Milliseconds. Tests wait on conditions, so only a failing one waits this long."""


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


def headline(page):
    return page.locator(".rollscope-headline")


def widget(page, name):
    """By its key, which for a picker gains a count whenever its choice is changed from elsewhere."""
    counted = ", ".join(f".st-key-{name}-{count}" for count in range(1, 20))
    return page.locator(f".st-key-{name}, {counted}")


def settle(page):
    """Wait until the page's script has finished. First wait for a sign that it has begun."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


@contextmanager
def one_step(page):
    """What the block does makes exactly one entry in the history. Waits until the page has followed."""
    before, place = page.url, "navigation.currentEntry.index"
    entries = page.evaluate(place)
    yield
    expect(page).not_to_have_url(before)
    settle(page)
    assert page.evaluate(place) == entries + 1


def click_point(page, point):
    """Click a Plotly marker. A layer above the markers takes the events, so go by position."""
    hovered = """point => {
        const { x, y, width, height } = point.getBoundingClientRect();
        return [x + width / 2, y + height / 2, Boolean(point.closest(".js-plotly-plot")?._hoverdata?.length)];
    }"""
    # Plotly takes a click only on what it has noticed beneath the pointer, and the chart may still be moving.
    page.mouse.move(0, 0)
    deadline, aim = time.monotonic() + PATIENCE / 1000, None
    while True:
        point.evaluate("point => point.scrollIntoView({ block: 'nearest' })")
        *place, is_hovered = point.evaluate(hovered)
        if is_hovered and place == aim:
            break
        assert time.monotonic() < deadline, "The chart did not notice the pointer."
        page.mouse.move(*(aim := place))
        page.wait_for_timeout(100)
    page.mouse.down()
    page.mouse.up()


def wait_until_playing(page, videos=1):
    expect(page.locator(".player video")).to_have_count(videos)
    # Looked up each time, since a redraw may replace the player, which lies in a shadow root.
    deadline, start = time.monotonic() + PATIENCE / 1000, None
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
    box = widget(page, key).locator("input")
    box.click()
    box.fill(text)
    page.get_by_role("option", name=text).first.click()
    box.blur()


def fill(box, text):
    box.fill(str(text))
    box.press("Enter")
