"""What the dashboard's server does besides drawing pages: start, stop, and serve films."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import streamlit as st
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from rollscope.api.catalog import add_demo, library_folders
from rollscope.errors import RollscopeError, describe_error
from rollscope.files import DEMO_FOLDER
from rollscope.player.tracks import FILM_ROUTE
from rollscope.ui.text import show_error
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.home import close_workspaces, open_workspace

ICON, LOGO = (str(Path(__file__).with_name(name)) for name in ("icon.svg", "logo.svg"))
# Short, because the server waits for open requests before it stops.
_FILM_WAIT_SECONDS = 0.5


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    # A workspace that cannot be opened is explained on the page.
    with suppress(RollscopeError):
        if not (folders := library_folders()):
            add_demo()
        elif DEMO_FOLDER in folders:
            adopt_demo(open_workspace())
    yield
    close_workspaces()


def start_page() -> str:
    """`rollscope open FOLDER` starts on the Library; the demo starts on its results."""
    return os.environ.get("ROLLSCOPE_START_PAGE", "rollouts")


def explain_error(error: Exception) -> bool:
    if isinstance(error, RollscopeError):
        show_error(error)
    return isinstance(error, RollscopeError)


def apply_style() -> None:
    st.html(
        """<style>
        [data-testid="stMainBlockContainer"] { padding: 4.1rem 2rem 2rem; }
        [data-testid="stSidebarHeader"] { margin-bottom: 0; }
        [data-testid="stSidebarUserContent"] [data-testid="stVerticalBlock"] { gap: 0.7rem; }
        [data-testid="stLayoutWrapper"]:has(> [data-testid="stVerticalBlock"]:empty) { display: none; }
        .rollscope-headline h1 {
            font-size: clamp(1.25rem, 1.55vw, 1.9rem); font-weight: 600; line-height: 1.25;
            margin: 0; padding: 0; overflow-wrap: anywhere;
        }
        .rollscope-headline p { margin: 0.2rem 0 0; opacity: 0.75; }
        </style>"""
    )


async def _film_status(request: Request) -> Response:
    future = open_workspace().films.find(request.path_params["name"])
    if future is None:
        return JSONResponse({"error": "Reload the page to make it."})
    deadline = asyncio.get_running_loop().time() + _FILM_WAIT_SECONDS
    while not future.done() and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.02)
    if not future.done() or future.cancelled():
        return JSONResponse({})
    error = future.exception()
    return JSONResponse({"error": describe_error(error)} if error else {"fps": future.result().fps})


async def _film_video(request: Request) -> Response:
    future = open_workspace().films.find(request.path_params["name"])
    if future is None or not future.done() or future.cancelled() or future.exception():
        return Response(status_code=404)
    return FileResponse(future.result().path, media_type="video/mp4")


ROUTES = [
    Route(FILM_ROUTE + "/{name}.json", _film_status),
    Route(FILM_ROUTE + "/{name}.mp4", _film_video),
]
