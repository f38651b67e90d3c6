"""Whether a reward deserves trust, and where it goes wrong."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rollscope.api.reward_scoring import call_with_rewards, masked_for, score_sets
from rollscope.api.reward_sources import EpisodeSource, RewardSource, gather_episodes, load_reward
from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.figures import reward_agreement
from rollscope.figures.numbers import counted, number_text
from rollscope.files import PathLike
from rollscope.formats.reward_files.counts import FeatureCounts, write_counts
from rollscope.progress import Progress, no_progress
from rollscope.rewards import attribution, disagreement
from rollscope.rewards.audit import BEYOND, DEMONSTRATION, Audit, Truth
from rollscope.rewards.experience import Transitions, stream_transitions
from rollscope.rewards.feature_counts import CountKind, count_features, file_names
from rollscope.rewards.gaming import Gaming, find_gaming
from rollscope.rewards.model import Reward
from rollscope.rewards.scoring import ScoredSet
from rollscope.rewards.spec import Transform
from rollscope.specs import EnvSpec
from rollscope.stats.correlation import Correlation

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_BACKGROUND_EPISODES = 16


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RewardAudit(Audit):
    """A reward's returns beside the true ones. Methods take and give episodes as places in `episodes`."""

    errors: Sequence[str] = ()
    """One for each source that was left out."""

    def headline(self) -> str:
        found, name = self.overall.spearman, self.reward.label
        if found.value is None:
            return (
                f"{name} has scored {counted(len(self.episodes), 'episode')}, "
                "but its agreement with the truth is undefined."
            )
        sentence = f"{name} ranks {counted(found.n, 'episode')} {_in_words(found)}: Spearman {found.text}"
        beyond = self.by_group[BEYOND].spearman if BEYOND in self.by_group else None
        if self.length_warning:
            return f"{sentence}, but length may be why."
        if beyond is not None and beyond.value is not None:
            return f"{sentence}, and {beyond.text} on the {beyond.n} that beat every demonstration."
        return f"{sentence}."

    def length_headline(self) -> str:
        name, own, rival = self.reward.label, self.overall.spearman, self.length_spearman
        if self.lengths.min() == self.lengths.max():
            return (
                f"Every episode lasts {counted(int(self.lengths[0]), 'step')}, "
                f"so length cannot explain {name}."
            )
        if own.value is None or rival.value is None:
            return (
                f"The Spearman correlation of {name} with episode length is {self.predicted_length_spearman}."
            )
        if self.length_warning:
            return (
                f"It may be only length: {name} has Spearman {own.text}, and length alone has {rival.text}."
            )
        return (
            f"It is more than length: {name} reaches Spearman {own.text}, "
            f"where episode length alone reaches {rival.text}."
        )

    def table(self) -> list[dict[str, Any]]:
        """Each group's correlations, with their 95% intervals."""
        groups = {"All": self.overall, **(self.by_group if len(self.by_group) > 1 else {})}
        return [
            {
                "Episodes": group,
                "n": found.spearman.n,
                "Spearman": str(found.spearman),
                "Pearson": str(found.pearson),
                "Kendall": str(found.kendall),
            }
            for group, found in groups.items()
        ]

    def length_table(self) -> list[dict[str, Any]]:
        rows = {
            "Predicted against true": self.overall.spearman,
            "Length alone against true": self.length_spearman,
            "Predicted against true, length controlled for": self.partial_spearman,
            "Predicted against length": self.predicted_length_spearman,
        }
        return [{"Comparison": name, "n": found.n, "Spearman": str(found)} for name, found in rows.items()]

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode."""
        return [
            {
                "true": one.true,
                "predicted": one.predicted,
                "length": one.length,
                "group": one.group,
                "policy": one.of.episodes.name,
                "source": one.of.episodes.source,
                "seed": one.episode.seed,
            }
            for one in self.episodes
        ]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows()).assign(reward=self.reward.name, transform=self.reward.transform)

    def plot(
        self, colour_by: reward_agreement.Colouring = "group", *, marked: Collection[int] = ()
    ) -> "Figure":
        """Predicted against true return; without true returns, predicted return by policy."""
        return reward_agreement.predicted_against_true(self, colour_by, marked)

    def plot_length(self, *, marked: Collection[int] = ()) -> "Figure":
        return reward_agreement.length_as_rival(self, marked)

    def showpiece(self) -> int:
        """An episode worth watching first: the median one among the unseen, beyond the best if any are."""
        for wanted in (
            lambda group: group == BEYOND,
            lambda group: group != DEMONSTRATION,
            lambda group: True,
        ):
            if places := [place for place, one in enumerate(self.episodes) if wanted(one.group)]:
                break
        return self._median(places)

    def median_of(self, source: ScoredSet) -> int:
        return self._median([place for place, one in enumerate(self.episodes) if one.of is source])

    def from_same_start(self, episode: int, source: ScoredSet) -> int:
        """The source's episode with the same seed, or failing that its median one."""
        seed = self.episodes[episode].episode.seed
        same = (
            place for place, one in enumerate(self.episodes) if one.of is source and one.episode.seed == seed
        )
        return next(same, self.median_of(source))

    def worst_pairs(self, count: int = 10) -> list[disagreement.Misordered]:
        return disagreement.worst_pairs(self.predicted, self.true, count)

    def moments(self, *, highest: bool = True, count: int = 10) -> list[disagreement.Moment]:
        curves = [one.score.rewards for one in self.episodes]
        return disagreement.extreme_moments(curves, highest=highest, count=count)

    def explain(self, episode: int, step: int) -> attribution.Occlusion | attribution.Attribution:
        """What the reward looks at in one step: a heat map for frames, an effect per input for vectors."""
        chosen = self.episodes[episode]
        alike = [
            one.episode
            for one in self.episodes
            if one.of.episodes.observation_shape == chosen.of.episodes.observation_shape
        ]
        background = alike[:: -(-len(alike) // _BACKGROUND_EPISODES)]
        return call_with_rewards(
            _explain, [self.reward], chosen.episode, chosen.of.episodes.env, step, background
        )

    def gaming(self) -> Gaming:
        """Whether the predicted and the true return part, when the sources are one run's checkpoints."""
        return find_gaming(self.sets)

    def feature_counts(
        self, kind: CountKind = "learned", horizon: int | None = None
    ) -> dict[str, FeatureCounts]:
        """Each source's counts, under the name of its file in the published layout."""
        counts = [count_features(one, kind, horizon) for one in self.sets]
        return dict(zip(file_names(counts, kind), counts, strict=True))

    def export_counts(
        self, folder: PathLike, kind: CountKind = "learned", horizon: int | None = None
    ) -> list[Path]:
        files = {
            Path(folder).expanduser() / name: counts
            for name, counts in self.feature_counts(kind, horizon).items()
        }
        try:
            for path, counts in files.items():
                write_counts(path, counts)
        except OSError as error:
            raise UsageError(
                f"{folder} cannot be written ({error.strerror}). Choose another folder."
            ) from error
        return list(files)

    def _median(self, places: Sequence[int]) -> int:
        return sorted(places, key=lambda place: self.predicted[place])[len(places) // 2]

    def __repr__(self) -> str:
        return f"<RewardAudit {self.headline()}>"


def audit_reward(
    reward: RewardSource,
    *sources: EpisodeSource,
    transform: Transform = "raw",
    env: str | None = None,
    truth: Truth = "score",
    demonstrations: Sequence[EpisodeSource] = (),
    rollout: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> RewardAudit:
    """Score episodes with a reward, and compare its returns with the true ones.

    Args:
        reward: anything that `load_reward` opens, or its result.
        sources: rollouts, their ids, demonstration files, or checkpoints and folders to roll out.
        truth: `clipped` compares with the sum of the true rewards' signs.
        demonstrations: what a published reward was trained on. One fitted here knows its own.
        rollout: options for `start_rollout`, for sources that have to be rolled out first.
    """
    if truth not in get_args(Truth):
        raise UsageError(f"The truth must be score or clipped, not {truth!r}.")
    opened = load_reward(reward, transform=transform, env=env)
    options = {"env": env, **(rollout or {})}
    gathered = gather_episodes(
        [*sources, *demonstrations], rollout=options, default_env=opened.env, progress=progress
    )
    gathered = gathered.keeping(opened.check_fits)
    shown = (
        gather_episodes(demonstrations, rollout=options, default_env=opened.env).sets
        if demonstrations
        else ()
    )
    opened = masked_for(opened, gathered.sets)
    return RewardAudit(
        reward=opened,
        sets=score_sets(opened, gathered.sets, progress),
        truth=truth,
        demonstration_sources={one.source for one in shown},
        errors=gathered.errors,
    )


def gaming_headline(found: Gaming, reward: Reward) -> str:
    if found.parting is None:
        first, last = (number_text(mean.value) for mean in (found.true[0], found.true[-1]))
        return (
            f"No sign that {reward.label} is gamed: the true return goes from {first} to {last}, "
            "and never clearly falls while the predicted one rises."
        )
    peak, trough = (number_text(found.true[place].value) for place in found.parting)
    return (
        f"{reward.label} is being gamed: after step {found.steps[found.parting[0]]:,} the predicted return "
        f"rises while the true return falls from {peak} to {trough}."
    )


def _in_words(found: Correlation) -> str:
    value = found.value or 0.0
    if found.low is None or found.high is None or found.low <= 0 <= found.high:
        return "with no clear link to the true reward"
    if value < 0:
        return "backwards"
    return "much as the true reward does" if value >= 0.8 else "only partly as the true reward does"


def _explain(
    rewards: Sequence[Reward], episode: Episode, env: EnvSpec | None, step: int, background: Sequence[Episode]
) -> attribution.Occlusion | attribution.Attribution:
    moment = attribution.transition_at(episode, env, step)
    if moment.states.ndim > 2:
        return attribution.occlusion(rewards[0], moment)
    others = Transitions.join([steps for other in background for steps in stream_transitions(other, env)])
    return attribution.feature_attribution(rewards[0], moment, others, env.id if env else None)
