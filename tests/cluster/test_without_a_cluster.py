"""What can be checked with no scheduler: the errors on the way to one, what is packed, and the switch."""

import io
import socket
import sys
import zipfile

import pytest
from streamlit.testing.v1 import AppTest

from rollscope import user_code
from rollscope.workspace.access import READ_ONLY_VARIABLE
from rollscope.workspace.cluster import packing, pool
from rollscope.workspace.cluster.choice import cluster_for, using_cluster

ROLLOUT = ("rollout", "noop", "--env", "CartPole-v1", "--cluster")


@pytest.fixture
def nobody_there():
    """A port of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_an_unreachable_scheduler_is_named(command, nobody_there, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(pool, "CONNECT_SECONDS", 0.5)
    code, _, said = command(*ROLLOUT, nobody_there)
    assert code == 2 and f"tcp://{nobody_there}" in said


def test_a_missing_extra_gives_the_install_command(command, nobody_there, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    code, _, said = command(*ROLLOUT, nobody_there)
    assert code == 2 and 'pip install ".[cluster]"' in said


@pytest.mark.parametrize(
    "address", ["", "localhost", "127.0.0.1:0", "127.0.0.1:99999", "http://127.0.0.1:8650"]
)
def test_a_bad_address_is_refused_before_anything_runs(address, command):
    code, _, said = command(*ROLLOUT, address)
    assert code == 2 and repr(address) in said


def test_a_package_travels_with_its_assets_and_its_neighbours(tmp_path, monkeypatch):
    files = {
        "lab_arm/__init__.py": "import json, numpy, lab_helper",
        "lab_arm/assets/arm.xml": "<mujoco/>",
        "lab_arm/.token": "stays here",
        "lab_helper.py": "",
        "lab_unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(user_code, "_source_hashes", {})
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    user_code.import_modules(["lab_arm", "yaml"])
    names = zipfile.ZipFile(io.BytesIO(packing.code_archive()[1])).namelist()
    assert names == ["lab_arm/__init__.py", "lab_arm/assets/arm.xml", "lab_helper.py"]


def test_the_dashboard_only_switches_the_cluster_that_it_was_started_with(monkeypatch):
    app = AppTest.from_string(
        "from rollscope.ui.launch_form import cluster_switch\ncluster_switch()", default_timeout=60
    )
    assert app.run().toggle[0].disabled and not app.text_input
    with using_cluster("127.0.0.1:8650"):
        assert app.run().toggle[0].value and cluster_for(None) == "tcp://127.0.0.1:8650"
        app.toggle[0].set_value(False).run()
        assert cluster_for(None) is None and not app.text_input
        monkeypatch.setenv(READ_ONLY_VARIABLE, "1")
        assert not app.run().toggle
