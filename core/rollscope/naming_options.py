"""What the user says of the names and columns of logs, where their meaning cannot be found out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from rollscope.errors import UsageError
from rollscope.options import Options, option

Meaning = Literal["algorithms", "tasks", "seeds"]
COLUMN_ROLES = ("algorithm", "task", "seed", "step")
ROW = "row"
"""Stands for a column that numbers the rows."""
CURVE = "curve"
"""Stands for a column that numbers the curves which follow one another under one name."""
_FIELDS = {"{algorithm}": "([^/]+?)", "{task}": "([^/]+?)", "{seed}": r"(\d{1,18})", "*": "[^/]*?"}
_MOST_FIELDS = 6  # Each more multiplies the ways in which a name can fail to match.


@dataclass(frozen=True, kw_only=True)
class NamingOptions(Options):
    names_are: Meaning | None = option(
        None, "what unfamiliar names of folders, files or columns of scores stand for"
    )
    layout: str | None = option(
        None, "the end of each run's path, as in {task}/{algorithm}_seed{seed}_*", metavar="PATTERN"
    )
    columns: Mapping[str, Any] = option(
        {}, "a table's algorithm, task, seed or step column; the names row and curve number those"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, column in self.columns.items():
            if role not in COLUMN_ROLES or not (column and isinstance(column, str)):
                raise UsageError(
                    f"'{role}={column}' gives no column a role. Write ROLE=COLUMN, "
                    f"with a role from: {', '.join(COLUMN_ROLES)}."
                )
        marks = [piece for piece in self._pieces[1::2] if piece in _FIELDS]
        if self.layout and (
            len(marks) < len(self._pieces) // 2 or not self._roles or len(marks) > _MOST_FIELDS
        ):
            raise UsageError(
                f"The layout '{self.layout}' cannot be used. Write the end of a run's path with up to "
                f"{_MOST_FIELDS} of {', '.join(_FIELDS)} in it, as in '{{task}}/{{algorithm}}_s{{seed}}_*'."
            )

    def __hash__(self) -> int:
        return hash((self.names_are, self.layout, *sorted(self.columns)))

    def split(self, names: tuple[str, ...]) -> dict[str, str] | None:
        """What the layout makes of a run's path, or None if it does not fit."""
        pattern = "".join(_FIELDS.get(piece) or re.escape(piece) for piece in self._pieces)
        depth = "".join(self._pieces).count("/") + 1
        if not (self.layout and (found := re.fullmatch(pattern, "/".join(names[-depth:]), re.IGNORECASE))):
            return None
        said = list(zip(self._roles, found.groups(), strict=True))
        return {
            role: "_".join(dict.fromkeys(text for own, text in said if own == role)) for role in self._roles
        }

    @cached_property
    def _pieces(self) -> list[str]:
        bare = re.sub(
            r"\.(csv|tsv|jsonl?|parquet|npy|xlsx)(\.gz)?$", "", (self.layout or "").strip("/ "), flags=re.I
        )
        return re.split(r"(\{\w*\}|\*)", bare)

    @property
    def _roles(self) -> list[str]:
        return [piece[1:-1] for piece in self._pieces[1::2] if piece != "*"]
