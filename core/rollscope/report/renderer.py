"""A headless browser that draws charts as images and prints pages. It needs the `report` extra."""

import asyncio
import base64
import threading
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from choreographer.browsers import Chromium
from kaleido import Kaleido

from rollscope.errors import MissingExtraError, RollscopeError, describe_error
from rollscope.report.html import chart_template, without_webgl
from rollscope.specs import Json
from rollscope.views.theme import PLOTLY_FILE

T = TypeVar("T")
_MOST_SECONDS = 180
# A taller chart is a long list, whose labels would collide if it were squeezed.
_TALLEST_SQUEEZED = 620


class _OfflineChromium(Chromium):  # type: ignore[misc]
    def get_cli(self) -> Sequence[str]:
        return [
            *super().get_cli(),
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]


class Renderer:
    def __init__(self, loop: asyncio.AbstractEventLoop, browser: Any) -> None:
        self._loop = loop
        self._browser = browser

    def chart(self, figure: Json, suffix: str, width: int, height: int | None = None) -> bytes:
        """The figure as `svg`, or as `png` at twice this size. By default it keeps its own height."""
        own = figure["layout"].get("height", 440)
        size = {"width": width, "height": own if height is None else height}
        if height is not None and own > _TALLEST_SQUEEZED:
            # It will be shrunk to that height, so it is drawn wider, to fill its place still.
            size = {"width": round(width * min(2, own / height)), "height": own}
        layout = {**figure["layout"], **size, "template": chart_template("light")}
        options = {**size, "format": suffix, "scale": 2 if suffix == "png" else 1}
        drawing = self._browser.calc_fig({**without_webgl(figure), "layout": layout}, options)
        return bytes(self._result(drawing, "draw the chart"))

    def pdf(self, page: Path) -> bytes:
        return self._result(self._print(page), "print the report")

    async def _print(self, page: Path) -> bytes:
        tab = await self._browser.create_tab("")
        await tab.send_command("Page.enable")
        loaded = tab.subscribe_once("Page.loadEventFired")
        await tab.send_command("Page.navigate", {"url": page.as_uri()})
        await loaded
        options = {"printBackground": True, "preferCSSPageSize": True, "generateDocumentOutline": True}
        reply = await tab.send_command("Page.printToPDF", {**options, "generateTaggedPDF": True})
        if "error" in reply:
            raise RuntimeError(reply["error"]["message"])
        return base64.b64decode(reply["result"]["data"])

    def _result(self, work: Coroutine[Any, Any, T], task: str) -> T:
        try:
            return _wait(self._loop, work)
        except Exception as error:
            raise RollscopeError(f"The browser could not {task} ({describe_error(error)}).") from error


@contextmanager
def open_renderer(path: Path) -> Iterator[Renderer]:
    """Start the browser at this path, with no way out to the network."""
    # Its own loop and thread: a notebook's thread is running a loop already.
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    started = []

    async def start() -> None:
        # Without `mathjax` and `plotlyjs`, Kaleido may fetch both from the web.
        browser = Kaleido(path=path, browser_cls=_OfflineChromium, mathjax=False, plotlyjs=PLOTLY_FILE)
        started.append(browser)
        await browser.open()

    try:
        try:
            _wait(loop, start())
        except Exception as error:
            raise MissingExtraError(
                f"{path} did not start as a browser ({type(error).__name__}); an HTML report needs none. "
                "Set BROWSER_PATH to a Chrome or Chromium that runs."
            ) from error
        yield Renderer(loop, started[0])
    finally:
        for browser in started:
            with suppress(Exception):
                _wait(loop, browser.close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _wait(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, _MOST_SECONDS), loop).result()
