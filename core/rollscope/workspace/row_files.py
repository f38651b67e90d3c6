"""A JSON file for each row of the index that the user would miss. The index is rebuilt from them."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write

FORMAT_VERSION = 1
Table = Literal["settings", "folders", "rollouts", "jobs"]
KEY_COLUMNS: dict[Table, str] = {"settings": "name", "folders": "path", "rollouts": "id", "jobs": "id"}
Key = str | bytes


class RowFiles:
    def __init__(self, root: Path) -> None:
        self._folder = root / "records"

    def write(self, table: Table, row: Mapping[str, Any], order: int) -> None:
        # A path is bytes in the index, since it need not be valid UTF-8.
        plain = {name: os.fsdecode(value) if name == "path" else value for name, value in row.items()}
        with atomic_write(self._path(table, row[KEY_COLUMNS[table]])) as temporary:
            content = {"format": FORMAT_VERSION, "order": order, "row": plain}
            temporary.write_text(json.dumps(content), encoding="utf-8")

    def remove(self, table: Table, key: Key) -> None:
        self._path(table, key).unlink(missing_ok=True)

    def read(self, table: Table) -> tuple[list[dict[str, Any]], list[Path]]:
        """The rows in the order that they were saved, and the files that are damaged."""
        found, damaged = [], []
        for path in (self._folder / table).glob("[!.]*.json"):
            try:
                content = json.loads(path.read_bytes())
                if content["format"] > FORMAT_VERSION:
                    raise newer_workspace(self._folder.parent, content["format"])
                row = {k: os.fsencode(v) if k == "path" else v for k, v in content["row"].items()}
                found.append((int(content["order"]), row))
            except (ValueError, KeyError, TypeError, AttributeError):
                damaged.append(path)
        return [row for _, row in sorted(found, key=lambda pair: pair[0])], damaged

    def _path(self, table: Table, key: Key) -> Path:
        return self._folder / table / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:24]}.json"


def newer_workspace(root: Path, version: int) -> WorkspaceError:
    return WorkspaceError(
        f"{root} was written by a newer Rollscope (format {version}; this one reads {FORMAT_VERSION}). "
        "Upgrade Rollscope, or set ROLLSCOPE_HOME to another folder."
    )
