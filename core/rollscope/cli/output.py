"""Results go to standard output; everything else goes to standard error."""

import argparse
import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# A file name must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def emit(arguments: argparse.Namespace, document: Mapping[str, Any], text: str) -> None:
    """Print the document under `--json`, else the text. Numbers that are not finite become null."""
    shown = json.dumps(_jsonable(document), allow_nan=False) if arguments.json else _CONTROL.sub("?", text)
    print(shown, file=arguments.stdout, flush=True)


def warn(message: str) -> None:
    print(_CONTROL.sub("?", message), file=sys.stderr, flush=True)


def table_text(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(columns), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(columns))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
