import json
import os
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rollscope.cli.main import main
from rollscope.workspace.home import close_workspaces

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if re.search("LunarLander|BipedalWalker|box2d", item.name) and find_spec("Box2D") is None:
        pytest.skip("Box2D has no wheel for this Python or processor")


@pytest.fixture(scope="session")
def corpus():
    """The folder of files that other people published."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ROLLSCOPE_CORPUS", default)).absolute()
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{folder} is absent. Set ROLLSCOPE_CORPUS to the folder of published files.")
    return folder


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Tests share one workspace, and so its warm workers, unless they ask for `home`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLLSCOPE_HOME", str(folder := tmp_path_factory.mktemp("shared-home")))
        yield folder
    close_workspaces()


@pytest.fixture(scope="module")
def no_imports():
    """The modules that other tests imported would be in every cache key, and the demo's would not match."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rollscope.user_code._source_hashes", {})
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty workspace of this test's own. Its workers start cold."""
    monkeypatch.setenv("ROLLSCOPE_HOME", str(folder := tmp_path / "home"))
    yield folder
    close_workspaces(folder)


@pytest.fixture
def command(capsys):
    """Runs `rollscope ...` in this process. Gives the exit code, the output (parsed under --json), stderr."""

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments and out else out, err

    return run
