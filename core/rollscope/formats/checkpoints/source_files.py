"""The scripts and notebooks around a checkpoint. They are read as text and parsed, and never run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.walk import list_names

_FOLDERS_ABOVE, _MOST_FILES, _MOST_BYTES, _MOST_CHARACTERS = 3, 60, 16 * 2**20, 200_000
_CODE_FOLDER = re.compile(
    r"(?i)src|source|code|lib|scripts?|notebooks?|(model|network|net|agent|algo|algorithm)s?"
)
_TOP_OF_A_PROJECT = re.compile(r"(?i)readme|licen[sc]e|pyproject\.toml|setup\.py")
_TASK_ARGUMENTS: dict[str, dict[str, object]] = {
    "FrozenLake": {"is_slippery": None, "desc": None},
    "LunarLander": {"gravity": -10, "enable_wind": False, "wind_power": 15, "turbulence_power": 1.5},
    "Pendulum": {"g": 10},
    "Taxi": {"is_rainy": False, "fickle_passenger": False},
    "Blackjack": {"natural": False, "sab": True},
}
"""With the values that change nothing. That a lake is slippery is worth knowing, as it spares a question."""
_NORMALISES = re.compile(r"(?m)^(?!\s*class).*\b(NormalizeObservation|ObservationNorm)\(")
_CROPS = re.compile(r"(?i)crop\w*\(|\[ ?\d\d ?: ?\d{3}\b")
_ENV_ID = re.compile(r"""["']([A-Za-z][\w/-]{0,100}-v\d{1,3})["']""")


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
    """Folder by folder, from the checkpoint's own up to the top of its project."""
    for folder in path.absolute().parents[: _FOLDERS_ABOVE + 1]:
        if folder == Path.home() or len(folder.parts) < 3:
            return
        names = list_names(folder)
        places = [folder, *(folder / name for name in names.subfolders if _CODE_FOLDER.fullmatch(name))]
        paths = [
            one / name for one in places for name in list_names(one).files if name.endswith((".py", ".ipynb"))
        ]
        if 0 < len(paths) <= _MOST_FILES:
            yield [_read(one) for one in paths]
        # A README among the checkpoints is not the project's own.
        if (paths and any(map(_TOP_OF_A_PROJECT.match, names.files))) or (folder / ".git").exists():
            return


def envs_in_sources(path: Path) -> set[str]:
    """The ids in the nearest code that has any, with the variants that its arguments make of them."""
    for files in sources_around(path):
        text = "\n".join(one.text for one in files)
        if named := set(_ENV_ID.findall(text)):
            variants = [word.title() for word in re.findall(r"\b(hardcore|continuous)\W{1,4}True", text)]
            return named | {name.replace("-v", f"{word}-v") for name in named for word in variants}
    return set()


def arguments_in_sources(path: Path, env_id: str) -> dict[str, Any]:
    """Those that change the task, and that the nearest code gives alike whenever it makes this env."""
    taken = next((names for env, names in _TASK_ARGUMENTS.items() if env_id.startswith(env)), {})
    for files in sources_around(path) if taken else ():
        calls = [
            {one.arg: _literal(one.value) for one in node.keywords}
            for file in files
            if ".make(" in file.text
            for node in file.nodes
            if isinstance(node, ast.Call) and _may_make(node, env_id)
        ]
        if calls:
            return {
                name: value
                for name, value in calls[0].items()
                if name in taken
                and value not in (None, taken[name])
                and all(call.get(name) == value for call in calls)
            }
    return {}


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


def _literal(node: ast.expr) -> object:
    """None for anything but numbers, text and flags, alone or in a list."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    return None


def _may_make(call: ast.Call, env_id: str) -> bool:
    if getattr(call.func, "attr", None) != "make" or not call.args:
        return False
    return not isinstance(call.args[0], ast.Constant) or env_id.startswith(
        str(call.args[0].value).partition("-v")[0]
    )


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
