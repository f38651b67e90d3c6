"""What cross-play gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.rollouts.results import Pick
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.teams.crossplay import Verdict, share_kept, verdict_of
from rollscope.teams.lineups import Lineup, lineup_named, lineup_notes, success_rate, watch_lineups
from rollscope.teams.matrix_chart import crossplay_matrix
from rollscope.views.choices import chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_OPENINGS: dict[Verdict, str] = {
    "coordination": "These teams really coordinate",
    "convention": "These teams rely on private conventions",
    "unclear": "It takes more episodes to tell coordination from convention",
}


@dataclass(frozen=True, repr=False)
class CrossPlay(Displayed):
    """In each cell, the row's team hosts one agent of the column's. On the diagonal it plays unchanged.

    The intervals are over start states. They hold for these teams, not for others that training might give.
    """

    _lineups: tuple[Lineup, ...]
    _call: Mapping[str, Any]

    @property
    def task(self) -> str:
        return self._lineups[-1].task

    @property
    def teams(self) -> list[str]:
        return list(dict.fromkeys(lineup.host for lineup in self._lineups if lineup.host))

    @property
    def kept(self) -> Estimate | None:
        """The share of the teams' gain over the better baseline that is left with a guest.

        None where they do not clearly beat that baseline.
        """
        return self._kept_by([lineup for lineup in self._lineups if lineup.host])

    @property
    def verdict(self) -> Verdict:
        """`coordination` if at least 90% is surely kept, `convention` if surely less, else `unclear`;
        `unlearned` where `kept` is None."""
        return verdict_of(self.kept)

    @property
    def notes(self) -> list[str]:
        return lineup_notes(self._lineups, self._call["episodes"])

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

        return pd.DataFrame(chosen_view(view, {"cells": self._cell_rows, "summary": self._summary_rows}))

    def plot(self, *, marked: tuple[str, str] | None = None) -> "Figure":
        """The matrix of mean returns. `marked` outlines the cell of a (host, guest)."""
        means = [[self._cells[host, guest].mean for guest in self.teams] for host in self.teams]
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
            host, guest = self._worst_mix()
        own = self._cell(host, host)
        mix = self._cell(host, guest or host)
        seed = mix.seed_of(episode)
        return watch_lineups([mix, own] if mix is not own and seed in own.returns else [mix], seed)

    @cached_property
    def _cells(self) -> dict[tuple[str, str], Lineup]:
        mixes = {(mix.host, mix.guest): mix for mix in self._lineups if mix.host and mix.guest}
        return mixes | {(name, name): lineup_named(self._lineups, name) for name in self.teams}

    @cached_property
    def _floor(self) -> Lineup | None:
        baselines = [(one.mean.value, one) for one in self._lineups if one.is_baseline and one.mean]
        return max(baselines, key=lambda pair: pair[0])[1] if baselines else None

    @cached_property
    def _seeds(self) -> list[int]:
        """The start states that every line-up has played, leaving out any that failed."""
        played = [*self._cells.values(), *(one for one in self._lineups if one.is_baseline)]
        finished = [set(one.returns) for one in played if not one.error]
        return sorted(set.intersection(*finished)) if finished else []

    def _cell(self, host: str, guest: str) -> Lineup:
        if (host, guest) not in self._cells:
            unknown = guest if host in self.teams else host
            raise UsageError(f"No team is named {unknown!r}. Choose from: {', '.join(self.teams)}.")
        return self._cells[host, guest]

    def _worst_mix(self) -> tuple[str, str]:
        losses = {
            (host, guest): own.value - cell.mean.value
            for (host, guest), cell in self._cells.items()
            if host != guest and cell.mean and (own := self._cells[host, host].mean)
        }
        return max(losses, key=losses.__getitem__, default=(self.teams[0], self.teams[0]))

    def _by_start(self, lineups: Sequence[Lineup]) -> Array:
        return np.array([np.mean([lineup.returns[seed] for lineup in lineups]) for seed in self._seeds])

    def _kept_by(self, mixes: Sequence[Lineup]) -> Estimate | None:
        """Each mix is set against its host's own team."""
        pairs = [(self._cells[mix.host, mix.host], mix) for mix in mixes if mix.host]
        whole = [pair for pair in pairs if not (pair[0].error or pair[1].error)]
        if not whole or not self._seeds or self._floor is None or self._floor.error:
            return None
        own, mixed = zip(*whole, strict=True)
        return share_kept(self._by_start(own), self._by_start(mixed), self._by_start([self._floor]))

    def _cell_rows(self) -> list[dict[str, Any]]:
        cells = [(host, guest, self._cells[host, guest]) for host in self.teams for guest in self.teams]
        return [
            {"host": host, "guest": guest, **_mean_columns(cell.mean), "success_rate": success_rate([cell])}
            | {"episodes": len(cell.returns), "error": cell.error}
            for host, guest, cell in cells
        ]

    def _summary_rows(self) -> list[dict[str, Any]]:
        kinds: dict[str, list[Lineup]] = {"Own teammates": [], "Guest from another seed": []}
        for (host, guest), cell in self._cells.items():
            same = self._cells[guest, guest].group == cell.group
            kind = (
                "Own teammates" if host == guest else f"Guest from another {'seed' if same else 'algorithm'}"
            )
            kinds.setdefault(kind, []).append(cell)
        kinds |= {f"{one.name} team": [one] for one in self._lineups if one.is_baseline}
        rows = []
        for kind, members in kinds.items():
            if self._seeds and (played := [one for one in members if not one.error]):
                kept = self._kept_by(played)
                scores = _mean_columns(mean_interval(self._by_start(played)))
                rest = {"success_rate": success_rate(played), "gain_kept": kept and kept.value}
                rows.append({"lineup": kind, **scores, **rest})
        return rows


def _mean_columns(mean: Estimate | None) -> dict[str, float | None]:
    values = (None, None, None) if mean is None else (mean.value, mean.low, mean.high)
    return dict(zip(("mean", "mean_low", "mean_high"), values, strict=True))
