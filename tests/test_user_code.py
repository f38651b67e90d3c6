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


@pytest.mark.parametrize(("name", "cause"), [("random.py", "finds another"), ("network.py", "uses the name")])
def test_a_file_whose_name_is_taken_is_refused(name, cause, tmp_path):
    (tmp_path / name).write_text("")
    with pytest.raises(UsageError, match=cause):
        user_code.import_modules([str(tmp_path / name)])
