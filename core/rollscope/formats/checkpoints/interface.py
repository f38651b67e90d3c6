"""What the module of a checkpoint format provides, as its `FORMAT`. `table.py` lists those modules."""

from __future__ import annotations

import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rollscope.formats import limits
from rollscope.formats.items import Folder, Item

if TYPE_CHECKING:
    import gymnasium as gym

    from rollscope.envs.spaces import Space
    from rollscope.formats.checkpoints.bare.weights import BareWeights
    from rollscope.formats.checkpoints.runs import Run
    from rollscope.formats.checkpoints.saved_agent import SavedAgent
    from rollscope.formats.plan import AgentPlan, Fact
    from rollscope.policies.protocol import Policy
    from rollscope.rollout_options import Overrides
    from rollscope.specs import PolicySpec

_OPENING_BYTES = 4096
_ANY_SIZE = 2**63


class FoundFile:
    """A file that a scan has met. Each part is read once for all formats, and may raise `FormatError`."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder, self.name = folder, name
        self.path = folder.path / name
        self.stamp = folder.files[name]

    @cached_property
    def opening(self) -> bytes:
        with limits.open_limited(self.path, _ANY_SIZE) as file:
            return file.read(_OPENING_BYTES)

    @property
    def is_zip(self) -> bool:
        return self.name.endswith(".zip") or self.opening.startswith(b"PK\3\4")

    @cached_property
    def entries(self) -> list[str]:
        """The names inside it, if it is a zip."""
        if not self.is_zip:
            return []
        with self.open_zip() as archive:
            return archive.namelist()

    def open_zip(self) -> AbstractContextManager[zipfile.ZipFile]:
        """Of any size, so that a checkpoint over the limit is still recognised."""
        return limits.open_zip(self.path, _ANY_SIZE)


class Listing(NamedTuple):
    """What a file says of itself. The scan adds its run, and what its name and the run's configs say."""

    format: str
    algorithm: str | None = None
    seed: int | None = None
    step: int | None = None
    env: str | None = None
    """Only where the format has a convention of its own for naming it."""
    run: Run | None = None
    """Where its trainer's own config says what the run is, in place of `find_run`."""
    takes: str | None = None
    """A sentence on its inputs and outputs, for formats too bare for an env to be guessed from them."""
    problem: str | None = None
    kind: str = "checkpoint"
    """Or `critic` or `target`, for a network that was saved beside the policy."""


@dataclass(frozen=True, kw_only=True)
class CheckpointFormat:
    """One agent in a file. The planner chooses its env, wrappers and statistics."""

    recognise: Callable[[FoundFile], Listing | Item | None]
    """None leaves the file to later formats. An `Item` is listed as it stands."""
    describe: Callable[[Path, Overrides], SavedAgent]
    load: Callable[[PolicySpec, Space, Space], Policy]
    """Given the observation and action spaces. Only this may import torch, and only when it is called."""
    slow_facts: Callable[[Path], list[Fact]] = lambda _: []
    """For the detail view alone, so it may read every weight."""
    runs_on_cuda: Callable[[PolicySpec], bool] = lambda _: False
    """Whether the policy has `move_convolutions`."""
    is_bare: bool = False
    """Its files do not describe their network, so the user may give a class or a reading."""
    open_weights: Callable[[Path, Overrides], BareWeights] | None = None
    """For a format whose policies need a reading, which `engine/readings` then settles."""


@dataclass(frozen=True, kw_only=True)
class SelfPlannedFormat:
    """A format that chooses its own env and is loaded from it, as a team of agents is."""

    recognise: Callable[[FoundFile], Item | None]
    plan: Callable[[Item, Overrides], AgentPlan]
    facts: Callable[[Item], list[Fact]]
    fitting_envs: Callable[[Item], list[str]]
    load: Callable[[PolicySpec, gym.Env[Any, Any]], Policy]
