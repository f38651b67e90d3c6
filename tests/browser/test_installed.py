"""Rollscope installed outside the checkout, as a user gets it."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from tests.browser.driving import serve, wait_until_playing


def run(*command, **options):
    return subprocess.run(
        [str(part) for part in command], check=True, stdout=subprocess.PIPE, **options
    ).stdout


def wheel_from(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-q", "-w", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return wheel_from(APP_FOLDER, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The `rollscope` command of a new environment. It borrows our dependencies, but not our checkout."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "-q", wheel)
    # A path in a .pth file is searched, but its own .pth files, such as the editable install, are not.
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "rollscope"


def test_the_wheel_rolls_the_demo_out(installed, tmp_path):
    options = {"cwd": tmp_path, "env": {**os.environ, "ROLLSCOPE_HOME": str(tmp_path)}}
    agent = "demo/runs/ppo/CartPole-v1_2/CartPole-v1.zip"
    [item] = json.loads(run(installed, "scan", agent, "--json", **options))["items"]
    assert item["path"].startswith(str(installed.parents[1]))
    document = json.loads(
        run(installed, "rollout", agent, "--episodes", 2, "--seed", 50, "--json", **options)
    )
    assert document["episodes_run"] == 2 and min(document["rollouts"][0]["returns"]) > 200


def test_the_wheel_opens_the_demo_without_gl(installed, page, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with serve(tmp_path, program=[installed], cwd=tmp_path) as server:
        for name in ("rollouts", "rewards", "hierarchy"):
            page.goto(f"{server.address}/{name}")
            wait_until_playing(page)
        assert not page.get_by_test_id("stAlertContentError").count()


@pytest.mark.slow
def test_a_git_url_gives_the_same_demo(tmp_path):
    if not (APP_FOLDER / ".git").exists():
        pytest.skip("This copy is not a git checkout.")
    tracked = run("git", "ls-tree", "-r", "--name-only", "HEAD", ".", cwd=DEMO_FOLDER, text=True).splitlines()
    with zipfile.ZipFile(wheel_from(f"git+{APP_FOLDER.as_uri()}", tmp_path)) as archive:
        names = set(archive.namelist())
    assert tracked and {f"rollscope/_app/data/demo/{name}" for name in tracked} <= names
    assert {"rollscope/_app/app.py", "rollscope/_app/.streamlit/config.toml"} <= names
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"rollscope"}
