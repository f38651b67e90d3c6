import subprocess
import sys
import zipfile
from types import SimpleNamespace

from rollscope.formats.checkpoints import recognise
from rollscope.formats.checkpoints.interface import Listing
from rollscope.formats.checkpoints.table import TABLE, Row
from rollscope.formats.scan import scan_paths


def test_every_row_has_its_own_names_and_a_module_that_imports_no_torch():
    names = [name for row in TABLE for name in row.names]
    assert len(names) == len(set(names))
    script = """
import sys
from rollscope.formats.checkpoints.table import TABLE
assert all(row.format.load for row in TABLE) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_new_row_is_shown_the_files_that_match_its_name_its_entries_or_its_opening(tmp_path, monkeypatch):
    (tmp_path / "named.toy").write_bytes(b"anything")
    (tmp_path / "marked").write_bytes(b"TOY1")
    (tmp_path / "other").write_bytes(b"no TOY")
    with zipfile.ZipFile(tmp_path / "packed", "w") as archive:
        archive.writestr("inner/toy.json", "{}")
    row = Row("toy", ("toy",), files=("*.toy",), entries=("*/toy.json",), opening=rb"^TOY\d")
    vars(row)["format"] = SimpleNamespace(recognise=lambda file: Listing(format="toy"))
    monkeypatch.setattr(recognise, "TABLE", (*TABLE, row))
    found = {item.path: item.format for item in scan_paths([tmp_path])}
    assert found == {str(tmp_path / name): "toy" for name in ("named.toy", "marked", "packed")}
