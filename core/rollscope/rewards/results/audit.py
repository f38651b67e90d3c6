"""Whether a reward deserves trust, and where it goes wrong."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.options import checked_arguments
from rollscope.progress import Progress
from rollscope.rewards import epic, uncertainty
from rollscope.rewards import picked_episodes as reward_episodes
from rollscope.rewards import sentences as reward_wording
from rollscope.rewards import tables as reward_tables
from rollscope.rewards.api.scoring import masked_for, score_sets
from rollscope.rewards.api.sources import RewardSource, load_reward, reward_of
from rollscope.rewards.audit import Audit, Truth
from rollscope.rewards.charts import agreement as reward_agreement
from rollscope.rewards.charts.attention import attention_figure
from rollscope.rewards.charts.distances import reward_against_reward
from rollscope.rewards.charts.training import predicted_and_true
from rollscope.rewards.count_files import write_count_files
from rollscope.rewards.episode_sources import EpisodeSource, gather_episodes
from rollscope.rewards.feature_counts import CountKind
from rollscope.rewards.gaming import Gaming, find_gaming
from rollscope.rewards.results.bounds import ALPHA, Bounds, bounds_of
from rollscope.rewards.results.distances import RewardDistances, distances_on
from rollscope.rewards.spec import Transform
from rollscope.rewards.watching import audited_track
from rollscope.stats.correlation import Correlation
from rollscope.views.choices import checked_place, chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Rival: TypeAlias = "RewardSource | RewardAudit"
"""Another reward, or its audit of the same episodes."""


@dataclass(frozen=True, eq=False, repr=False)
class RewardAudit(Displayed):
    """A reward's returns beside the true ones. An episode is named by its row in `to_frame()`."""

    _audit: Audit
    errors: Sequence[str] = ()
    """One for each source that was left out."""

    @property
    def spearman(self) -> Correlation:
        """Between predicted and true returns. `to_frame("correlations")` has the others, by group."""
        return self._audit.overall.spearman

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the correlations."""
        return self._audit.warnings

    @property
    def notes(self) -> list[str]:
        return self._audit.notes

    def headline(
        self,
        view: Literal["agreement", "length", "gaming", "pairs", "highest", "lowest", "against"] = "agreement",
        *,
        rank: int = 0,
        rival: "Rival | None" = None,
    ) -> str:
        """`rank` picks a row of the `pairs`, `highest` or `lowest` table; `against` needs a `rival`."""
        views: dict[str, Callable[[Audit], str]] = {
            "agreement": reward_wording.agreement,
            "length": reward_wording.length,
            "gaming": lambda audit: reward_wording.gaming(audit, self._gaming),
            "pairs": partial(reward_wording.misordered_pair, rank=rank),
            "highest": partial(reward_wording.moment, rank=rank, highest=True),
            "lowest": partial(reward_wording.moment, rank=rank, highest=False),
            "against": lambda audit: reward_wording.rivalry(audit, self._under(rival)),
        }
        return chosen_view(view, views, self._audit)

    def to_frame(
        self,
        view: Literal[
            "episodes", "correlations", "length", "gaming", "pairs", "highest", "lowest"
        ] = "episodes",
    ) -> "pd.DataFrame":
        """`pairs` are the worst-ordered episodes; `highest` and `lowest` are the most extreme moments."""
        import pandas as pd

        reward = {"reward": self._audit.reward.name, "transform": self._audit.reward.transform}
        views: dict[str, Callable[[Audit], list[reward_tables.Row]]] = {
            "episodes": lambda audit: [row | reward for row in reward_tables.episode_rows(audit)],
            "correlations": reward_tables.correlation_rows,
            "length": reward_tables.length_rows,
            "gaming": lambda _: reward_tables.gaming_rows(self._gaming),
            "pairs": reward_tables.pair_rows,
            "highest": partial(reward_tables.moment_rows, highest=True),
            "lowest": partial(reward_tables.moment_rows, highest=False),
        }
        return pd.DataFrame(chosen_view(view, views, self._audit))

    def plot(
        self,
        view: Literal["agreement", "length", "gaming", "attention", "against"] = "agreement",
        *,
        colour_by: reward_agreement.Colouring = "group",
        episode: int = 0,
        step: int = 0,
        rival: "Rival | None" = None,
        marked: Collection[int] = (),
    ) -> "Figure":
        """Predicted against true return, or another view.

        Args:
            view: `length` sets episode length up as a rival. `gaming` follows both returns through one
                run's checkpoints. `attention` shows what the reward looks at in one `step` of an `episode`.
                `against` sets its returns against those of a `rival` reward.
            marked: episodes to draw a ring around.
        """
        if colour_by not in (colourings := get_args(reward_agreement.Colouring)):
            raise UsageError(
                f"Dots cannot be coloured by {colour_by!r}. Choose from: {', '.join(colourings)}."
            )
        views: dict[str, Callable[[Audit], Figure]] = {
            "agreement": partial(reward_agreement.predicted_against_true, colour_by=colour_by, marked=marked),
            "length": partial(reward_agreement.length_as_rival, marked=marked),
            "gaming": lambda audit: predicted_and_true(self._gaming, audit.reward.transform),
            "attention": lambda audit: attention_figure(reward_episodes.explain(audit, episode, step)),
            "against": lambda audit: reward_against_reward(audit, self._under(rival), marked),
        }
        return chosen_view(view, views, self._audit)

    @checked_arguments
    def watch(self, *episodes: int, step: int = 0, rival: "Rival | None" = None) -> InlinePlayer:
        """Up to four episodes, over their true and predicted rewards. By default, a typical unseen one."""
        if len(episodes) > MOST_TRACKS:
            raise UsageError(f"The player shows up to {MOST_TRACKS} episodes, not {len(episodes)}.")
        audit, other = self._audit, None if rival is None else self._under(rival)
        places = [checked_place("episode", place, len(audit.episodes)) for place in episodes]
        shown = places or [reward_episodes.showpiece(audit)]
        return InlinePlayer([audited_track(audit, place, step, other) for place in shown])

    @checked_arguments
    def bounds(
        self, *rivals: Rival, alpha: float = ALPHA, pooled: bool = False, relative: bool = False
    ) -> Bounds:
        """Each policy's returns under this ensemble, dropout net or posterior, and under any `rivals`.

        Args:
            alpha: the share of the bad tail.
            pooled: mix episode noise into the spread, as the published ensemble and dropout scripts do.
            relative: measure returns from the weakest policy. An ensemble's always are.
        """
        audits = [self._audit, *map(self._under, rivals)]
        columns = [uncertainty.under_reward(audit.reward, audit.sets) for audit in audits]
        return bounds_of(columns, self.errors, alpha=alpha, pooled=pooled, relative=relative)

    @checked_arguments
    def distances(self, *rivals: RewardSource, gamma: float = epic.GAMMA, seed: int = 0) -> RewardDistances:
        """EPIC distances between this reward, its rivals and the true one, where that has a formula."""
        rewards = sorted([self._audit.reward, *map(reward_of, rivals)], key=lambda reward: reward.name)
        return distances_on(rewards, [one.episodes for one in self._audit.sets], gamma=gamma, seed=seed)

    @checked_arguments
    def export_counts(
        self,
        folder: PathLike,
        kind: CountKind = "learned",
        horizon: int | None = None,
        *,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write each policy's feature counts in the published layout, for `bound_counts`."""
        return write_count_files(self._audit, folder, kind, horizon, overwrite=overwrite)

    @cached_property
    def _gaming(self) -> Gaming:
        return find_gaming(self._audit.sets)

    def _under(self, rival: "Rival | None") -> Audit:
        """The same episodes, scored by another reward."""
        sets = [one.episodes for one in self._audit.sets]
        if rival is None:
            raise UsageError("This view sets two rewards against each other. Give the other one as `rival`.")
        if isinstance(rival, RewardAudit):
            theirs = [one.episodes for one in rival._audit.sets]
            if [(one.source, len(one.episodes)) for one in theirs] == [
                (one.source, len(one.episodes)) for one in sets
            ]:
                return rival._audit
            rival = rival._audit.reward
        reward = masked_for(reward_of(rival), sets)
        return replace(self._audit, reward=reward, sets=score_sets(reward, sets), demonstration_sources=())

    def shown_notes(self) -> list[str]:
        return [*self.warnings, *(f"Left out: {error}" for error in self.errors), *self.notes]


@checked_arguments
def audit_reward(
    reward: RewardSource,
    *sources: EpisodeSource,
    transform: Transform = "raw",
    env: str | None = None,
    truth: Truth = "score",
    demonstrations: Sequence[EpisodeSource] = (),
    rollout: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> RewardAudit:
    """Score episodes with a reward, and compare its returns with the true ones.

    Args:
        reward: anything that `load_reward` opens, or its result.
        sources: rollouts, their ids, demonstration files, or checkpoints and folders to roll out.
        truth: `clipped` compares with the sum of the true rewards' signs.
        demonstrations: what a published reward was trained on. One fitted here knows its own.
        rollout: options for `roll_out`, for sources that have to be rolled out first.
    """
    if truth not in get_args(Truth):
        raise UsageError(f"The truth must be score or clipped, not {truth!r}.")
    opened = load_reward(reward, transform=transform, env=env)._reward
    gather = partial(gather_episodes, rollout={"env": env, **(rollout or {})}, default_env=opened.env)
    gathered = gather([*sources, *demonstrations], progress=progress).keeping(opened.check_fits)
    shown = gather(demonstrations).sets if demonstrations else ()
    masked = masked_for(opened, gathered.sets)
    audit = Audit(
        reward=masked,
        sets=score_sets(masked, gathered.sets, progress),
        truth=truth,
        demonstration_sources={one.source for one in shown},
    )
    return RewardAudit(audit, gathered.errors)
