"""How long-running work reports its progress, and the bars that show it."""

import html
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.2


class Progress(Protocol):
    def __call__(self, done: int, total: int, **metrics: float) -> None:
        """Report `done` of `total` units. Metrics, such as a loss, are kept and drawn as live curves.

        Raises:
            CancelledError: if the user has cancelled the job. Let it propagate.
        """


def no_progress(done: int, total: int, **metrics: float) -> None:
    """The `Progress` for callers that do not watch."""


def shown(progress: Progress | None, title: str) -> AbstractContextManager[Progress]:
    """The caller's `Progress`; given None, a bar where somebody is waiting at a notebook or a terminal."""
    if progress is not None:
        return nullcontext(progress)
    # The dashboard's pages and jobs run on other threads, and must not draw in the server's terminal.
    if threading.current_thread() is threading.main_thread():
        if _in_notebook():
            return _notebook_bar(title)
        if sys.stderr is not None and sys.stderr.isatty():
            return terminal_bar("", title)
    return nullcontext(no_progress)


@contextmanager
def terminal_bar(unit: str, title: str | None = None) -> Iterator[Progress]:
    from tqdm import tqdm

    interval = _REDRAW_SECONDS if sys.stderr.isatty() else 5
    with tqdm(desc=title, unit=f" {unit}", leave=False, delay=_QUIET_SECONDS, mininterval=interval) as bar:

        def report(done: int, total: int, **metrics: float) -> None:
            bar.total = total or None
            if metrics:
                bar.set_postfix(metrics, refresh=False)
            bar.update(done - bar.n)

        yield report


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _notebook_bar(title: str) -> Iterator[Progress]:
    """Plain HTML, because tqdm's notebook bar needs ipywidgets."""
    from IPython.display import HTML, DisplayHandle

    handle, drawn, due = DisplayHandle(), False, time.monotonic() + _QUIET_SECONDS

    def report(done: int, total: int, **metrics: float) -> None:
        nonlocal drawn, due
        if time.monotonic() >= due:
            size = f' value="{done}" max="{total}"' if total else ""
            count = f": {done:,} of {total:,}" if total else ""
            draw = handle.update if drawn else handle.display
            draw(HTML(f"<progress{size}></progress> {html.escape(title)}{count}"))
            drawn, due = True, time.monotonic() + _REDRAW_SECONDS

    try:
        yield report
    finally:
        if drawn:
            handle.update(HTML(""))
