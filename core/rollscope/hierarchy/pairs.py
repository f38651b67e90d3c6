"""One low-level run under one high-level run: its scores, and which level holds it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from rollscope.envs.hierarchy.full_env import Camera
from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.hierarchy.charts import subgoal_arrows
from rollscope.hierarchy.films import pair_track, save_film
from rollscope.hierarchy.tracking import Culprit, Tracking, find_culprit, verdict
from rollscope.stats.paired import gap_between
from rollscope.views.choices import chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_SETTINGS = {
    "k": "Steps per subgoal, k",
    "delta_max": "Subgoal range",
    "epsilon_low": "Tolerance",
    "env": "Env",
}


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One rollout's finished episodes, in seed order."""

    seeds: Sequence[int] = ()
    returns: Sequence[float] = ()
    successes: Sequence[bool] = ()

    @property
    def success_rate(self) -> float | None:
        return fmean(self.successes) if self.successes else None

    @property
    def success_by_seed(self) -> dict[int, float]:
        return dict(zip(self.seeds, map(float, self.successes), strict=False))

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None


@dataclass(frozen=True, kw_only=True, repr=False)
class Pair(Displayed):
    """A flat policy is a `high` with no `low`."""

    low: str | None
    high: str
    low_seed: int | None
    high_seed: int | None
    body: str | None = None
    rollout: str | None = None
    """The id of its rollout, for `find_rollout`."""
    notes: Sequence[str] = ()
    error: str | None = None
    _high_body: str | None = None
    """The body that the high level was trained on."""
    _ideal: str | None = None
    """The id of the same high level's rollout over an ideal low level."""
    _settings: Sequence[Mapping[str, Any]] = ()
    """`name`, `value` and `source` of `k`, the subgoal range and the env."""
    _scores: Scores = field(default_factory=Scores)
    _ideal_scores: Scores = field(default_factory=Scores)
    _tracking: Tracking | None = None
    _subgoal_field: Mapping[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.high if self.low is None else f"{self.low} + {self.high}"

    @property
    def success_rate(self) -> float | None:
        return self._scores.success_rate

    @property
    def mean_return(self) -> float | None:
        return self._scores.mean_return

    @property
    def culprit(self) -> Culprit | None:
        """Which level holds the pair back. None without `diagnose`, or with too few episodes."""
        real, ideal = self.success_rate, self._ideal_scores.success_rate
        if real is None or ideal is None or self._tracking is None:
            return None
        found = find_culprit(real, ideal)
        gain = gap_between(self._ideal_scores.success_by_seed, self._scores.success_by_seed)
        return None if found in ("low", "both") and not gain.is_clear else found

    def headline(self) -> str:
        """After `diagnose`, it names the level that is at fault."""
        real, ideal = self.success_rate, self._ideal_scores.success_rate
        if real is None:
            return f"{self.name} has finished no episode. {self.error or ''}".strip()
        if ideal is None or self._tracking is None:
            return f"{self.name} succeeds in {real:.0%} of {counted(len(self._scores.seeds), 'episode')}."
        return verdict(self.culprit, real, ideal, self._tracking)

    def to_frame(self, view: Literal["episodes", "tracking", "settings"] = "episodes") -> "pd.DataFrame":
        """Its episodes, how well its body followed the subgoals, or its settings and their sources."""
        import pandas as pd

        scores = self._scores
        views: dict[str, Any] = {
            "episodes": lambda: {"seed": scores.seeds, "return": scores.returns, "success": scores.successes},
            "tracking": self._tracking_rows,
            "settings": lambda: [
                {"setting": _SETTINGS[one["name"]], "value": str(one["value"]), "from": one["source"]}
                for one in self._settings
            ],
        }
        return pd.DataFrame(chosen_view(view, views))

    def plot(self) -> "Figure":
        """The high level's subgoals as arrows over the map."""
        if self._subgoal_field is None:
            raise UsageError(f"{self.name} has no field of subgoals. Compose it with diagnose=True.")
        return subgoal_arrows(self._subgoal_field)

    def watch(
        self, episode: int | None = None, *, camera: Camera = "top", ideal: bool = False
    ) -> InlinePlayer:
        """An episode by its seed, by default the median one.

        Args:
            camera: `top`, which needs no GL, or `3d` for MuJoCo bodies.
            ideal: show the same high level over an ideal low level. It needs `diagnose`.
        """
        seed = self._median_seed() if episode is None else episode
        return InlinePlayer([pair_track(self, seed, camera=camera, ideal=ideal)])

    def save_film(
        self, path: PathLike, episode: int | None = None, *, camera: Camera = "top", overwrite: bool = False
    ) -> Path:
        """A captioned GIF or MP4 in real time. In a folder, it writes a GIF named for both levels."""
        return save_film([self], path, seed=episode, camera=camera, overwrite=overwrite)

    @property
    def _crosses_bodies(self) -> bool:
        return self.body != self._high_body

    def _median_seed(self) -> int:
        if not (ranked := sorted(zip(self._scores.returns, self._scores.seeds, strict=True))):
            raise UsageError(self.headline())
        return ranked[(len(ranked) - 1) // 2][1]

    def _tracking_rows(self) -> list[dict[str, str]]:
        if (found := self._tracking) is None:
            return []
        reached = "undefined" if found.reached is None else f"{found.reached:.0%}"
        rows = [
            ("Subgoals reached", reached, f"of {found.subgoals:,}"),
            ("Tracking error", number_text(found.error), f"left of {number_text(found.asked)}"),
            ("Falls", str(found.falls), f"in {counted(found.episodes, 'episode')}"),
        ]
        if (ideal := self._ideal_scores.mean_return) is not None:
            rows.append(("Ideal return", number_text(ideal), f"real: {number_text(self.mean_return)}"))
        return [dict(zip(("measure", "value", "context"), row, strict=True)) for row in rows]
