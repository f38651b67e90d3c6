"""Takes this machine's folder names out of a report, and keeps its commands usable."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rollscope.files import DEMO_FOLDER

_START = r"(?<![^\s'\"`“‘(\[{=,:;>])"
_END = r"(?=$|[\\/\s'\"`”’)\]},:;<]|\.(?:\s|$))"
_NAME = r"[^\\/\s'\"`<>]+"
_ANCHOR = r"(?:file://)?(?:~[\w.-]*|[A-Za-z]:|\\\\[\w.-]+|/" + _NAME + ")"
_QUOTED = re.compile(rf"(['\"])({_ANCHOR}[\\/][^'\"\n]*)\1")
_BARE = re.compile(rf"{_START}{_ANCHOR}(?:[\\/]+{_NAME})+[\\/]?")
_WITH_SPACES = re.compile(rf"{_START}(?=(/[^\s/][^\n'\"<>]* [^\n'\"<>]*)/)")


class PathHider:
    """A path in a known folder starts at that folder's name; any other keeps only its last part.

    >>> PathHider(["/scratch/lab/runs"]).text("/scratch/lab/runs/ppo/best.zip needs /opt/lab/stats.pkl.")
    'runs/ppo/best.zip needs stats.pkl.'
    """

    def __init__(self, roots: Iterable[str], command: Iterable[str] = ()) -> None:
        """
        Args:
            roots: folders that the user named, such as the Library's.
            command: its words. Paths among them are known whole, spaces and all.
        """
        folders = [Path(root) for root in roots if not _holds_home(Path(root))]
        outermost = [one for one in folders if not any(other in one.parents for other in folders)]
        # On the command line, a bare `demo` means the bundled one.
        names = {str(one): "./demo" if one.name == "demo" else one.name for one in outermost}
        names[str(DEMO_FOLDER)] = "demo"
        words = [Path(word) for word in command if Path(word).is_absolute() and Path(word).name]
        loose = [word for word in words if not any(map(word.is_relative_to, names))]
        self._names = names | _told_apart(loose)
        known = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._known = re.compile(f"{_START}(?:{known}){_END}")
        self._home = re.compile(f"{_START}{re.escape(str(Path.home()))}{_END}")

    def text(self, text: str) -> str:
        if "/" not in text and "\\" not in text:
            return text
        text = self._known.sub(lambda found: self._names[found[0]], text)
        for folder in _folders_with_spaces(text):
            text = text.replace(folder, "~")
        text = self._home.sub("~", text)
        text = _QUOTED.sub(lambda found: found[1] + _last_part(found[2]) + found[1], text)
        return _BARE.sub(lambda found: _last_part(found[0]), text)

    def everywhere(self, value: Any) -> Any:
        """In every string of some JSON, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.text(key): self.everywhere(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(entry) for entry in value]
        return value


def _holds_home(folder: Path) -> bool:
    return not folder.name or Path.home().is_relative_to(folder)


def _told_apart(paths: list[Path]) -> dict[str, str]:
    """Each from the folder that they share, since checkpoints often differ only in their folders."""
    if not paths:
        return {}
    shared = next((one for one in paths[0].parents if all(one in path.parents for path in paths)), Path())
    private = len(shared.parts) < 3 or _holds_home(shared)
    return {
        str(path): "~" if _holds_home(path) else path.name if private else path.relative_to(shared).as_posix()
        for path in paths
    }


def _folders_with_spaces(text: str) -> list[str]:
    """In a sentence, only the disk can say whether a space ends a path."""
    folders = []
    for found in _WITH_SPACES.finditer(text):
        candidates = (str(one) for one in (Path(found[1]), *Path(found[1]).parents) if " " in str(one))
        folders += [one for one in candidates if os.path.isdir(one)][:1]  # noqa: PTH112  It never raises.
    return folders


def _last_part(path: str) -> str:
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]
