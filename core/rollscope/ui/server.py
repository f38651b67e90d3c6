"""What the dashboard's server does besides drawing pages: start, stop, and guard its routes."""

import gc
import importlib
import os
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

import streamlit as st
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.routing import Route

from rollscope.errors import RollscopeError
from rollscope.files import DEMO_FOLDER
from rollscope.library.api import add_demo
from rollscope.ui.gate import Gate
from rollscope.ui.text import show_error
from rollscope.workspace.access import AccessRules, is_read_only
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.folders import library_folders
from rollscope.workspace.home import close_workspaces, open_workspace


def _prepare() -> None:
    # Modules last as long as the server, so the collector need not search them, now or in a redraw.
    gc.disable()
    try:
        for module in ("rollscope.ui.rollouts.switch", "rollscope.ui.launch_form", "scipy.special"):
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
    # A workspace that cannot be opened is explained on the page.
    with suppress(RollscopeError):
        if not (folders := library_folders()):
            add_demo()
        elif DEMO_FOLDER in folders:
            adopt_demo(open_workspace())


# It runs while the browser loads Streamlit's own scripts, when the server has nothing else to do.
_preparation = threading.Thread(target=_prepare, daemon=True)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    _announce()
    _preparation.start()
    yield
    close_workspaces()


def wait_until_prepared() -> None:
    if _preparation.is_alive():
        _preparation.join()


def start_page() -> str:
    """`rollscope open FOLDER` starts on the Library; the demo starts on its results."""
    return os.environ.get("ROLLSCOPE_START_PAGE", "rollouts")


def _to_start_page(request: Request) -> RedirectResponse:
    """Forwarding from inside the app would leave an entry in the history, from which Back goes forward."""
    return RedirectResponse(f"{start_page()}?{request.url.query}".rstrip("?"))


def explain_error(error: Exception) -> bool:
    if isinstance(error, RollscopeError):
        show_error(error)
    return isinstance(error, RollscopeError)


@cache
def _access_rules() -> AccessRules:
    return AccessRules.on(st.get_option("server.address") or "")


def _announce() -> None:
    """In place of Streamlit's greeting, which lacks the token and may ask the internet for our address."""
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    own, *others = _access_rules().links(st.get_option("server.port"), scheme)
    name = "Rollscope (read-only)" if is_read_only() else "Rollscope"
    print(f"\n  {name} is at {own}")
    for link in others:
        print(f"  From other machines: {link}")
    if _access_rules().token and not is_read_only():
        print("  Whoever has the token can launch jobs and open your folders. --read-only prevents that.")
    print("  Ctrl-C stops it.\n", flush=True)
    if os.environ.pop("ROLLSCOPE_OPEN_BROWSER", None):
        threading.Thread(target=webbrowser.open, args=(own,), daemon=True).start()


HOME = Route("/", _to_start_page)
MIDDLEWARE = [Middleware(Gate, rules=_access_rules)]
