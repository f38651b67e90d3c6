"""The examples in docs/cli.md, run as they are printed."""

import re
import shlex
from pathlib import Path

import rollscope

PAGE = (Path(__file__).parents[1] / "docs" / "cli.md").read_text(encoding="utf-8")


def test_the_examples_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["best.mp4", "pair.gif"]


def test_every_public_name_imports():
    assert all(callable(getattr(rollscope, name)) for name in rollscope.__all__)
