"""The readings that the user picked, and the outcomes of trials. Workers read and write these files."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rollscope.engine.readings.trial import Outcome
from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write
from rollscope.formats.checkpoints.bare.weight_marks import are_related
from rollscope.records import from_json
from rollscope.specs import FileRef

FORMAT_VERSION = 1
_CHECKPOINT_KEY = "subject"


@dataclass(frozen=True)
class StoredTrial:
    checkpoint: FileRef
    outcome: Outcome


class ReadingStore:
    def __init__(self, root: Path) -> None:
        self._folder = root / "readings"

    def picked(self, run: str, fingerprint: Sequence[float]) -> str | None:
        """The reading that was picked for these weights, or for others from the same training."""
        picks = self._read(f"pick-{run}").get("picks", [])
        return next((one["reading"] for one in picks if are_related(one["fingerprint"], fingerprint)), None)

    def pick(self, run: str, fingerprint: Sequence[float], reading: str | None) -> None:
        """None forgets."""
        picks = self._read(f"pick-{run}").get("picks", [])
        others = [one for one in picks if not are_related(one["fingerprint"], fingerprint)]
        own = [] if reading is None else [{"reading": reading, "fingerprint": list(fingerprint)}]
        self._write(f"pick-{run}", {"picks": own + others})

    def trial(self, key: str) -> StoredTrial | None:
        content = self._read(f"trial-{key}")
        try:
            return StoredTrial(
                from_json(FileRef, content[_CHECKPOINT_KEY]), from_json(Outcome, content["outcome"])
            )
        except (KeyError, ValueError):
            return None

    def save_trial(self, key: str, trial: StoredTrial) -> None:
        self._write(
            f"trial-{key}", {_CHECKPOINT_KEY: asdict(trial.checkpoint), "outcome": asdict(trial.outcome)}
        )

    def _read(self, name: str) -> dict[str, Any]:
        """A damaged file is as none: the trial runs again, or the question is asked again."""
        path = self._folder / f"{name}.json"
        try:
            content: dict[str, Any] = json.loads(path.read_bytes())
            is_newer = content["format"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError):
            return {}
        if is_newer:
            raise WorkspaceError(f"{path} was written by a newer Rollscope. Upgrade Rollscope.")
        return content

    def _write(self, name: str, content: dict[str, Any]) -> None:
        with atomic_write(self._folder / f"{name}.json") as temporary:
            temporary.write_text(json.dumps({"format": FORMAT_VERSION, **content}), encoding="utf-8")
