"""What the dashboard's server does besides drawing pages: start, stop, and serve films."""

import asyncio
import importlib
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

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

# Short, because the server waits for open requests before it stops.
_FILM_WAIT_SECONDS = 0.5


def _prepare() -> None:
    # A workspace that cannot be opened is explained on the page.
    with suppress(RollscopeError):
        if not (folders := library_folders()):
            add_demo()
        elif DEMO_FOLDER in folders:
            adopt_demo(open_workspace())
    for module in ("rollscope.ui.rollout_views", "rollscope.ui.launch_form", "scipy.special"):
        importlib.import_module(module)


# It runs while the browser loads Streamlit's own scripts, when the server has nothing else to do.
_preparation = threading.Thread(target=_prepare, daemon=True)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    _preparation.start()
    yield
    close_workspaces()


def wait_until_prepared() -> None:
    if _preparation.is_alive():
        _preparation.join()


def start_page() -> str:
    """`rollscope open FOLDER` starts on the Library; the demo starts on its results."""
    return os.environ.get("ROLLSCOPE_START_PAGE", "rollouts")


def explain_error(error: Exception) -> bool:
    if isinstance(error, RollscopeError):
        show_error(error)
    return isinstance(error, RollscopeError)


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
