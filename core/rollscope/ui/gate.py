"""The one check in front of every route: pages, the websocket, Streamlit's media and our films."""

import html
from collections.abc import Callable
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rollscope.workspace.access import TOKEN_VARIABLE, AccessRules, is_loopback

_POLICY_VIOLATION = 1008
_HEADERS = {"X-Frame-Options": "SAMEORIGIN", "Referrer-Policy": "same-origin"}
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><title>Rollscope</title>
<body style="font: 1.05rem/1.5 system-ui, sans-serif; max-width: 32rem; margin: 22vh auto; padding: 1rem">
<h1 style="font-size: 1.4rem">{title}</h1><p>{advice}</p>{form}</body></html>"""
_FORM = """<form style="display: flex; gap: 0.5rem">{kept}
<input name="token" type="password" aria-label="Access token" placeholder="Access token" autofocus required
style="flex: 1; font: inherit; padding: 0.4rem">
<button style="font: inherit; padding: 0.4rem 1.2rem">Open</button></form>"""


class Gate:
    def __init__(self, app: ASGIApp, rules: Callable[[], AccessRules]) -> None:
        self._app = app
        self._access_rules = rules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif (answer := _turn_away(HTTPConnection(scope), self._access_rules())) is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        else:
            await answer(scope, receive, send_with_headers)


def _turn_away(request: HTTPConnection, rules: AccessRules) -> Response | None:
    """The answer to a request that may not pass."""
    hosts = request.headers.getlist("host")
    if len(hosts) != 1 or not rules.answers_to(hosts[0]):
        advice = "Use the link that it printed, or start it with --allow-host and this name."
        return _page(403, "Rollscope does not answer to this host name.", advice)
    # Streamlit would let in a page from any port of this machine, and cookies go to all of them too.
    origin = request.headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != hosts[0].lower():
        return _page(403, "Another site cannot use this dashboard.", "Open it in a tab of its own.")
    if rules.token is None:
        # The address that was connected to, in case something other than Streamlit chose where to listen.
        reached = (request.scope.get("server") or ("",))[0]
        advice = f"To share it, start it with --host, or set {TOKEN_VARIABLE}."
        return None if is_loopback(reached) else _page(403, "This dashboard is for its own machine.", advice)
    return _check_token(request, rules, hosts[0])


def _check_token(request: HTTPConnection, rules: AccessRules, host: str) -> Response | None:
    # Cookies ignore ports, so two dashboards on one machine need two names.
    port = host.rpartition("]")[2].partition(":")[2]
    cookie, offered = f"rollscope-token-{port}", request.query_params.get("token")
    rest = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    known = rules.accepts(request.cookies.get(cookie, ""))
    if known and offered is None:
        return None
    if known or rules.accepts((offered or "").strip()):
        # The token leaves the address bar, and so every link that is copied from it.
        place = "/" + quote(request.scope["path"].lstrip("/")) + (f"?{urlencode(rest)}" if rest else "")
        welcome = RedirectResponse(place, 303)
        welcome.set_cookie(cookie, str(rules.token), httponly=True, secure=request.url.is_secure)
        return welcome
    kept = "".join(
        f'<input type="hidden" name="{html.escape(name)}" value="{html.escape(value)}">'
        for name, value in rest
    )
    title = "This dashboard needs its access token." if offered is None else "That is not the access token."
    advice = "Whoever started Rollscope has it: it is the end of the link that was printed."
    return _page(401, title, advice, _FORM.format(kept=kept))


def _page(status: int, title: str, advice: str, form: str = "") -> Response:
    return HTMLResponse(_PAGE.format(title=title, advice=advice, form=form), status)
