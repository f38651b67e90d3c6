"""What each rollout was: its spec, its seeds, and what is known about its policy."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from rollscope.errors import UsageError
from rollscope.formats.plan import Alternative, LoggedMeans, StatisticsState
from rollscope.records import from_json
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvTraits, Json, RolloutSpec, digest
from rollscope.stats.calibration import Critic
from rollscope.workspace.database import Database


@dataclass(frozen=True, kw_only=True)
class LoggedEpisodes:
    """The episodes in a run's log that stand for one of its checkpoints."""

    returns: tuple[float, ...]
    lengths: tuple[int | float, ...] = ()
    step: int | None
    source: str
    kind: str
    """`training` or `evaluation`."""
    means: LoggedMeans | None = None
    """Set where the log has no episodes. `returns` is then its one mean."""


@dataclass(frozen=True, kw_only=True)
class ProofInputs:
    """A checkpoint's logged score, and what might explain a gap from it. Older records lack some fields."""

    logged: LoggedEpisodes | None = None
    trained_on: str | None = None
    statistics: StatisticsState = "unused"
    saved_after_training: bool = False
    overrides: Overrides
    alternatives: tuple[Alternative, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One way to run a checkpoint whose files leave that open."""

    label: str
    trial_score: float | None
    """Its mean return on seeds that are never reported."""
    arguments: Mapping[str, Any]
    """Of `start_rollout`: the same request, with this answer."""


@dataclass(frozen=True, kw_only=True)
class Stopping:
    """Its scores decided how many episodes it has. So its intervals have to hold at every look."""

    request: str
    """A digest of what was asked. It names the rollout in place of its episodes' count, which grows."""
    looks: int
    cap: int
    in_race: bool = False
    settled: bool = False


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
    proof: ProofInputs | None = None
    """None unless the policy is a checkpoint that could be run."""
    answers: tuple[Answer, ...] | None = None
    """If it was refused with a question: the answers on offer, of which there may be none."""
    critic: Critic | None = None
    error: str | None = None
    left_state: bool = False
    """Its env passed the probe, and then kept something from one of these episodes to the next."""
    stopping: Stopping | None = None

    @classmethod
    def from_json(cls, content: Json) -> Self:
        """In storage, `answers` lies inside `proof`, and `{}` stands for no proof or no critic."""
        proof = dict(content.get("proof") or {})
        answers, critic = proof.pop("answers", None), content.get("critic") or None
        return from_json(cls, {**content, "proof": proof or None, "answers": answers, "critic": critic})

    def to_json(self) -> Json:
        content = asdict(self)
        answers = content.pop("answers")
        proof = content["proof"] if answers is None else {"answers": answers}
        return content | {"proof": proof or {}, "critic": content["critic"] or {}}

    @property
    def overrides(self) -> Overrides:
        return self.proof.overrides if self.proof else Overrides()

    @property
    def actions(self) -> str:
        """How actions were chosen, in words."""
        spec = self.spec
        if spec is None:
            return ""
        mode = spec.policy.kind if spec.policy.kind in ("noop", "random") else spec.mode
        mode = "sampled" if mode == "sample" else mode
        return f"{mode}, ε = {spec.epsilon:g}" if spec.epsilon else mode

    @property
    def is_question(self) -> bool:
        return self.answers is not None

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
        extent = self.episodes if self.stopping is None else self.stopping.request
        return digest([self.key, self.policy, self.first_seed, extent])[:12]

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.episodes)


class RolloutRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, records: Iterable[RolloutRecord], *, created: float | None = None) -> None:
        created = time.time() if created is None else created
        rows = [(one.id, created, json.dumps(one.to_json()), json.dumps(one.error)) for one in records]
        self._database.put("rollouts", rows)

    def set_error(self, rollout_id: str, error: str | None) -> None:
        self._database.update("rollouts", rollout_id, {"error": json.dumps(error)})

    def set_left_state(self, record: RolloutRecord) -> None:
        content = json.dumps(replace(record, left_state=True).to_json())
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

    def newest(self, limit: int, *, plain: bool = False) -> list[RolloutRecord]:
        """`plain` leaves out those of stress tests and races, which come by the hundred."""
        # As text, since SQLite's JSON functions refuse the `Infinity` that an env's arguments may hold.
        marks = ('"variations": [{"name"', '"in_race": true')
        which = "WHERE " + " AND ".join(f"NOT instr(record, '{mark}')" for mark in marks) if plain else ""
        statement = f"SELECT record, error FROM rollouts {which} ORDER BY created DESC, rowid LIMIT ?"
        return [_record(*row) for row in self._database.query(statement, limit)]


# Pages list hundreds of them at every redraw, and each keeps its key once that is worked out.
@lru_cache(maxsize=1024)
def _record(content: str, error: str) -> RolloutRecord:
    return RolloutRecord.from_json(json.loads(content) | {"error": json.loads(error)})
