"""What each rollout was: its spec, its seeds, and what is known about its policy."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from rollscope.engine.env_traits import EnvTraits
from rollscope.errors import UsageError
from rollscope.records import from_json
from rollscope.specs import RolloutSpec, digest
from rollscope.workspace.database import Database


@dataclass(frozen=True, kw_only=True)
class RolloutRecord:
    name: str
    policy: str
    """The checkpoint's path, as `short_path` gives it, or `noop`, `random` or a function's name."""
    spec: RolloutSpec | None
    """None when the policy was refused before launch."""
    first_seed: int
    episodes: int
    run: str | None = None
    algorithm: str | None = None
    training_seed: int | None = None
    step: int | None = None
    notes: tuple[str, ...] = ()
    proof: Mapping[str, Any] = field(default_factory=dict)
    """The logged score, and what might explain a gap from it."""
    critic: Mapping[str, Any] = field(default_factory=dict)
    """The discount and reward scaling that the policy's value estimate was trained with."""
    error: str | None = None
    left_state: bool = False
    """Its env passed the probe, and then kept something from one of these episodes to the next."""

    @cached_property
    def key(self) -> str:
        """Names its episodes in the store. In a probed env, they may depend on where the loop began."""
        if self.spec is None:
            return ""
        return self.spec.key if EnvTraits.of(self.spec) is None else digest([self.spec.key, self.first_seed])

    @property
    def seeds_pair(self) -> bool:
        """Whether a seed gives another policy the same start and the same luck."""
        traits = None if self.spec is None else EnvTraits.of(self.spec)
        return not self.left_state and (traits is None or traits.follows_seed)

    @cached_property
    def id(self) -> str:
        return digest([self.key, self.policy, self.first_seed, self.episodes])[:12]

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.episodes)


class RolloutRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, records: Iterable[RolloutRecord], *, created: float | None = None) -> None:
        created = time.time() if created is None else created
        self._database.put(
            "rollouts",
            [
                (record.id, created, json.dumps(asdict(record)), json.dumps(record.error))
                for record in records
            ],
        )

    def set_error(self, rollout_id: str, error: str | None) -> None:
        self._database.update("rollouts", rollout_id, {"error": json.dumps(error)})

    def set_left_state(self, record: RolloutRecord) -> None:
        content = json.dumps(asdict(replace(record, left_state=True)))
        self._database.update("rollouts", record.id, {"record": content})

    def delete(self, rollout_ids: Iterable[str]) -> None:
        self._database.remove("rollouts", rollout_ids)

    def get(self, rollout_id: str) -> RolloutRecord:
        rows = self._database.query("SELECT record, error FROM rollouts WHERE id = ?", rollout_id)
        if not rows:
            raise UsageError(
                f"This workspace has no rollout '{rollout_id}'. Use an id that `rollscope rollout` printed."
            )
        return _record(*rows[0])

    def newest(self, limit: int) -> list[RolloutRecord]:
        rows = self._database.query(
            "SELECT record, error FROM rollouts ORDER BY created DESC, rowid LIMIT ?", limit
        )
        return [_record(*row) for row in rows]


def _record(content: str, error: str) -> RolloutRecord:
    return from_json(RolloutRecord, json.loads(content) | {"error": json.loads(error)})
