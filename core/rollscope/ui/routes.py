"""What the server sends besides pages: films, as they grow or whole, and boards as their exports would be.

A URL becomes a path only where it names a known pin's film.
"""

import asyncio
import re
import time
from collections.abc import Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from rollscope.errors import RollscopeError, describe_error
from rollscope.views.player.tracks import FILM_ROUTE
from rollscope.workspace.films import FilmOrder
from rollscope.workspace.home import open_workspace

# Short, because the server waits for open requests before it stops, and asking shows interest in a film.
_WAIT_SECONDS = 0.25


async def _status(request: Request) -> Response:
    """Empty while there is nothing to show yet."""
    if (order := _order(request)) is None:
        return JSONResponse({"error": "Reload the page to make it."})

    def growing() -> bool:
        return "whole" not in request.query_params and order.stream.fps() is not None

    await _until(lambda: order.future.done() or growing())
    if not order.future.done():
        stream = order.stream
        return JSONResponse({"fps": stream.fps(), "stream": stream.name} if growing() else {})
    error = order.future.exception()
    return JSONResponse({"error": describe_error(error)} if error else {"fps": order.future.result().fps})


async def _part(request: Request) -> Response:
    """What the stream holds past a byte offset; 204 once that is the end of a finished film."""
    order, offset = _order(request), request.query_params.get("from", "")
    if order is None or not (offset.isdecimal() and len(offset) < 13):
        return Response(status_code=404)
    stream = order.stream
    await _until(lambda: order.future.done() or stream.size() > int(offset))
    finished, content = order.is_made, stream.read(int(offset))
    if content is None or stream.name != request.query_params.get("stream"):
        return Response(status_code=404)
    if order.future.done() and not order.is_made:
        return Response(status_code=404)
    status = 204 if finished and not content else 200
    return Response(content, status, {"Cache-Control": "no-store"}, media_type="video/mp4")


async def _video(request: Request) -> Response:
    order = _order(request)
    if order is None or not order.is_made:
        return Response(status_code=404)
    path = order.future.result().path
    if path.is_symlink() or not path.is_file():
        return Response(status_code=404)
    return FileResponse(path, media_type="video/mp4")


BOARD_ROUTE = "/boards"
_PLOTLY_ADDRESS = f"{BOARD_ROUTE}/plotly.js"
_FILM_NAME = re.compile(r"clip-\d+-\d+\.mp4")


def _order(request: Request) -> FilmOrder | None:
    return open_workspace().films.watch(request.path_params["name"])


async def _until(ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not ready() and time.monotonic() < deadline:
        await asyncio.sleep(0.015)


def _board(request: Request) -> Response:
    from rollscope.report.api import board_page, boards

    try:
        board = boards().get(request.path_params["board"])
    except RollscopeError as error:
        return PlainTextResponse(str(error), 404)

    def film_address(file: Path) -> str:
        return f"{BOARD_ROUTE}/{board.id}/{file.parent.name}/{file.name}"

    page = board_page(board, request.query_params.get("pin"), _PLOTLY_ADDRESS, film_address)
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})


def _pinned_film(request: Request) -> Response:
    from rollscope.report.api import boards

    board_id, pin_id, name = (request.path_params[part] for part in ("board", "pin", "name"))
    try:
        board = boards().get(board_id)
    except RollscopeError:
        return Response(status_code=404)
    file = board.pin_folder(pin_id) / name
    if pin_id in (pin.id for pin in board.pins) and _FILM_NAME.fullmatch(name) and file.is_file():
        return FileResponse(file, media_type="video/mp4")
    return Response(status_code=404)


def _plotly(_request: Request) -> Response:
    from rollscope.views.theme import PLOTLY_FILE

    return FileResponse(PLOTLY_FILE, media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})


ROUTES = [
    Route(FILM_ROUTE + "/{name}.json", _status),
    Route(FILM_ROUTE + "/{name}.part", _part),
    Route(FILM_ROUTE + "/{name}.mp4", _video),
    Route(_PLOTLY_ADDRESS, _plotly),
    Route(BOARD_ROUTE + "/{board}", _board),
    Route(BOARD_ROUTE + "/{board}/{pin}/{name}", _pinned_film),
]
