"""What scoring teams and cross-play give back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from rollscope.episode import Array
from rollscope.errors import EpisodeError, UsageError
from rollscope.rollouts.results import Pick, Rollout
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.stats.paired import find_lead, runs_are_ahead, share_kept
from rollscope.teams.charts import GroupReturns, crossplay_matrix, team_returns
from rollscope.views.display import Displayed, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS, Track
from rollscope.wording import counted, number_text
from rollscope.workspace.chunks import run_chunk
from rollscope.workspace.home import open_workspace
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Verdict = Literal["coordination", "convention", "unclear", "unlearned"]
_MOST_KEPT_BY_CONVENTION = 0.9
BASELINE_NAMES = {"random": "Random", "noop": "No-op"}
_OPENINGS: dict[Verdict, str] = {
    "coordination": "These teams really coordinate",
    "convention": "These teams rely on private conventions",
    "unclear": "It takes more episodes to tell coordination from convention",
}


@dataclass(frozen=True, kw_only=True)
class TeamRequest:
    """The arguments that would give the same result again."""

    paths: list[str]
    task: str | None
    episodes: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class Lineup:
    """A team, a mix of two teams or a baseline, with its scores."""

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


@dataclass(frozen=True, repr=False)
class _Scored(Displayed):
    lineups: tuple[Lineup, ...]
    request: TeamRequest

    @property
    def notes(self) -> list[str]:
        return self.notes_on(self.lineups)

    def notes_on(self, lineups: Sequence[Lineup]) -> list[str]:
        episodes = self.request.episodes
        notes = [note for lineup in lineups for note in lineup.notes]
        notes += [f"{lineup.name} failed: {lineup.error}" for lineup in lineups if lineup.error]
        if short := sum(len(lineup.returns) < episodes and not lineup.error for lineup in lineups):
            notes.append(f"{short} of {len(lineups)} line-ups have not finished their {episodes} episodes.")
        return list(dict.fromkeys(notes))


@dataclass(frozen=True)
class Group:
    """One algorithm's teams on one task, or one baseline. Each has a finished episode."""

    lineups: Sequence[Lineup]

    @property
    def is_baseline(self) -> bool:
        return self.lineups[0].is_baseline

    @property
    def name(self) -> str:
        return self.lineups[0].name if self.is_baseline else self.lineups[0].group

    @property
    def unit(self) -> str:
        """What the interval is over. One team's episodes say nothing of how another seed would do."""
        return "seed" if len(self.lineups) > 1 else "episode"

    @property
    def mean(self) -> Estimate:
        means = [lineup.mean for lineup in self.lineups if lineup.mean is not None]
        return mean_interval([mean.value for mean in means]) if len(means) > 1 else means[0]

    @property
    def score(self) -> str:
        return f"{number_text(self.mean.value)} {interval_text(self.mean, self.unit)}"

    def is_above(self, other: "Group", comparisons: int = 1) -> bool:
        ours, theirs = ([lineup.returns for lineup in group.lineups] for group in (self, other))
        return runs_are_ahead(ours, theirs, comparisons)


@dataclass(frozen=True, repr=False)
class TeamScores(_Scored):
    """Teams against a random team and a no-op team. A return is the mean over a team's agents.

    Where a method takes a `task`, the default is the first of `tasks`, which has the most teams.
    """

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(lineup.task for lineup in self.lineups))

    def headline(self, task: str | None = None) -> str:
        trained, baselines = self.grouped(task)
        if not trained or len(baselines) < len(BASELINE_NAMES):
            return "Too few episodes have finished to compare the teams."
        task, floor = trained[0].lineups[0].task, max(baselines, key=lambda group: group.mean.value)
        winners = [group for group in trained if _beats(group, baselines)]
        if len(trained) == 1:
            verb = "beats" if winners else "does not clearly beat"
            return (
                f"{trained[0].name} {verb} random and no-op teams on {task}: it scores "
                f"{trained[0].score} against {number_text(floor.mean.value)}."
            )
        every = "Both" if len(trained) == 2 else f"All {len(trained)}"
        who = every if len(winners) == len(trained) else f"{len(winners) or 'None'} of {len(trained)}"
        verb = "beats" if len(winners) <= 1 else "beat"
        return f"{who} algorithms clearly {verb} random and no-op teams on {task}. {_ranking(trained)}"

    def to_frame(
        self, view: Literal["algorithms", "episodes"] = "algorithms", *, task: str | None = None
    ) -> "pd.DataFrame":
        """A row for each algorithm and baseline, or for each episode; by default, of every task."""
        import pandas as pd

        rows = {"algorithms": self._algorithm_rows, "episodes": self._episode_rows}
        tasks = [task] if task else self.tasks
        return pd.DataFrame([row for own in tasks for row in chosen_view(view, rows, own)])

    def plot(self, task: str | None = None, *, marked: tuple[str, int] | None = None) -> "Figure":
        """Every episode's return, with each algorithm's interval. `marked` rings a (team, seed)."""
        trained, baselines = self.grouped(task)
        rows = [
            GroupReturns(
                name=group.name,
                series=group.lineups[0].group,
                teams={lineup.name: lineup.returns for lineup in group.lineups},
                mean=group.mean,
                score=group.score,
                is_baseline=group.is_baseline,
            )
            for group in (*trained, *baselines)
        ]
        return team_returns(rows, marked)

    def watch(self, *teams: str, task: str | None = None, episode: int | Pick = "median") -> InlinePlayer:
        """Up to four teams by name, side by side from one start state. By default, the best.

        Args:
            episode: a seed, or the first team's `best`, `median` or `worst` episode.
        """
        return _watch([self.team(name, task) for name in teams] or [self.best_team(task)], episode)

    def team(self, name: str, task: str | None) -> Lineup:
        """A baseline also goes by its kind, `random` or `noop`."""
        lineups = self.lineups_of(task)
        for lineup in lineups:
            if name == lineup.name or (lineup.is_baseline and name == lineup.group):
                return lineup
        raise _no_team(name, [lineup.name for lineup in lineups])

    def lineups_of(self, task: str | None) -> list[Lineup]:
        if task is not None and task not in self.tasks:
            raise UsageError(f"No team here plays {task}. Choose from: {', '.join(self.tasks)}.")
        return [lineup for lineup in self.lineups if lineup.task == (task or self.tasks[0])]

    def best_team(self, task: str | None) -> Lineup:
        teams = [lineup for lineup in self.lineups_of(task) if not lineup.is_baseline]
        played = {place: lineup.returns for place, lineup in enumerate(teams) if lineup.returns}
        return teams[find_lead(played).top if played else 0]

    def grouped(self, task: str | None) -> tuple[list[Group], list[Group]]:
        """The algorithms by name, which claims no ranking, and the baselines."""
        members: dict[tuple[bool, str], list[Lineup]] = {}
        for lineup in self.lineups_of(task):
            if lineup.returns:
                members.setdefault((lineup.is_baseline, lineup.group), []).append(lineup)
        groups = [Group(lineups) for lineups in members.values()]
        trained = sorted((group for group in groups if not group.is_baseline), key=lambda group: group.name)
        return trained, [group for group in groups if group.is_baseline]

    def _algorithm_rows(self, task: str) -> list[dict[str, Any]]:
        trained, baselines = self.grouped(task)
        return [
            {
                "task": task,
                "algorithm": group.name,
                **_mean_columns(group.mean),
                "interval_over": counted(group.mean.n, group.unit),
                "success_rate": _success_rate(group.lineups),
                "beats_baselines": None if group.is_baseline else _beats(group, baselines),
            }
            for group in (*trained, *baselines)
        ]

    def _episode_rows(self, task: str) -> list[dict[str, Any]]:
        return [
            {"task": task, "team": lineup.name, "path": lineup.path, "seed": seed, "return": true_return}
            for lineup in self.lineups_of(task)
            for seed, true_return in lineup.returns.items()
        ]


@dataclass(frozen=True, repr=False)
class CrossPlay(_Scored):
    """In each cell, the row's team hosts one agent of the column's. On the diagonal it plays unchanged.

    The intervals are over start states. They hold for these teams, not for others that training might give.
    """

    @property
    def task(self) -> str:
        return self.lineups[-1].task

    @property
    def teams(self) -> list[str]:
        return list(dict.fromkeys(lineup.host for lineup in self.lineups if lineup.host))

    @property
    def kept(self) -> Estimate | None:
        """The share of the teams' gain over the better baseline that is left with a guest.

        None where they do not clearly beat that baseline.
        """
        return self._kept_by([lineup for lineup in self.lineups if lineup.host])

    @property
    def verdict(self) -> Verdict:
        """`coordination` if at least 90% is surely kept, `convention` if surely less, else `unclear`;
        `unlearned` where `kept` is None."""
        if (kept := self.kept) is None or kept.low is None or kept.high is None:
            return "unlearned"
        if kept.low >= _MOST_KEPT_BY_CONVENTION:
            return "coordination"
        return "convention" if kept.high < _MOST_KEPT_BY_CONVENTION else "unclear"

    def headline(self) -> str:
        if len(self._seeds) < 2:
            return "Too few episodes have finished to compare the mixes."
        if (kept := self.kept) is None:
            return f"These teams do not clearly beat the baselines on {self.task}, so mixing shows nothing."
        interval = f"(95% interval {kept.low:.0%} to {kept.high:.0%}, {kept.n} start states)"
        finding = f"with one agent swapped, they keep {kept.value:.0%} of their gain {interval}"
        return f"{_OPENINGS[self.verdict]} on {self.task}: {finding}."

    def to_frame(self, view: Literal["cells", "summary"] = "cells") -> "pd.DataFrame":
        """A row for each cell, or for each kind of teammate."""
        import pandas as pd

        return pd.DataFrame(chosen_view(view, {"cells": self.cell_rows, "summary": self.summary_rows}))

    def plot(self, *, marked: tuple[str, str] | None = None) -> "Figure":
        """The matrix of mean returns. `marked` outlines the cell of a (host, guest)."""
        means = [[self.by_pair[host, guest].mean for guest in self.teams] for host in self.teams]
        floor = self._floor.mean if self._floor else None
        return crossplay_matrix(self.teams, means, floor.value if floor else None, marked)

    def watch(
        self, host: str | None = None, guest: str | None = None, *, episode: int | Pick = "median"
    ) -> InlinePlayer:
        """A mix beside its host's own team, from one start state. By default, the mix that loses the most.

        Args:
            episode: a seed, or the mix's `best`, `median` or `worst` episode.
        """
        if host is None:
            host, guest = self.worst_mix()
        own = self.cell(host, host)
        mix = self.cell(host, guest or host)
        seed = mix.seed_of(episode)
        return _watch([mix, own] if mix is not own and seed in own.returns else [mix], seed)

    @cached_property
    def by_pair(self) -> dict[tuple[str, str], Lineup]:
        """Every cell, by (host, guest)."""
        mixes = {(mix.host, mix.guest): mix for mix in self.lineups if mix.host and mix.guest}
        own = {lineup.name: lineup for lineup in self.lineups if lineup.path}
        return mixes | {(name, name): own[name] for name in self.teams}

    @cached_property
    def _floor(self) -> Lineup | None:
        baselines = [(one.mean.value, one) for one in self.lineups if one.is_baseline and one.mean]
        return max(baselines, key=lambda pair: pair[0])[1] if baselines else None

    @cached_property
    def _seeds(self) -> list[int]:
        """The start states that every line-up has played, leaving out any that failed."""
        played = [*self.by_pair.values(), *(one for one in self.lineups if one.is_baseline)]
        finished = [set(one.returns) for one in played if not one.error]
        return sorted(set.intersection(*finished)) if finished else []

    def cell(self, host: str, guest: str) -> Lineup:
        if (host, guest) not in self.by_pair:
            raise _no_team(guest if host in self.teams else host, self.teams)
        return self.by_pair[host, guest]

    def worst_mix(self) -> tuple[str, str]:
        """The (host, guest) that falls furthest below the host's own team."""
        losses = {
            (host, guest): own.value - cell.mean.value
            for (host, guest), cell in self.by_pair.items()
            if host != guest and cell.mean and (own := self.by_pair[host, host].mean)
        }
        return max(losses, key=losses.__getitem__, default=(self.teams[0], self.teams[0]))

    def _by_start(self, lineups: Sequence[Lineup]) -> Array:
        return np.array([np.mean([lineup.returns[seed] for lineup in lineups]) for seed in self._seeds])

    def _kept_by(self, mixes: Sequence[Lineup]) -> Estimate | None:
        """Each mix is set against its host's own team."""
        pairs = [(self.by_pair[mix.host, mix.host], mix) for mix in mixes if mix.host]
        whole = [pair for pair in pairs if not (pair[0].error or pair[1].error)]
        if not whole or not self._seeds or self._floor is None or self._floor.error:
            return None
        own, mixed = zip(*whole, strict=True)
        return share_kept(self._by_start(own), self._by_start(mixed), self._by_start([self._floor]))

    def cell_rows(self) -> list[dict[str, Any]]:
        cells = [(host, guest, self.by_pair[host, guest]) for host in self.teams for guest in self.teams]
        return [
            {"host": host, "guest": guest, **_mean_columns(cell.mean), "success_rate": _success_rate([cell])}
            | {"episodes": len(cell.returns), "error": cell.error}
            for host, guest, cell in cells
        ]

    def summary_rows(self) -> list[dict[str, Any]]:
        kinds: dict[str, list[Lineup]] = {"Own teammates": [], "Guest from another seed": []}
        for (host, guest), cell in self.by_pair.items():
            other = "seed" if self.by_pair[guest, guest].group == cell.group else "algorithm"
            kind = "Own teammates" if host == guest else f"Guest from another {other}"
            kinds.setdefault(kind, []).append(cell)
        kinds |= {f"{one.name} team": [one] for one in self.lineups if one.is_baseline}
        rows = []
        for kind, members in kinds.items():
            if self._seeds and (played := [one for one in members if not one.error]):
                kept = self._kept_by(played)
                scores = _mean_columns(mean_interval(self._by_start(played)))
                rest = {"success_rate": _success_rate(played), "gain_kept": kept and kept.value}
                rows.append({"lineup": kind, **scores, **rest})
        return rows


def _no_team(name: str, choices: Sequence[str]) -> UsageError:
    return UsageError(f"No team is named {name!r}. Choose from: {', '.join(choices)}.")


def _watch(lineups: Sequence[Lineup], episode: int | Pick) -> InlinePlayer:
    if len(lineups) > MOST_TRACKS:
        raise UsageError(f"The player shows up to {MOST_TRACKS} teams, not {len(lineups)}.")
    seed = lineups[0].seed_of(episode)
    return InlinePlayer([lineup.track(lineup.seed_of(seed)) for lineup in lineups])


def _success_rate(lineups: Iterable[Lineup]) -> float | None:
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


def _beats(group: Group, baselines: Sequence[Group]) -> bool:
    return len(baselines) == len(BASELINE_NAMES) and all(map(group.is_above, baselines))


def _ranking(trained: Sequence[Group]) -> str:
    for group in trained:
        if all(group.is_above(other, len(trained) - 1) for other in trained if other is not group):
            who = group.name if len(group.lineups) > 1 else f"The one team of {group.name}"
            return f"{who} leads with {group.score}."
    return "None is clearly the best."


def _mean_columns(mean: Estimate | None) -> dict[str, float | None]:
    values = (None, None, None) if mean is None else (mean.value, mean.low, mean.high)
    return dict(zip(("mean", "mean_low", "mean_high"), values, strict=True))
