"""Lines of comma-separated numbers, as the Bayesian REX scripts write them, plain or zipped."""

import io
import zipfile
import zlib
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, not_utf8

_LONGEST_LINE = 16 * 2**20


def numbered_lines(path: Path) -> Generator[tuple[int, str], None, None]:
    """Streams each line that holds anything, with its number and its line end, comma-separated."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_open(path, stack))
            text = io.TextIOWrapper(file, encoding="utf-8-sig")
            separator = ""
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
                if len(line) == _LONGEST_LINE:
                    raise FormatError(
                        f"Line {number} of {path} is too long to be a row of numbers. Check the file."
                    )
                if line.strip(",; \t\n") and not line.startswith("# "):
                    separator = separator or _separator(line)
                    yield number, line if separator == "," else line.replace(",", ".").replace(separator, ",")
    except UnicodeError as error:
        raise not_utf8(path) from error
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise FormatError(f"{path} cannot be read ({error}). Check that it is a whole file.") from error


def trimmed(line: str) -> str:
    """Without the trailing commas that the scripts leave, and that spreadsheets pad short rows with."""
    return line.rstrip(", \t\n")


def parse_row(line: str, number: int, path: Path) -> Array:
    fields = trimmed(line).split(",")
    values = np.empty(len(fields))
    for column, text in enumerate(fields):
        try:
            values[column] = float(text.strip().strip('"'))
        except ValueError:
            raise FormatError(
                f"Line {number} of {path} holds {text.strip()[:40]!r} where a number should be. "
                "The file must hold only numbers, with decimal points, separated by commas."
            ) from None
    return values


def read_rows(path: Path) -> list[Array]:
    """Every row of a small file. All values are finite."""
    rows = []
    for number, line in numbered_lines(path):
        rows.append(parse_row(line, number, path))
        if not np.isfinite(rows[-1]).all():
            raise FormatError(f"Line {number} of {path} holds NaN or infinity. Write the file again.")
    if not rows:
        raise FormatError(f"{path} holds no numbers. Check that the script that wrote it finished.")
    return rows


def format_row(values: Array) -> str:
    return ",".join(map(repr, np.asarray(values, dtype=np.float64).tolist()))


def _separator(line: str) -> str:
    """A spreadsheet saves semicolons or tabs, and then any comma is a decimal one."""
    return ";" if ";" in line else "\t" if "\t" in line.strip() and ",\t" not in line else ","


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(names) != 1:
        raise FormatError(f"{path} holds {len(names)} files. Unzip it and give the one that you want.")
    return archive.open(names[0])
