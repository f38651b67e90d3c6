"""What opening a reward and auditing it give back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.files import PathLike, absolute_path, existing_path
from rollscope.formats.reward_files.fitted import METHOD_NAMES, FitRecord
from rollscope.formats.reward_files.rex_text import read_noise_table
from rollscope.options import checked_arguments, with_options
from rollscope.outputs import Output
from rollscope.rewards import charts
from rollscope.rewards.auditing import epic, summaries
from rollscope.rewards.auditing.attribution import explain
from rollscope.rewards.auditing.audit import Audit
from rollscope.rewards.auditing.scores import contents, masked_for, score_sets
from rollscope.rewards.auditing.summaries import audited_track
from rollscope.rewards.auditing.uncertainty import ReturnDistributions, count_files, under_reward
from rollscope.rewards.models.loading import mixing_problem, open_reward
from rollscope.rewards.models.reward import Reward, RewardFunction, callable_reward
from rollscope.rewards.options import BoundOptions, Colouring, CountKind, RewardOptions, RewardSpec, Transform
from rollscope.stats.correlation import Correlation
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import MOST_TRACKS
from rollscope.wording import number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class OpenedReward(Displayed):
    """Call it with batches of states, actions and next states to get a reward for each."""

    model: Reward

    def __call__(
        self, states: Array, actions: Array, next_states: Array, dones: Array | None = None
    ) -> Array:
        """`dones` marks the steps that end an episode, which the imitation library's nets may read."""
        return self.model(states, actions, next_states, dones)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def env(self) -> str | None:
        """The env that it was made for, where that is known."""
        return self.model.env

    @property
    def transform(self) -> Transform:
        return self.model.transform

    @property
    def notes(self) -> list[str]:
        return list(self.model.notes)

    @property
    def gives_bounds(self) -> bool:
        record = self.model.record
        return bool(self.model.uncertainty) and not (record and mixing_problem(record.diagnostics))

    def headline(self) -> str:
        if (record := self.model.record) is None or record.held_out_accuracy is None:
            origin = "was not fitted here" if record is None else "was not fitted to rankings"
            return f"{self.name} {origin}, so it has no training record."
        ranked = "noisy clones of " if record.method == "drex" else ""
        return (
            f"{self.name} is {METHOD_NAMES.get(record.method, record.method)} on "
            f"{ranked}{len(record.demonstrations):,} episodes, "
            f"and orders {record.held_out_accuracy:.0%} of held-out pairs rightly."
        )

    def to_frame(self, view: Literal["training", "chains"] = "training") -> "pd.DataFrame":
        """Loss and held-out accuracy at each check, or how well a posterior's chains mixed."""
        import pandas as pd

        views = {"training": lambda record: record.history, "chains": lambda record: [record.diagnostics]}
        return pd.DataFrame(chosen_view(view, views, self._fit()))

    def plot(
        self, view: Literal["training", "noise"] = "training", *, table: PathLike | None = None
    ) -> "Figure":
        """Its learning curves, or for D-REX the clone's true return against its noise.

        Args:
            table: a published table of returns by noise, for a reward that was not fitted here.
        """

        def against_noise() -> "Figure":
            returns = (
                self._fit().returns_by_noise if table is None else read_noise_table(existing_path(table))
            )
            return charts.return_against_noise(returns)

        views = {"training": lambda: charts.learning_curves(self._fit().history), "noise": against_noise}
        return chosen_view(view, views)

    def _fit(self) -> FitRecord:
        if self.model.record is None:
            raise UsageError(self.headline())
        return self.model.record

    def shown_parts(self) -> list[Any]:
        return [self.plot()] if self.model.record and self.model.record.history else []


RewardSource = PathLike | OpenedReward | Reward | RewardFunction


def reward_of(source: RewardSource, options: RewardOptions | None = None) -> Reward:
    """What the methods work on, from anything that stands for a reward."""
    options = options or RewardOptions()
    if isinstance(source, Reward | OpenedReward):
        reward = source if isinstance(source, Reward) else source.model
        if options.transform not in (reward.transform, "raw") or options.needs_single_network:
            raise UsageError(
                f"{reward.label} is open already. Give these options and its path to load_reward."
            )
        return reward
    if callable(source):
        return callable_reward(source, transform=options.transform)
    return open_reward(RewardSpec(source=path_text(source), **asdict(options)))


def path_text(path: PathLike) -> str:
    """A `Path` is made absolute, so that a folder of one's own named demo is not the bundled one."""
    return path if isinstance(path, str) else str(absolute_path(path))


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Displayed):
    """Each policy's returns under one or more uncertain rewards, in each reward's own units."""

    distributions: Sequence[ReturnDistributions]
    alpha: float
    """The share of the bad tail."""
    errors: Sequence[str] = ()
    """One for each file that was left out."""

    @classmethod
    def of(cls, found: Sequence[ReturnDistributions], errors: Sequence[str], options: BoundOptions) -> Self:
        measured = [one.from_weakest() if options.relative else one for one in found]
        return cls([replace(one, pooled=options.pooled) for one in measured], options.alpha, errors)

    @property
    def notes(self) -> list[str]:
        notes = [note for column in self.distributions for note in column.notes_at(self.alpha)]
        notes += [
            f"{one.name} is measured from {one.reference}." for one in self.distributions if one.reference
        ]
        return list(dict.fromkeys(notes))

    def headline(self) -> str:
        """Under the first reward."""
        rows, name = self.distributions[0].rows(self.alpha), self.distributions[0].name
        by_mean, by_bound = (max(rows, key=lambda row: row[column]) for column in ("mean", "var"))
        bound = f"{100 * (1 - self.alpha):g}% lower bound"
        under, best, safest = f"Under {name},", by_mean["name"], by_bound["name"]
        if len(rows) == 1:
            return f"{under} {safest} has a {bound} of {number_text(by_bound['var'])}."
        if (close := self.distributions[0].close_to_best()) is not None:
            mean = "its mean" if by_mean is by_bound else f"the mean of {best}"
            caveat = f"these episodes cannot tell {mean} from that of {close}"
            return f"{under} {safest} has the best {bound}, but {caveat}."
        if by_mean is by_bound:
            return f"{under} {best} has both the best mean and the best {bound}."
        return f"{under} {best} has the best mean, but {safest} has the best {bound}."

    def to_frame(self) -> "pd.DataFrame":
        """A row for each reward and policy."""
        import pandas as pd

        rows = [{"reward": one.name, **row} for one in self.distributions for row in one.rows(self.alpha)]
        return pd.DataFrame(rows)

    def plot(self, view: Literal["distributions", "ranks"] = "distributions") -> "Figure":
        """`ranks` shows how the order of the policies changes with α, under the first reward."""
        views = {
            "distributions": lambda: charts.return_distributions(self.distributions, self.alpha),
            "ranks": lambda: charts.ranks_against_alpha(self.distributions[0]),
        }
        return chosen_view(view, views)

    def shown_notes(self) -> list[str]:
        return [*(f"Left out: {error}" for error in self.errors), *self.notes]


@dataclass(frozen=True, eq=False, repr=False)
class RewardDistances(Displayed):
    """EPIC distances, which ignore shaping and scale."""

    _found: epic.Distances

    @property
    def notes(self) -> list[str]:
        return [
            "0 is the same up to shaping and scale, 0.71 is unrelated and 1 is opposite. "
            f"From {self._found.transitions:,} transitions, with γ = {self._found.gamma}."
        ]

    def headline(self) -> str:
        names, values = self._found.names, self._found.values
        pairs = sorted((pair for pair in self._pairs() if np.isfinite(values[pair])), key=values.__getitem__)
        if not pairs:
            return "The distances are undefined: these rewards are constant once shaping is removed."
        to_truth = [(names[pair[1]], values[pair]) for pair in pairs if names[pair[0]] == epic.TRUE_NAME]
        if len(to_truth) == 1:
            return "{} lies at EPIC distance {:.2f} from the true reward.".format(*to_truth[0])
        if to_truth:
            near, far = (f"{name} ({value:.2f})" for name, value in (to_truth[0], to_truth[-1]))
            return f"By EPIC distance, {near} is nearest to the true reward, and {far} is furthest."
        first, second = (names[place] for place in pairs[0])
        return f"{first} and {second} are the most alike, at EPIC distance {values[pairs[0]]:.2f}."

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pair of rewards, with a 95% bootstrap interval over the transitions."""
        import pandas as pd

        found, columns = self._found, ["first", "second", "distance", "distance_low", "distance_high"]
        rows = [
            (found.names[a], found.names[b], found.values[a, b], found.low[a, b], found.high[a, b])
            for a, b in self._pairs()
        ]
        return pd.DataFrame(rows, columns=columns)

    def plot(self) -> "Figure":
        return charts.distance_matrix(self._found)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self._found.names)), 2))


Rival: TypeAlias = "RewardSource | RewardAudit"
"""Another reward, or its audit of the same episodes."""


@dataclass(frozen=True, eq=False, repr=False)
class RewardAudit(Displayed):
    """A reward's returns beside the true ones. An episode is named by its row in `to_frame()`."""

    details: Audit
    errors: Sequence[str] = ()
    """One for each source that was left out."""

    @property
    def spearman(self) -> Correlation:
        """Between predicted and true returns. `to_frame("correlations")` has the others, by group."""
        return self.details.overall.spearman

    @property
    def warnings(self) -> list[str]:
        """Reasons not to rely on the correlations."""
        return self.details.warnings

    @property
    def notes(self) -> list[str]:
        return self.details.notes

    def headline(
        self,
        view: Literal["agreement", "length", "gaming", "pairs", "highest", "lowest", "against"] = "agreement",
        *,
        rank: int = 0,
        rival: "Rival | None" = None,
    ) -> str:
        """`rank` picks a row of the `pairs`, `highest` or `lowest` table; `against` needs a `rival`."""
        views: dict[str, Callable[[Audit], str]] = {
            "agreement": summaries.agreement,
            "length": summaries.length,
            "gaming": summaries.gaming,
            "pairs": partial(summaries.misordered_pair, rank=rank),
            "highest": partial(summaries.moment, rank=rank, highest=True),
            "lowest": partial(summaries.moment, rank=rank, highest=False),
            "against": lambda audit: summaries.against(audit, self._under(rival)),
        }
        return chosen_view(view, views, self.details)

    def to_frame(
        self,
        view: Literal[
            "episodes", "correlations", "length", "gaming", "pairs", "highest", "lowest"
        ] = "episodes",
    ) -> "pd.DataFrame":
        """`pairs` are the worst-ordered episodes; `highest` and `lowest` are the most extreme moments."""
        import pandas as pd

        reward = {"reward": self.details.reward.name, "transform": self.details.reward.transform}
        views: dict[str, Callable[[Audit], list[summaries.Row]]] = {
            "episodes": lambda audit: [{**row, **reward} for row in audit.rows()],
            "correlations": summaries.correlation_rows,
            "length": summaries.length_rows,
            "gaming": summaries.gaming_rows,
            "pairs": summaries.pair_rows,
            "highest": partial(summaries.moment_rows, highest=True),
            "lowest": partial(summaries.moment_rows, highest=False),
        }
        return pd.DataFrame(chosen_view(view, views, self.details))

    def plot(
        self,
        view: Literal["agreement", "length", "gaming", "attention", "against"] = "agreement",
        *,
        colour_by: Colouring = "group",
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
        if colour_by not in (colourings := get_args(Colouring)):
            raise UsageError(
                f"Dots cannot be coloured by {colour_by!r}. Choose from: {', '.join(colourings)}."
            )
        views: dict[str, Callable[[Audit], Figure]] = {
            "agreement": partial(charts.predicted_against_true, colour_by=colour_by, marked=marked),
            "length": partial(charts.length_as_rival, marked=marked),
            "gaming": lambda audit: charts.predicted_and_true(audit.gaming, audit.reward.transform),
            "attention": lambda audit: charts.attention_figure(explain(audit, episode, step)),
            "against": lambda audit: charts.reward_against_reward(audit, self._under(rival), marked),
        }
        return chosen_view(view, views, self.details)

    @checked_arguments
    def watch(self, *episodes: int, step: int = 0, rival: "Rival | None" = None) -> InlinePlayer:
        """Up to four episodes, over their true and predicted rewards. By default, a typical unseen one."""
        if len(episodes) > MOST_TRACKS:
            raise UsageError(f"The player shows up to {MOST_TRACKS} episodes, not {len(episodes)}.")
        audit, other = self.details, None if rival is None else self._under(rival)
        places = [checked_place("episode", place, len(audit.episodes)) for place in episodes]
        shown = places or [audit.typical_episode()]
        return InlinePlayer([audited_track(audit, place, step, other) for place in shown])

    @with_options
    def bounds(self, *rivals: Rival, options: BoundOptions) -> Bounds:
        """Each policy's returns under this ensemble, dropout net or posterior, and under any `rivals`.

        Raises:
            UsageError: for a single reward, or a posterior whose chains have not mixed.
        """
        audits = [self.details, *map(self._under, rivals)]
        return Bounds.of([under_reward(audit.reward, audit.sets) for audit in audits], self.errors, options)

    @checked_arguments
    def distances(self, *rivals: RewardSource, gamma: float = epic.GAMMA, seed: int = 0) -> RewardDistances:
        """EPIC distances between this reward, its rivals and the true one, where that has a formula."""
        rewards = sorted([self.details.reward, *map(reward_of, rivals)], key=lambda reward: reward.name)
        return RewardDistances(epic.distances_on(rewards, self.details.episode_sets, gamma, seed))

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
        inputs = [path for one in self.details.episode_sets for path in one.files]
        files = {
            Output.at(absolute_path(folder) / name, overwrite=overwrite, inputs=inputs): text
            for name, text in self.count_files(kind, horizon).items()
        }
        return [output.write(text) for output, text in files.items()]

    def count_files(self, kind: CountKind, horizon: int | None) -> dict[str, str]:
        """The text of each file that `export_counts` writes, by its name."""
        return count_files(self.details.sets, kind, horizon)

    def _under(self, rival: "Rival | None") -> Audit:
        """The same episodes, scored by another reward."""
        sets = self.details.episode_sets
        if rival is None:
            raise UsageError("This view sets two rewards against each other. Give the other one as `rival`.")
        if isinstance(rival, RewardAudit):
            if contents(rival.details.episode_sets) == contents(sets):
                return rival.details
            rival = rival.details.reward
        reward = masked_for(reward_of(rival), sets)
        return replace(self.details, reward=reward, sets=score_sets(reward, sets), demonstration_sources=())

    def shown_notes(self) -> list[str]:
        return [*self.warnings, *(f"Left out: {error}" for error in self.errors), *self.notes]
