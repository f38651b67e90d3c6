"""Serves a board as the page that its export would be, for Present and for the Report page's preview."""

import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from rollscope.errors import RollscopeError

BOARD_ROUTE = "/boards"
_PLOTLY_ADDRESS = f"{BOARD_ROUTE}/plotly.js"
_FILM_NAME = re.compile(r"clip-\d+-\d+\.mp4")


def _page(request: Request) -> Response:
    from rollscope.report.api import board_page, boards

    try:
        board = boards().get(request.path_params["board"])
    except RollscopeError as error:
        return PlainTextResponse(str(error), 404)

    def film_address(file: Path) -> str:
        return f"{BOARD_ROUTE}/{board.id}/{file.parent.name}/{file.name}"

    page = board_page(board, request.query_params.get("pin"), _PLOTLY_ADDRESS, film_address)
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})


def _film(request: Request) -> Response:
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
    Route(_PLOTLY_ADDRESS, _plotly),
    Route(BOARD_ROUTE + "/{board}", _page),
    Route(BOARD_ROUTE + "/{board}/{pin}/{name}", _film),
]
