"""Who gets in. The dashboard's own ASGI app is driven directly, so nothing listens anywhere."""

import runpy
import socket

import pytest
from starlette.routing import WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from streamlit import config
from streamlit.runtime import Runtime, RuntimeState

from rollscope.errors import UsageError
from rollscope.files import APP_FOLDER
from rollscope.ui import server
from rollscope.ui.routes import ROUTES
from rollscope.workspace.access import HOSTS_VARIABLE, TOKEN_VARIABLE, AccessRules
from rollscope.workspace.home import open_workspace

TOKEN = "a-token-for-these-tests"
ELSEWHERE = "192.0.2.7"  # Only ever a header or a setting: no socket is opened.


async def accept(websocket):
    await websocket.accept()
    await websocket.close()


@pytest.fixture(scope="module")
def dashboard():
    """The app of app.py, with one file in Streamlit's media and one film."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "_main_script_path", config._main_script_path)
        patch.setattr(Runtime, "_instance", None)
        patch.setattr(Runtime, "state", RuntimeState.NO_SESSIONS_CONNECTED)
        patch.setattr("rollscope.ui.routes.ROUTES", [*ROUTES, WebSocketRoute("/socket", accept)])
        app = runpy.run_path(str(APP_FOLDER / "app.py"))["app"]
        app._starlette_app = app._build_starlette_app()
        media = app._runtime.media_file_mgr.add(b"a,b\n", "text/csv", "place")
        films = open_workspace().films
        films.folder.mkdir(exist_ok=True)
        (films.folder / "gated.mp4").write_bytes(b"frames")
        (films.folder / "gated.json").write_text('{"format": 1, "fps": 30}')
        films.request("gated", None)
        patch.setattr(films, "_warm", True)
        yield app, ["/library", "/_stcore/host-config", media, "/films/gated.json", "/films/gated.mp4"]


@pytest.fixture
def visit(dashboard, monkeypatch):
    """A visitor to a server that `streamlit run app.py --server.address=...` would have started."""

    def client(host, *, address="127.0.0.1", token=None, names=""):
        monkeypatch.setenv(TOKEN_VARIABLE, token or "")
        monkeypatch.setenv(HOSTS_VARIABLE, names)
        monkeypatch.setattr(server.st, "get_option", {"server.address": address}.get)
        server._access_rules.cache_clear()
        return TestClient(dashboard[0], f"http://{host}:8501", follow_redirects=False)

    yield client
    server._access_rules.cache_clear()


def answers(client, paths, **headers):
    return {client.get(path, headers=headers).status_code for path in paths}


def connects(client, path="/socket", **headers):
    try:
        with client.websocket_connect(
            str(client.base_url.copy_with(scheme="ws", path=path)), headers=headers
        ):
            return True
    except WebSocketDisconnect:
        return False


def test_loopback_needs_no_token(visit, dashboard):
    client = visit("127.0.0.1")
    for host in ("127.0.0.1:8501", "localhost:9000", "LOCALHOST.", "[::1]:8501"):
        assert answers(client, dashboard[1], host=host) == {200}
    assert connects(client, origin="http://127.0.0.1:8501")
    assert client.get("/films/gated.mp4").content == b"frames"
    assert client.get("/?job=1").headers["location"] == "rollouts?job=1"


@pytest.mark.parametrize("token", [None, TOKEN])
def test_a_foreign_host_header_is_refused_on_every_route(visit, dashboard, token):
    client = visit("127.0.0.1", token=token)
    client.get(f"/?token={TOKEN}")
    for host in ("example.test:8501", "localhost.example.test", "127.0.0.1.example.test", "a@localhost", ""):
        assert answers(client, [*dashboard[1], "/boards/plotly.js", "/nowhere"], host=host) == {403}
        assert not connects(client, host=host) and not connects(client, "/_stcore/stream", host=host)
    assert connects(client)


def test_a_page_from_another_port_cannot_use_it(visit):
    client = visit("localhost")
    assert not connects(client, origin="http://localhost:3000")
    assert client.get("/").headers["x-frame-options"] == "SAMEORIGIN"


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", ELSEWHERE])
def test_beyond_loopback_every_route_needs_the_token(visit, dashboard, address):
    client = visit(ELSEWHERE, address=address)
    for host in (f"{ELSEWHERE}:8501", "localhost:8501", f"{socket.gethostname()}:8501"):
        assert answers(client, [*dashboard[1], "/boards/plotly.js"], host=host) == {401}
    assert answers(client, ["/?token=", "/?token=wrong", "/?token=None", "/?token=%FF%00é"]) == {401}
    assert not connects(client) and not connects(client, "/_stcore/stream")

    token = server._access_rules().links(8501)[-1].partition("?token=")[2]
    welcome = client.get(f"/rollouts?job=a+b&token={token}")
    assert (welcome.status_code, welcome.headers["location"]) == (303, "/rollouts?job=a+b")
    assert "HttpOnly" in welcome.headers["set-cookie"]
    assert answers(client, dashboard[1]) == {200} and connects(client)


def test_a_server_that_listens_wider_than_it_was_told_lets_nobody_in(visit, dashboard):
    assert answers(visit(ELSEWHERE), dashboard[1], host="localhost:8501") == {403}


def test_a_proxys_name_brings_a_token_with_it(visit):
    client = visit("127.0.0.1", names="rl.example.test")
    assert answers(client, ["/"], host="rl.example.test") == {401}
    assert answers(client, ["/"], host="other.example.test") == {403}


def test_signing_in_stays_on_this_site_and_shows_a_link_as_text(visit):
    client = visit("127.0.0.1", token=TOKEN)
    assert "<b>" not in client.get('/?"><b>="><b>').text
    for path in ("//example.test", "/%5Cexample.test"):
        place = client.get(f"http://127.0.0.1:8501{path}?token={TOKEN}").headers["location"]
        assert place in ("/example.test", "/%5Cexample.test")


def test_a_weak_token_is_refused(monkeypatch, command):
    monkeypatch.setenv(TOKEN_VARIABLE, "1234")
    with pytest.raises(UsageError, match="16 or more"):
        AccessRules.on("127.0.0.1")
    code, _, message = command("open")
    assert code == 2 and "1234" not in message


def test_no_route_serves_a_file_outside_the_workspace(visit, tmp_path):
    client, films = visit("127.0.0.1"), open_workspace().films
    (secret := tmp_path / "secret.mp4").write_text("private")
    (films.folder / "linked.mp4").write_bytes(b"frames")
    (films.folder / "linked.json").write_text('{"format": 1, "fps": 30}')
    films.request("linked", None)
    (films.folder / "linked.mp4").unlink()
    (films.folder / "linked.mp4").symlink_to(secret)
    climb = "../" * 12 + str(secret).lstrip("/")
    spellings = (climb, climb.replace("/", "%2F"), climb.replace("..", "%2E%2E"), str(secret))
    roots = ("", "films/", "media/", "static/", "app/static/", "component/player/", "boards/a/b/")
    paths = [f"/{root}{spelling}" for root in roots for spelling in spellings if root]
    paths += ["/films/linked.mp4", f"/films/gated.part?from=0&stream={climb}", "/films/..%2Findex.sqlite.mp4"]
    for path in paths:
        content = client.get(path).content
        assert b"private" not in content and b"SQLite" not in content
