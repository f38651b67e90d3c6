"""Against a stand-in hub on the loopback interface."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from rollscope.errors import FormatError, MissingExtraError, UsageError
from rollscope.formats import limits
from rollscope.formats.hub import fetch_hub_source
from tests.formats.checkpoints.agents import plan, save_ppo

COMMIT = "c0ffee" + "0" * 34
REPO = "lab/ppo-CartPole-v1"


class StandInHub(BaseHTTPRequestHandler):
    def do_GET(self):
        route, files = unquote(urlsplit(self.path).path), self.server.files
        name = route.partition(f"/{REPO}/resolve/{COMMIT}/")[2]
        if route.startswith(f"/api/models/{REPO}/tree/"):
            entries = [
                {"type": "file", "path": n, "size": len(d), "oid": hashlib.sha1(d).hexdigest()}
                for n, d in files.items()
            ]
            self.answer(200, json.dumps(entries).encode())
        elif route.startswith(f"/api/models/{REPO}"):
            siblings = [{"rfilename": name, "size": len(data)} for name, data in files.items()]
            self.answer(200, json.dumps({"id": REPO, "sha": COMMIT, "siblings": siblings}).encode())
        elif name in files:
            self.answer(
                200, files[name], {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(files[name]).hexdigest()}
            )
        else:
            self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    save_ppo(tmp_path / "agent.zip")
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandInHub)
    server.files = {
        "ppo-CartPole-v1.zip": (tmp_path / "agent.zip").read_bytes(),
        "args.yml": b"env: CartPole-v1\nseed: 7",
        "replay.mp4": b"video",
        "setup.py": b"code",
    }
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_an_agent_is_downloaded_without_code_or_video_and_opens_offline(hub, monkeypatch):
    folder = fetch_hub_source(f"hf:{REPO}")
    assert sorted(path.name for path in folder.iterdir()) == ["args.yml", "ppo-CartPole-v1.zip"]
    assert (plan(folder).env.id, plan(folder).item.seed) == ("CartPole-v1", 7)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_hub_source(f"hf:{REPO}") == folder
    with pytest.raises(UsageError, match=r"hf:lab/other.*cache"):
        fetch_hub_source("hf:lab/other")


def test_the_files_of_every_format_are_downloaded_from_any_folder_and_buffers_are_not(hub, monkeypatch):
    names = {"clone.policy", "expert/model", "tf/00001.index", "tf/00001.data-00000-of-00001", "a/b/actor.pt"}
    names |= {"pytorch_model.bin", "a[1].onnx", "a[1].onnx.data", "a.pt2", "a.keras", "a.h5", "q.npy"}
    names |= {"checkpoints/00100", "params/agent.yaml", "params.json", "sac_buffer_1e6.zip"}
    hub.files = dict.fromkeys([*names, "supermodel"], b"weights")
    hub.files |= dict.fromkeys(["rl_model_replay_buffer_500_steps.pkl", "buffer/0.pt"], bytes(200))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    folder = fetch_hub_source(f"hf:{REPO}")
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} == names
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_hub_source(f"hf:{REPO}") == folder


def test_refusals(hub, monkeypatch):
    with pytest.raises(UsageError, match=r"hf:lab/other.*HF_TOKEN"):
        fetch_hub_source("hf:lab/other")
    with pytest.raises(UsageError, match="hf:owner/repo"):
        fetch_hub_source("hf:../../etc")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(FormatError, match="over the limit"):
        fetch_hub_source(f"hf:{REPO}")
    hub.files = {"README.md": b""}
    with pytest.raises(UsageError, match="no checkpoint"):
        fetch_hub_source(f"hf:{REPO}")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(MissingExtraError, match=r"pip install.*hub"):
        fetch_hub_source(f"hf:{REPO}")
