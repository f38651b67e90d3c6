"""A monitor lies beneath any wrapper that repeats actions. This finds how many of its steps make one."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_METADATA_BYTES, ZIP_ERRORS, read_entry
from rollscope.formats.logs.series import ENV_STEPS, Reading
from rollscope.formats.walk import list_folder

_ATARI = 4
_POSSIBLE = (1, 4, 2, 3, 5, 6, 8, 10, 16)
# The episodes that are under way when training ends are in no monitor.
_SLACK = 0.15


def frame_skip(counted: float, first_ended: float, folder: Path, env: str, beside: Reading) -> int:
    """Judged by the steps that the trainer itself counted, or else by the env's id.

    Args:
        counted: The sum of the lengths in the monitors of `folder`.
        first_ended: The Unix time at which their first episode ended.
    """
    usual = _ATARI if "NoFrameskip" in env else 1
    for least, most in _agent_steps(first_ended, folder, beside):
        for skip in (usual, *_POSSIBLE):
            if least * (1 - _SLACK) <= counted / skip <= most * (1 + _SLACK / 3):
                return skip
    return usual


def _agent_steps(first_ended: float, folder: Path, beside: Reading) -> Iterator[tuple[float, float]]:
    """Ranges in which the agent's count lies, the surest first."""
    restarted = beside.skipped > 0  # Then the trainer may have counted from zero again, unlike the monitor.
    for name in ("rollout/ep_rew_mean", "eprewmean", "eval_length"):
        if (series := beside.series.get(name)) is not None and series.unit == ENV_STEPS and not restarted:
            yield series.steps[-1], series.steps[-1] + np.diff(series.steps, prepend=0).max()
    for place in (folder, folder.parent) if "monitor" in folder.name.lower() else (folder,):
        zips = {
            name: stamp for name, stamp in list_folder(place).files.items() if name[-4:].lower() == ".zip"
        }
        if zips:
            newest = place / max(zips, key=lambda name: zips[name].modified_ns)
            with (
                suppress(FormatError, OSError, KeyError, TypeError, *ZIP_ERRORS),
                zipfile.ZipFile(newest) as saved,
            ):
                data = json.loads(read_entry(saved, "data", MAX_METADATA_BYTES, source=newest))
                # Only a finished `learn` that began before the first episode covers the whole monitor.
                if (
                    data["num_timesteps"] >= data["_total_timesteps"]
                    and data["start_time"] / 1e9 < first_ended
                ):
                    yield data["num_timesteps"], data["num_timesteps"]
