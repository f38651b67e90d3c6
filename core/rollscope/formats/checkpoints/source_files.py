"""The scripts and notebooks around a checkpoint. They are read as text and parsed, and never run."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.walk import list_names

_FOLDERS_ABOVE, _MOST_FILES, _MOST_BYTES, _MOST_CHARACTERS = 3, 60, 16 * 2**20, 200_000
_MOST_PACKAGES = 8
_CODE_FOLDER = re.compile(
    r"(?i)src|source|code|lib|train(ing)?|(script|notebook|experiment|model|network|net|agent|algo|algorithm)s?"
)
_TOP_OF_A_PROJECT = re.compile(r"(?i)readme|licen[sc]e|pyproject\.toml|setup\.py")
_NORMALISES = re.compile(r"(?m)^(?!\s*class).*\b(NormalizeObservation|ObservationNorm)\(")
_CROPS = re.compile(r"(?i)crop\w*\(|\[ ?\d\d ?: ?\d{3}\b")


@dataclass(frozen=True)
class SourceFile:
    name: str
    cells: tuple[str, ...]

    @cached_property
    def text(self) -> str:
        """Without its comments."""
        return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(self.cells))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        found: list[ast.AST] = []
        for cell in self.cells:
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found += (
                    node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.ClassDef | ast.Call)
                )
        return found

    @property
    def classes(self) -> list[ast.ClassDef]:
        return [node for node in self.nodes if isinstance(node, ast.ClassDef)]


def sources_around(path: Path) -> Iterator[list[SourceFile]]:
    return (files for _, files in folders_with_sources(path))


def folders_with_sources(path: Path) -> Iterator[tuple[Path, list[SourceFile]]]:
    """Folder by folder, from the checkpoint's own up to the top of its project."""
    for folder in path.absolute().parents[: _FOLDERS_ABOVE + 1]:
        if folder == Path.home() or len(folder.parts) < 3:
            return
        names = list_names(folder)
        places = [folder, *(folder / name for name in names.subfolders if _CODE_FOLDER.fullmatch(name))]
        packages = list_names(folder / "src").subfolders[:_MOST_PACKAGES] if "src" in names.subfolders else ()
        paths = _scripts(places)
        if len(more := paths + _scripts(folder / "src" / name for name in packages)) <= _MOST_FILES:
            paths = more
        if 0 < len(paths) <= _MOST_FILES:
            yield folder, [_read(one) for one in paths]
        # A README among the checkpoints is not the project's own.
        if (paths and any(map(_TOP_OF_A_PROJECT.match, names.files))) or (folder / ".git").exists():
            return


def normalises_in_sources(path: Path) -> bool:
    """Whether each of the nearest scripts that make an env normalises its observations."""
    for files in sources_around(path):
        if makers := [one for one in files if re.search(r"\.make\(|GymEnv\(", one.text)]:
            return all(_NORMALISES.search(one.text) for one in makers)
    return False


def cropping_source(path: Path) -> str | None:
    """The name of a script around it that both resizes frames and cuts them."""
    files = (one for files in sources_around(path) for one in files)
    return next((one.name for one in files if "resize(" in one.text and _CROPS.search(one.text)), None)


def _scripts(folders: Iterable[Path]) -> list[Path]:
    return [
        one / name for one in folders for name in list_names(one).files if name.endswith((".py", ".ipynb"))
    ]


def _read(path: Path) -> SourceFile:
    try:
        return _read_version(path, path.stat().st_mtime_ns)
    except (OSError, FormatError, ValueError, KeyError, TypeError, RecursionError):
        return SourceFile(path.name, ())


@lru_cache(maxsize=256)
def _read_version(path: Path, _modified: int) -> SourceFile:
    cells = [limits.read_limited(path, _MOST_BYTES).decode("utf-8-sig", errors="replace")]
    if path.suffix == ".ipynb":
        code = (cell["source"] for cell in json.loads(cells[0])["cells"] if cell["cell_type"] == "code")
        cells = [re.sub(r"(?m)^[%!].*", "", "".join(lines)) for lines in code]
    return SourceFile(path.name, tuple(cell for cell in cells if len(cell) < _MOST_CHARACTERS))
