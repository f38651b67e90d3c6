"""The one way to write where a user points. It replaces only what Rollscope itself left there."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rollscope.errors import OverwriteError, UsageError
from rollscope.files import PathLike, absolute_path, atomic_write, workspace_root
from rollscope.specs import digest

FORMAT_VERSION = 1
RECEIPTS = "outputs"
_NEVER_READ = (".gif", ".html", ".md", ".mp4", ".pdf", ".pptx", ".tex")


@dataclass(frozen=True, kw_only=True)
class Output:
    """A file or folder that the user wants written.

    Each write leaves a receipt in the workspace, with the sizes and times of what was written. What still
    matches its receipt may be replaced, anything else only with `overwrite`, and an input never.
    """

    path: Path
    overwrite: bool
    inputs: tuple[Path, ...]
    """The files and folders that the content is made from."""
    receipts: Path

    @classmethod
    def at(cls, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> Self:
        """Checks the place at once, so that a refusal comes before the work."""
        if not os.fspath(path).strip() or "\0" in os.fspath(path):
            raise UsageError("The path to write is empty or not valid. Name a file.")
        sources = tuple(dict.fromkeys(map(absolute_path, inputs)))
        receipts = workspace_root() / RECEIPTS
        return cls(path=absolute_path(path), overwrite=overwrite, inputs=sources, receipts=receipts).checked()

    def beside(self, path: Path) -> Self:
        """Another output of the same request."""
        return replace(self, path=path).checked()

    def checked(self) -> Self:
        path = self.path
        folder = next((parent for parent in path.parents if os.path.lexists(parent)), path)
        if not os.path.isdir(folder):  # noqa: PTH112  These never raise.
            raise self._unwritable(f"{folder} is not a folder")
        if not all(os.access(place, os.W_OK) for place in (folder, path) if os.path.exists(place)):  # noqa: PTH110
            raise self._unwritable("Permission denied")
        if not os.path.lexists(path):
            return self
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise self._unwritable("it is a device or a pipe")
        if self._is_input():
            raise OverwriteError(f"{path} is among the inputs, so it is never replaced. Choose another name.")
        if not (self.overwrite or self.is_ours or _is_empty(path)):
            raise OverwriteError(
                f"{path} exists, and is not as Rollscope wrote it. Choose another name, or replace it with "
                "--overwrite (overwrite=True in Python)."
            )
        return self

    @property
    def is_ours(self) -> bool:
        try:
            return bool(json.loads(self._receipt_file.read_bytes()) == self._receipt())
        except (OSError, ValueError):
            return False

    @contextmanager
    def writing(self, *, folder: bool = False) -> Iterator[Path]:
        """Yield a draft with the output's name, which takes its place only once it is whole.

        A folder is replaced only with `folder`.
        """
        scratch = self.path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            (scratch / "new").mkdir(parents=True)
            yield (draft := scratch / "new" / self.path.name)
            if self.path.is_dir() and not folder:
                raise self._unwritable("it is a folder")
            # Something may have appeared there while the work ran.
            self.checked()
            _move_over(draft, self.path, scratch / "old")
        except OSError as error:
            raise self._unwritable(error.strerror or str(error)) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # Without a receipt, the next write merely asks.
        with suppress(OSError), atomic_write(self._receipt_file) as temporary:
            temporary.write_text(json.dumps(self._receipt()), encoding="utf-8")

    def write(self, content: bytes | str) -> Path:
        with self.writing() as draft:
            draft.write_bytes(utf8(content) if isinstance(content, str) else content)
        return self.path

    def remove_if_ours(self) -> None:
        if self.is_ours:
            if self.path.is_dir():
                shutil.rmtree(self.path)
            else:
                self.path.unlink()
            self._receipt_file.unlink()

    @property
    def _receipt_file(self) -> Path:
        return self.receipts / f"{digest(str(self.path.parent.resolve() / self.path.name))}.json"

    def _receipt(self) -> dict[str, object]:
        files = sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path]
        stamps = [(file.name, file.lstat().st_size, file.lstat().st_mtime_ns) for file in files]
        return {"format": FORMAT_VERSION, "stamps": digest(stamps)}

    def _is_input(self) -> bool:
        real = Path(os.path.realpath(self.path))
        # Logs, configs and statistics are read from anywhere in a folder that is an input.
        may_be_read = self.path.suffix.lower() not in _NEVER_READ and not self.is_ours
        for source in filter(os.path.exists, self.inputs):
            same = real.exists() and real.samefile(source)
            inside = real.is_relative_to(source.resolve()) or self.path.is_relative_to(source)
            if same or source.resolve().is_relative_to(real) or (inside and may_be_read):
                return True
        return False

    def _unwritable(self, cause: str) -> UsageError:
        return UsageError(f"{self.path} cannot be written ({cause}). Choose another place.")


def utf8(text: str) -> bytes:
    """A file's name can hold bytes that are not text. They are spelled out, as Python prints them."""
    return text.encode(errors="backslashreplace")


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves it: there is nothing to lose."""
    return not any(path.iterdir()) if path.is_dir() else path.is_file() and not path.stat().st_size


def _move_over(draft: Path, target: Path, aside: Path) -> None:
    """A folder cannot be replaced in one step, so the old one is kept until the new one is in place."""
    if not (os.path.lexists(target) and (target.is_dir() or draft.is_dir())):
        draft.replace(target)
        return
    target.rename(aside)
    try:
        draft.rename(target)
    except BaseException:
        aside.rename(target)
        raise
