import sqlite3
import tomllib
from contextlib import closing

from rollscope.files import APP_FOLDER
from rollscope.library import doctor

SITE = """
import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(name, *_):
        return PathFinder.find_spec(name, [{folder!r}]) if name == "lmdb" else None

sys.modules["Box2D"] = None
sys.meta_path.insert(0, Finder)
"""


def test_it_knows_every_extra():
    project = tomllib.loads((APP_FOLDER / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(doctor._EXTRAS) == set(project["optional-dependencies"]) - {"all"}


def test_each_fault_comes_with_its_fix(command, home, tmp_path, monkeypatch):
    # Workers run this on starting: Box2D is absent, and lmdb is a package that crashes on import.
    (tmp_path / "lmdb.py").write_text("import os; os._exit(1)")
    (tmp_path / "sitecustomize.py").write_text(SITE.format(folder=str(tmp_path)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    home.mkdir()
    with closing(sqlite3.connect(home / "index.sqlite")) as index:
        index.execute("PRAGMA user_version = 99")

    code, document, _ = command("doctor", "--json")
    found = {finding["name"]: finding for finding in document["findings"]}
    assert code == 1
    assert {name: each["state"] for name, each in found.items() if each["state"] != "ok"} == {
        "box2d": "missing",
        "lmdb": "broken",
        "folder": "broken",
    }
    assert (
        'pip install ".[box2d]"' in found["box2d"]["fix"] and "newer Rollscope" in found["folder"]["detail"]
    )
    assert {"films", "MuJoCo films", "browser", "minari"} <= set(found)
