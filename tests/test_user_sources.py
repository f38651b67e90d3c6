"""An edit to any of the user's modules that an env is made of must outdate its results."""

import os
import sys

import pytest

import rollscope
from rollscope import user_code
from rollscope.errors import UsageError
from rollscope.user_code import find_sources

ENV = """
import gymnasium as gym

class Paid(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        import lab_pay
        return 0, lab_pay.PAY, True, False, {}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(user_code, "_source_hashes", {})
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, text=""):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        sys.path_importer_cache.clear()
        return path

    yield write
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os, numpy, rollscope.specs, lab_missing", set()),
        ("def later():\n    import lab_a", {"lab_a", "lab_b"}),
        ("from lab_pack import inner", {"lab_pack", "lab_pack.inner", "lab_pack.deep"}),
        ("from lab_loose.sub.leaf import name", {"lab_loose.sub.leaf"}),
        ("register('A-v0', entry_point='lab_pack.other:Env')", {"lab_pack", "lab_pack.other"}),
        ("importlib.import_module('lab_b')", {"lab_a", "lab_b"}),
        (
            "importlib.import_module(f'lab_loose.sub.{name}')",
            {"lab_a", "lab_b", "lab_unused", "lab_loose.sub.leaf"},
        ),
    ],
)
def test_the_users_modules_are_followed_however_they_are_imported(write, source, expected):
    files = {
        "lab_a.py": "import lab_b",
        "lab_b.py": "import lab_a",
        "lab_pack/inner.py": "from . import deep",
    }
    empty = ("lab_unused", "lab_pack/__init__", "lab_pack/deep", "lab_pack/other", "lab_loose/sub/leaf")
    for name, text in {**{f"{name}.py": "" for name in empty}, **files, "lab_main.py": source}.items():
        write(name, text)
    assert set(find_sources("lab_main").files) == {"lab_main", *expected}
    assert not sys.modules.keys() & {"lab_main", *expected}


def test_work_on_another_edition_is_refused(write):
    write("lab_env.py", ENV)
    write("lab_pay.py", "PAY = 1")
    user_code.import_modules("lab_env")
    before = user_code.current_modules()
    user_code.check_unchanged(before)
    write("lab_pay.py", "PAY = 2")
    for planned in (before, user_code.current_modules()):
        with pytest.raises(UsageError, match="lab_env"):
            user_code.check_unchanged(planned)


def test_an_edit_reaches_warm_workers_even_within_one_second(write):
    write("lab_env.py", ENV)
    for pay in (1, 2, 1):
        # The same size and time, which is all that Python checks its compiled files by.
        os.utime(write("lab_pay.py", f"PAY = {pay}"), (1e9, 1e9))
        (rollout,) = rollscope.roll_out(
            "noop", env="lab_env:Paid", imports=["lab_env"], episodes=2, workers=1
        )
        assert rollout.returns == [pay, pay]
