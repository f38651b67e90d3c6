"""Films a short tour of the dashboard for the README."""

import io
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from data.recipe.scratch import scratch_workspace
from rollscope.episode import Array
from rollscope.files import APP_FOLDER
from rollscope.media.video import write_video

SCREEN, FILM, FPS = (1366, 768), (1024, 576), 8


def frame(page: Page) -> Array:
    with Image.open(io.BytesIO(page.screenshot())) as image:
        return np.asarray(image.convert("RGB").resize(FILM, Image.Resampling.LANCZOS))


def play(page: Page, stride: int, count: int, videos: int = 1) -> Iterator[Array]:
    """Steps the player by hand, since a screenshot takes longer than a frame."""
    page.wait_for_timeout(2500)
    page.locator(".player video").nth(videos - 1).wait_for()
    for index in range(count):
        page.locator(".player .scrub").fill(str(index * stride))
        page.wait_for_timeout(250)
        yield frame(page)


def tour(page: Page, address: str) -> Iterator[Array]:
    page.goto(address)
    yield from play(page, 4, 22)
    page.get_by_role("button", name="Compare").click()
    for name in ("ppo/Pendulum-v1_1 · 20k", "trpo/Pendulum-v1_1 · 40k", "random"):
        page.locator(".st-key-beside input").fill(name)
        page.get_by_role("option", name=name, exact=True).click()
        page.wait_for_timeout(1500)
    page.locator("h1").click()
    yield from play(page, 4, 22, videos=4)
    for name, stride in (("Rewards", 4), ("Hierarchy", 8), ("Teams", 2)):
        page.get_by_role("link", name=name).click()
        yield from play(page, stride, 22)
    page.get_by_role("link", name="Seeds").click()
    page.wait_for_timeout(5000)
    yield from [frame(page)] * 3 * FPS


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with scratch_workspace(), sync_playwright() as playwright:
        server = subprocess.Popen(
            [sys.executable, "-m", "rollscope", "open", f"--port={port}", "--no-browser"]
        )
        try:
            time.sleep(8)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": SCREEN[0], "height": SCREEN[1]})
            frames = tour(page, f"http://127.0.0.1:{port}")
            write_video(frames, APP_FOLDER / "docs" / "images" / "dashboard.gif", fps=FPS)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
