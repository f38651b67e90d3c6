"""What evaluating teams gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import UsageError
from rollscope.rollouts.results import Pick
from rollscope.specs import EnvSpec
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.stats.paired import find_lead, runs_are_ahead
from rollscope.teams.charts import GroupReturns, team_returns
from rollscope.teams.lineups import (
    BASELINE_NAMES,
    Lineup,
    lineup_named,
    lineup_notes,
    success_rate,
    watch_lineups,
)
from rollscope.views.choices import chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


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
class TeamScores(Displayed):
    """Teams against a random team and a no-op team. A return is the mean over a team's agents.

    Where a method takes a `task`, the default is the first of `tasks`, which has the most teams.
    """

    _lineups: tuple[Lineup, ...]
    _call: Mapping[str, Any]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(lineup.task for lineup in self._lineups))

    @property
    def notes(self) -> list[str]:
        return lineup_notes(self._lineups, self._call["episodes"])

    def headline(self, task: str | None = None) -> str:
        trained, baselines = self._split(task)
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
        return pd.DataFrame(
            [row for own in ([task] if task else self.tasks) for row in chosen_view(view, rows, own)]
        )

    def plot(self, task: str | None = None, *, marked: tuple[str, int] | None = None) -> "Figure":
        """Every episode's return, with each algorithm's interval. `marked` rings a (team, seed)."""
        trained, baselines = self._split(task)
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
        return watch_lineups(
            [lineup_named(self._of(task), name) for name in teams] or [self._best(task)], episode
        )

    def _of(self, task: str | None) -> list[Lineup]:
        if task is not None and task not in self.tasks:
            raise UsageError(f"No team here plays {task}. Choose from: {', '.join(self.tasks)}.")
        return [lineup for lineup in self._lineups if lineup.task == (task or self.tasks[0])]

    def _env(self, task: str) -> EnvSpec | None:
        """None where all of the task's teams were refused. Otherwise the last line-up is a baseline."""
        spec = self._of(task)[-1].records()[0].spec
        return None if spec is None else spec.env

    def _best(self, task: str | None) -> Lineup:
        teams = [lineup for lineup in self._of(task) if not lineup.is_baseline]
        played = {place: lineup.returns for place, lineup in enumerate(teams) if lineup.returns}
        return teams[find_lead(played).top if played else 0]

    def _split(self, task: str | None) -> tuple[list[Group], list[Group]]:
        """The algorithms by name, which claims no ranking, and the baselines."""
        members: dict[tuple[bool, str], list[Lineup]] = {}
        for lineup in self._of(task):
            if lineup.returns:
                members.setdefault((lineup.is_baseline, lineup.group), []).append(lineup)
        groups = [Group(lineups) for lineups in members.values()]
        trained = sorted((group for group in groups if not group.is_baseline), key=lambda group: group.name)
        return trained, [group for group in groups if group.is_baseline]

    def _algorithm_rows(self, task: str) -> list[dict[str, Any]]:
        trained, baselines = self._split(task)
        return [
            {
                "task": task,
                "algorithm": group.name,
                "mean": group.mean.value,
                "mean_low": group.mean.low,
                "mean_high": group.mean.high,
                "interval_over": counted(group.mean.n, group.unit),
                "success_rate": success_rate(group.lineups),
                "beats_baselines": None if group.is_baseline else _beats(group, baselines),
            }
            for group in (*trained, *baselines)
        ]

    def _episode_rows(self, task: str) -> list[dict[str, Any]]:
        return [
            {"task": task, "team": lineup.name, "path": lineup.path, "seed": seed, "return": true_return}
            for lineup in self._of(task)
            for seed, true_return in lineup.returns.items()
        ]


def _beats(group: Group, baselines: Sequence[Group]) -> bool:
    return len(baselines) == len(BASELINE_NAMES) and all(map(group.is_above, baselines))


def _ranking(trained: Sequence[Group]) -> str:
    for group in trained:
        if all(group.is_above(other, len(trained) - 1) for other in trained if other is not group):
            who = group.name if len(group.lineups) > 1 else f"The one team of {group.name}"
            return f"{who} leads with {group.score}."
    return "None is clearly the best."
