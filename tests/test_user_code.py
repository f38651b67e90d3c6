import pytest

from rollscope import user_code
from rollscope.errors import UsageError


def test_only_what_a_named_module_defines_can_be_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(user_code, "_source_hashes", {})
    (tmp_path / "my_lab.py").write_text("import os\nclass Wrapper: ...\n")
    with pytest.raises(UsageError, match="--import my_lab"):
        user_code.resolve("my_lab:Wrapper")
    user_code.import_modules([str(tmp_path / "my_lab.py")])
    assert user_code.resolve("my_lab:Wrapper").__name__ == "Wrapper"
    for reference in ("my_lab:os.getcwd", "os:getcwd", "my_lab_too:Wrapper"):
        with pytest.raises(UsageError):
            user_code.resolve(reference)
