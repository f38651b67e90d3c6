import pytest

from rollscope import user_code
from rollscope.errors import UsageError
from tests.own_code import own_module  # noqa: F401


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


def test_one_module_may_be_named_without_a_list(own_module):  # noqa: F811
    name = own_module("", trust=False)
    user_code.import_modules(name)
    assert list(user_code.imported_modules()) == [name]


def test_a_second_file_of_one_name_does_not_pass_for_the_first(own_module, tmp_path):  # noqa: F811
    name = own_module("")
    user_code.import_modules([str(tmp_path / f"{name}.py")])
    (tmp_path / "other").mkdir()
    (second := tmp_path / "other" / f"{name}.py").touch()
    with pytest.raises(UsageError, match="finds another"):
        user_code.import_modules([str(second)])
