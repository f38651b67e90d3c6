"""Small JSON values that the user chose and expects to be kept."""

import json
from typing import Any

from rollscope.workspace.database import Database


class Settings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str, default: Any = None) -> Any:
        rows = self._database.query("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0]["value"]) if rows else default

    def set(self, name: str, value: Any) -> None:
        self._database.put("settings", [(name, json.dumps(value))])
