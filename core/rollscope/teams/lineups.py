"""A line-up is a team, a mix of teams or a baseline, with its scores. A job's request lists its line-ups."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, get_args

import numpy as np

from rollscope.errors import EpisodeError, UsageError
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.api import RolloutKind
from rollscope.rollouts.results import Pick, Rollout
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS, Track
from rollscope.wording import number_text
from rollscope.workspace.chunks import run_chunk
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, Result, recent_jobs
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

BASELINE_NAMES = {"random": "Random", "noop": "No-op"}


@dataclass(frozen=True, kw_only=True)
class Lineup:
    name: str
    group: str
    """Its algorithm, told apart from the same algorithm in another experiment; or a baseline's kind."""
    task: str
    path: str | None = None
    """The model file of a whole team."""
    host: str | None = None
    guest: str | None = None
    """In a mix, one agent of the team `guest` plays in the team `host`."""
    rollouts: Mapping[str, str]
    """Each rollout's id, with the title of its films. A mix has one for each seat that the guest takes."""
    notes: Sequence[str] = ()
    returns: Mapping[int, float] = field(default_factory=dict)
    """By seed, of the episodes that have finished."""
    successes: Sequence[bool] = ()
    """Empty where the task does not say."""
    error: str | None = None

    @property
    def is_baseline(self) -> bool:
        return self.path is None and self.host is None

    @cached_property
    def mean(self) -> Estimate | None:
        return mean_interval(list(self.returns.values())) if self.returns else None

    def records(self) -> list[RolloutRecord]:
        return [open_workspace().rollouts.get(rollout_id) for rollout_id in self.rollouts]

    def seed_of(self, episode: int | Pick) -> int:
        if not self.returns:
            raise UsageError(f"{self.name} has no finished episode. {self.error or 'Wait for its job.'}")
        if isinstance(episode, int | Integral):
            if int(episode) not in self.returns:
                raise UsageError(f"{self.name} has no finished episode with seed {episode}. Pick another.")
            return int(episode)
        if episode not in get_args(Pick):
            raise UsageError(f"There is no episode {episode!r}. Give a seed, or best, median or worst.")
        ranked = sorted(self.returns, key=self.returns.__getitem__)
        return ranked[{"worst": 0, "median": (len(ranked) - 1) // 2, "best": -1}[episode]]

    def track(self, seed: int) -> Track:
        record = next(record for record in self.records() if seed in record.seeds)
        fresh = _run_if_missing(record, seed).true_return
        track = Rollout(record, ()).track(seed)
        if not math.isclose(fresh, self.returns[seed], rel_tol=1e-3, abs_tol=0.05):
            differs = f"run again here; it had scored {number_text(self.returns[seed])}"
            track = replace(track, subtitle=f"{track.subtitle} · {differs}")
        return replace(track, title=self.rollouts[record.id])


def launch_lineups(
    kind: RolloutKind[Result],
    title: str,
    lineups: Sequence[Lineup],
    records: Sequence[RolloutRecord],
    call: Mapping[str, Any],
    **where: Any,
) -> Job[Result]:
    """A job that scores these line-ups. `call` is the request, as Python would make it again."""
    planned = [{key: value for key, value in asdict(lineup).items() if value} for lineup in lineups]
    ids = [record.id for record in records]
    # An id covers the files' contents, the env and the seeds, so shipped scores are of these very episodes.
    for job in recent_jobs(kind, limit=1000):
        if "scores" in (job.result or {}) and (job.request["rollouts"], job.request["call"]) == (ids, call):
            return kind.job(job.id)
    return kind.launch(
        records, ComputeOptions(**where), title=title, request={"lineups": planned, "call": call}
    )


def read_lineups(job: JobRecord) -> list[Lineup]:
    """With the scores so far. The demo's jobs carry theirs, and ship the steps of only a few episodes."""
    shipped = (job.result or {}).get("scores", {})
    lineups = []
    for entry in job.request["lineups"]:
        parts = [shipped.get(rollout_id) or stored_scores(rollout_id) for rollout_id in entry["rollouts"]]
        episodes = [episode for part in parts for episode in part["episodes"]]
        scores = {
            "returns": {seed: true_return for seed, true_return, _ in episodes},
            "successes": [success for _, _, success in episodes if success is not None],
            "error": next((part["error"] for part in parts if part["error"]), None),
        }
        lineups.append(Lineup(**entry | scores))
    return lineups


def stored_scores(rollout_id: str) -> dict[str, Any]:
    record = open_workspace().rollouts.get(rollout_id)
    summaries = open_workspace().episodes.summaries(record.key, record.seeds)
    return {
        "episodes": [(one.seed, one.true_return, one.success) for one in summaries],
        "error": record.error,
    }


def lineup_named(lineups: Sequence[Lineup], name: str) -> Lineup:
    for lineup in lineups:
        if name == lineup.name or (lineup.is_baseline and name == lineup.group):
            return lineup
    choices = ", ".join(lineup.name for lineup in lineups if lineup.host is None)
    raise UsageError(f"No team is named {name!r}. Choose from: {choices}.")


def watch_lineups(lineups: Sequence[Lineup], episode: int | Pick) -> InlinePlayer:
    if len(lineups) > MOST_TRACKS:
        raise UsageError(f"The player shows up to {MOST_TRACKS} teams, not {len(lineups)}.")
    seed = lineups[0].seed_of(episode)
    return InlinePlayer([lineup.track(lineup.seed_of(seed)) for lineup in lineups])


def lineup_notes(lineups: Sequence[Lineup], episodes: int) -> list[str]:
    notes = [note for lineup in lineups for note in lineup.notes]
    notes += [f"{lineup.name} failed: {lineup.error}" for lineup in lineups if lineup.error]
    if short := sum(len(lineup.returns) < episodes and not lineup.error for lineup in lineups):
        notes.append(f"{short} of {len(lineups)} line-ups have not finished their {episodes} episodes.")
    return list(dict.fromkeys(notes))


def success_rate(lineups: Iterable[Lineup]) -> float | None:
    flags = [flag for lineup in lineups for flag in lineup.successes]
    return float(np.mean(flags)) if flags else None


def _run_if_missing(record: RolloutRecord, seed: int) -> EpisodeSummary:
    """Where only an episode's score is here, running it is part of drawing its film, and not a job."""
    workspace = open_workspace()
    if stored := workspace.episodes.summaries(record.key, range(seed, seed + 1)):
        return stored[0]
    assert record.spec is not None
    result = workspace.runner.quick.submit(run_chunk, record.spec, [seed]).result()
    if result.error is not None:
        raise EpisodeError(result.error)
    workspace.episodes.add(record.key, result.payload, result.summaries)
    return result.summaries[0]
