"""What `roll_out` and `watch_folder` give back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.rollouts.calibration import Calibration, calibration
from rollscope.rollouts.charts import PolicyReturns, returns_against_step, returns_by_policy
from rollscope.rollouts.conditions import Conditions
from rollscope.rollouts.metrics import RETURN, Measures, MetricLike, define
from rollscope.rollouts.metrics import Metric as Metric
from rollscope.rollouts.proof import Proof, log_remarks, merged_notes, prove, rollout_notes
from rollscope.stats.intervals import Estimate, difference_text, interval_text
from rollscope.stats.paired import Gap, Lead, find_lead
from rollscope.stats.sequential import guarded_difference
from rollscope.views.display import Displayed, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.curves import episode_curves
from rollscope.views.player.tracks import MOST_TRACKS, Track
from rollscope.wording import counted, number_text
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Pick = Literal["best", "median", "worst"]


@dataclass(frozen=True, repr=False)
class Rollout(Displayed):
    """One policy's finished episodes, in seed order.

    Its `critic` view sets the policy's value estimates against the discounted returns that followed.
    """

    record: RolloutRecord
    summaries: tuple[EpisodeSummary, ...]
    metric: Metric = field(default=RETURN, kw_only=True)
    """What ranks and plots it: see `Rollouts.scored_by`."""

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def policy(self) -> str:
        return self.record.policy

    @property
    def env(self) -> str | None:
        return None if self.record.spec is None else self.record.spec.env.id

    @property
    def error(self) -> str | None:
        return self.record.error

    @property
    def seeds(self) -> list[int]:
        return [summary.seed for summary in self.summaries]

    @property
    def returns(self) -> list[float]:
        """Undiscounted sums of the env's own reward, beneath any clipping or normalisation."""
        return [summary.true_return for summary in self.summaries]

    @property
    def lengths(self) -> list[int]:
        return [summary.length for summary in self.summaries]

    @property
    def actions(self) -> str:
        """How actions were chosen, in words."""
        return self.record.actions

    @cached_property
    def mean(self) -> Estimate | None:
        """The mean return, with its 95% interval over episodes. None with no episode."""
        return self.estimate(RETURN)

    @cached_property
    def score(self) -> Estimate | None:
        """As `mean`, of the metric that it is scored by."""
        return self.estimate()

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.record, self.summaries)

    @property
    def metrics(self) -> dict[str, list[float | None]]:
        """Return, length, each number in the env's `info`, and what it is scored by: a value for each
        episode, or None where it has none. Episodes stored without their `info` are replayed first."""
        return {metric.name: self.measures.values(metric) for metric in Rollouts((self,)).all_metrics()[0]}

    def by_seed(self, metric: MetricLike | None = None) -> dict[int, float]:
        """Of this metric, or of the one that it is scored by. An episode that has no value is left out."""
        values = self.measures.values(self._defined(metric))
        return {seed: value for seed, value in zip(self.seeds, values, strict=True) if value is not None}

    def estimate(self, metric: MetricLike | None = None) -> Estimate | None:
        """The mean of `by_seed` with its 95% interval, which for a rate is binomial. None with no value."""
        defined = self._defined(metric)
        return self.measures.estimate(defined, list(self.by_seed(defined).values()))

    def scored_by(self, metric: MetricLike, lower_is_better: bool | None = None) -> "Rollout":
        """As for `Rollouts`."""
        return Rollouts((self,)).scored_by(metric, lower_is_better)[0]

    def with_metric(self, metric: Metric) -> "Rollout":
        scored = replace(self, metric=metric)
        vars(scored)["measures"] = self.measures  # With all that it has worked out.
        return scored

    def _defined(self, metric: MetricLike | None) -> Metric:
        if metric is None or metric is self.metric or metric in (self.metric.name, self.metric.function):
            return self.metric
        return define(metric, [self.measures])[0]

    @cached_property
    def proof(self) -> Proof:
        """The fresh score against the one that the run logged."""
        return prove(self.record, self.summaries)

    @property
    def notes(self) -> list[str]:
        """Every assumption and caveat that belongs beside these numbers."""
        remarks = () if self.metric.is_return else self.measures.remarks(self.metric)
        return [*rollout_notes(self.record, self.summaries), *remarks]

    def episodes(self) -> list[Episode]:
        """Every step's action, reward, vector observation, `info` and policy signals."""
        return open_workspace().episodes.episodes(self.record.key, self.record.seeds)

    def episode(self, seed: int) -> Episode:
        found = open_workspace().episodes.episodes(self.record.key, range(seed, seed + 1))
        if not found:
            raise UsageError(f"{self.name} has no finished episode with seed {seed}. Pick another seed.")
        return found[0]

    def seed_of(self, pick: Pick) -> int:
        """The seed of the best, median or worst episode. Of two middle ones, the median is the lower."""
        if pick not in get_args(Pick):
            raise UsageError(f"There is no episode {pick!r}. Give a seed, or best, median or worst.")
        if not self.summaries:
            raise UsageError(f"{self.name} has no finished episode. {self.error or 'Wait for its job.'}")
        scores = self.by_seed() or self.by_seed(RETURN)
        ranked = sorted(scores, key=lambda seed: self.metric.sign * scores[seed])
        place = {"worst": 0, "median": (len(ranked) - 1) // 2, "best": -1}[pick]
        return ranked[place]

    def headline(self, view: Literal["returns", "critic"] = "returns") -> str:
        views = {"returns": Rollouts((self,)).headline, "critic": lambda: self.critic.headline()}
        return chosen_view(view, views)

    def to_frame(
        self, view: Literal["episodes", "policies", "metrics", "critic"] = "episodes"
    ) -> "pd.DataFrame":
        """As for `Rollouts`. For `critic`, a row for each step that was compared."""
        return self.critic.to_frame() if view == "critic" else Rollouts((self,)).to_frame(view)

    def plot(self, view: Literal["policy", "critic"] = "policy") -> "Figure":
        return chosen_view(view, {"policy": Rollouts((self,)).plot, "critic": lambda: self.critic.plot()})

    def watch(self, episode: int | Pick = "median", *, step: int = 0) -> InlinePlayer:
        """One scored episode, by its seed or its rank. Past `step` 0, the player starts paused there."""
        return Rollouts((self,)).watch(0, episode=episode, step=step)

    def track(self, seed: int, *, step: int = 0) -> Track:
        """One scored episode, ready for the player. Its film starts rendering now, in the background."""
        record, episode = self.record, self.episode(seed)
        assert record.spec is not None and episode.true_return is not None
        outcome = {True: "success", False: "no success", None: ""}[episode.success]
        ending = "capped" if episode.capped else outcome
        facts = [f"seed {seed}", f"return {number_text(episode.true_return)}", ending]
        if not (self.metric.is_return or (outcome and self.metric.name == "success")):
            facts.insert(2, f"{self.metric.name} {number_text(self.by_seed().get(seed))}")
        return Track(
            title=self.name,
            subtitle=" · ".join(filter(None, facts)),
            steps=episode.length,
            film=open_workspace().film_of(record, episode, record.key, record.spec.env),
            curves=episode_curves(episode, record.critic),
            first_step=step,
        )

    @property
    def conditions(self) -> Conditions | None:
        return None if self.record.spec is None else Conditions.of(self.record.spec)

    @property
    def seeds_pair(self) -> bool:
        """Whether a seed gives every policy the same start."""
        return self.record.seeds_pair and not any(summary.filmed_live for summary in self.summaries)

    @cached_property
    def critic(self) -> Calibration:
        return calibration(self.record, len(self.summaries))

    def __add__(self, other: "Rollout | Rollouts") -> "Rollouts":
        return Rollouts((self,)) + other

    def __repr__(self) -> str:
        score = self.error or ("no episodes" if self.mean is None else number_text(self.mean.value))
        return f"<Rollout {self.id} {self.name}: {score}>"


@dataclass(frozen=True, repr=False)
class Rollouts(Displayed):
    """The rollouts of one request, in its order. Loop over it, index it by place or name, or add two."""

    _rollouts: tuple[Rollout, ...]

    def __len__(self) -> int:
        return len(self._rollouts)

    def __iter__(self) -> Iterator[Rollout]:
        return iter(self._rollouts)

    def __getitem__(self, key: int | str) -> Rollout:
        if not isinstance(key, str):
            return self._rollouts[key]
        if found := next((rollout for rollout in self if rollout.name == key), None):
            return found
        raise UsageError(f"No policy is named {key!r}. Choose from: {', '.join(one.name for one in self)}.")

    def __add__(self, other: "Rollout | Rollouts") -> "Rollouts":
        if not isinstance(other, Rollout | Rollouts):
            return NotImplemented
        both = Rollouts((*self, *([other] if isinstance(other, Rollout) else other)))
        if all(one.metric == RETURN for one in both):
            return both
        # One chart must not mix two metrics.
        first = next(one.metric for one in both if one.metric != RETURN)
        return both.scored_by(first.function or first.name, first.lower_is_better)

    @property
    def metric(self) -> Metric:
        return self[0].metric if self._rollouts else RETURN

    def metric_names(self, *, replay: bool = True) -> list[str]:
        """Without `replay`, those of episodes that were stored without their `info` are left out."""
        return list(dict.fromkeys(name for one in self for name in one.measures.names(replay=replay)))

    def all_metrics(self, *, replay: bool = True) -> list[list[Metric]]:
        """For each rollout, those that it has. A name is worked out in the same way for all."""
        known = [one for one in self if replay or not one.measures.needs_replay]
        found: dict[int, dict[str, Metric]] = {id(one): {} for one in self}
        for name in Rollouts(tuple(known)).metric_names():
            for one, metric in zip(known, define(name, [one.measures for one in known]), strict=True):
                if name in one.measures.names() or metric.if_absent is not None:
                    found[id(one)][name] = metric
        return [list((found[id(one)] | {one.metric.name: one.metric}).values()) for one in self]

    def scored_by(self, metric: MetricLike, lower_is_better: bool | None = None) -> "Rollouts":
        """The same episodes, with this metric in place of return in `best`, `headline`, `plot` and `watch`.

        Args:
            metric: a name from `Rollout.metrics`, perhaps with a reduction, as in `distance:min`; or a
                function of an `Episode`, or its `module:name`.
            lower_is_better: by default, so for a cost, an error, a distance or a crash.
        """
        defined = define(metric, [one.measures for one in self], lower_is_better)
        return Rollouts(tuple(one.with_metric(own) for one, own in zip(self, defined, strict=True)))

    @property
    def notes(self) -> list[str]:
        """Every policy's notes and errors."""
        return merged_notes([(one.name, [*filter(None, [one.error]), *one.notes]) for one in self])

    @property
    def log_remarks(self) -> list[str]:
        """Which scores differ from their logs, and which cannot be told either way."""
        return log_remarks({one.name: one.proof for one in self})

    def by_env(self) -> dict[str, "Rollouts"]:
        """Those with a score, in groups whose scores can be compared.

        A key is the env's id. Where one env was played with different arguments or step caps, it adds those.
        """
        groups: dict[Conditions, list[Rollout]] = {}
        for rollout in self:
            if rollout.score and (conditions := rollout.conditions):
                groups.setdefault(conditions, []).append(rollout)
        return {key.name_among(list(groups)): Rollouts(tuple(own)) for key, own in groups.items()}

    def best(self) -> Rollout:
        """The best mean on the seeds that they share. `headline()` says whether that is more than luck.

        Raises:
            UsageError: unless all played one env, with the same arguments and step cap.
        """
        if not self.by_env():
            raise UsageError("No episode has finished, so no policy is best.")
        group = self.comparable("Picking the best policy")
        return group[group.lead().top]

    def headline(self) -> str:
        """One sentence for each env. A policy leads only if it is ahead of every other beyond noise."""
        sentences = [group.standing(env) for env, group in self.by_env().items()]
        if not sentences and any(one.summaries for one in self):
            return f"No episode has a value of {self.metric.name}."
        return " ".join(sentences) or "No episode has finished."

    def to_frame(self, view: Literal["episodes", "policies", "metrics"] = "episodes") -> "pd.DataFrame":
        """A row for each episode, for each policy with everything needed to read its score, or for each
        policy's mean of each metric."""
        frames = {"episodes": _episode_frame, "policies": _policy_frame, "metrics": _metric_frame}
        return chosen_view(view, frames, self)

    def plot(
        self, view: Literal["policy", "step"] = "policy", *, marked: Sequence[tuple[str, int]] = ()
    ) -> "Figure":
        """Every episode's score, by policy or against training step.

        Args:
            marked: the (rollout id, seed) of episodes to draw a ring around.
        """
        rows = [_chart_row(rollout) for rollout in self.comparable("A chart")]
        return chosen_view(
            view, {"policy": returns_by_policy, "step": returns_against_step}, rows, marked, self.metric
        )

    def watch(self, *policies: int | str, episode: int | Pick = "median", step: int = 0) -> InlinePlayer:
        """Up to four policies, by place or name, side by side from one start state. By default, the best.

        Args:
            episode: a seed, or the first policy's `best`, `median` or `worst` episode.
        """
        if len(policies) > MOST_TRACKS:
            raise UsageError(f"The player shows up to {MOST_TRACKS} policies, not {len(policies)}.")
        shown = Rollouts(tuple(self[policy] for policy in policies) or (self.best(),))
        if len(shown.by_env()) > 1:
            shown.comparable("Playing side by side")
        seed = int(episode) if isinstance(episode, int | Integral) else shown[0].seed_of(episode)
        return InlinePlayer([rollout.track(seed, step=step) for rollout in shown])

    def comparable(self, purpose: str) -> "Rollouts":
        """Those with episodes. Raises `UsageError`, naming the purpose, unless they share one env."""
        groups = self.by_env()
        if not groups:
            raise UsageError(f"{purpose} needs episodes, and none has finished.")
        if len(groups) > 1:
            raise UsageError(
                f"{purpose} needs episodes from one env, and these come from {'; '.join(groups)}. "
                "Pick one from `.by_env()` first."
            )
        return next(iter(groups.values()))

    def lead(self) -> Lead[int]:
        """By place. Of equals, the last is taken: in a run, that is the one trained longest."""
        sign, places = self.metric.sign, reversed(range(len(self)))
        scores = {at: {seed: sign * one for seed, one in self[at].by_seed().items()} for at in places}
        if not self.looks:
            return find_lead(scores)
        within = self[0].measures.within(self.metric).signed(sign)
        return find_lead(scores, paired=partial(guarded_difference, looks=self.looks, within=within))

    @property
    def looks(self) -> int:
        """How often their scores may have been looked at, to decide when to stop. Usually 0."""
        return max((one.record.stopping.looks for one in self if one.record.stopping), default=0)

    def standing(self, env: str) -> str:
        """The headline of rollouts that all played this env."""
        lead, metric = self.lead(), self.metric
        best = self[lead.top]
        assert best.score is not None
        score = metric.text(best.score.value)
        if not lead.gaps:
            what = f"scores {score}" if metric.is_return else f"has {metric.label} {score}"
            return f"{best.name} {what} {interval_text(best.score, 'episode', metric.text)} on {env}."
        if metric != RETURN:
            env += f" in {metric.label}{', where lower is better,' if metric.lower_is_better else ''}"
        place = lead.close[0] if lead.close else next(iter(lead.gaps))
        rival, gap = self[place], lead.gaps[place]
        sample = _episodes_compared(gap, best, rival)
        if not lead.close:
            margin = difference_text(gap.difference, sample, text=metric.gap_text)
            return f"{best.name} leads on {env} with {score}, ahead of {rival.name} by {margin}."
        others = rival.name if len(lead.close) == 1 else f"{len(lead.close)} of the other {len(lead.gaps)}"
        return (
            f"No clear leader on {env.rstrip(',')}: {sample} cannot tell {best.name} ({score}) from {others}."
        )


@dataclass(frozen=True, kw_only=True)
class WatchState:
    """What a job that watches a folder is doing. It is kept in the job's request."""

    folder: str
    evaluating: int
    waiting: int
    """How many files are still being written."""

    @classmethod
    def of(cls, job: JobRecord) -> "WatchState | None":
        """None for any other job."""
        return cls(**job.request["watch"]) if "watch" in job.request else None


def _episodes_compared(gap: Gap, *sides: Rollout) -> str:
    paired = gap.shared and all(side.seeds_pair for side in sides)
    return counted(gap.difference.n, "paired episode" if paired else "episode")


def _episode_frame(rollouts: Rollouts) -> "pd.DataFrame":
    import pandas as pd

    columns = ["rollout", "name", "env", "algorithm", "step", "seed", "return", "length", "capped", "success"]
    rows = [
        (*policy, summary.seed, summary.true_return, summary.length, summary.capped, summary.success)
        for one in rollouts
        for policy in [(one.id, one.name, one.env, one.record.algorithm, one.record.step)]
        for summary in one.summaries
    ]
    frame = pd.DataFrame(rows, columns=columns)
    extra: dict[str, list[float | None]] = {}
    start = 0
    # A table must not start a replay by itself.
    for one, metrics in zip(rollouts, rollouts.all_metrics(replay=False), strict=True):
        span = slice(start, start := start + len(one.summaries))
        for metric in metrics:
            if metric.name not in ("return", "length", "success") or metric.key == "success":
                name = f"info.{metric.name}" if metric.name in columns else metric.name
                extra.setdefault(name, [None] * len(frame))[span] = one.measures.values(metric)
    return frame.join(pd.DataFrame(extra, dtype=float))


def _policy_frame(rollouts: Rollouts) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {
            "policy": one.name,
            "mean": one.score and one.score.value,
            "mean_low": one.score and one.score.low,
            "mean_high": one.score and one.score.high,
            **(
                {"logged": one.proof.logged and one.proof.logged.value, "against_log": one.proof.verdict}
                if one.metric.is_return
                else {"metric": one.metric.name, "mean_return": one.mean and one.mean.value}
            ),
            "episodes": one.score.n if one.score else 0,
            "mean_length": float(np.mean(one.lengths)) if one.summaries else None,
            "env": one.env,
            "actions": one.actions,
            "first_seed": one.record.first_seed,
            "notes": " ".join([*filter(None, [one.error]), *one.notes]),
            "id": one.id,
        }
        for one in rollouts
    )


def _metric_frame(rollouts: Rollouts) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (metric.label, one.name, found.value, found.low, found.high, found.n, metric.meaning)
        for one, metrics in zip(rollouts, rollouts.all_metrics(), strict=True)
        for metric in metrics
        if metric.name != "is_success" and (found := one.estimate(metric))
    ]
    order = list(dict.fromkeys(row[0] for row in rows))
    columns = ["metric", "policy", "mean", "mean_low", "mean_high", "episodes", "meaning"]
    return pd.DataFrame(sorted(rows, key=lambda row: order.index(row[0])), columns=columns)


def _chart_row(rollout: Rollout) -> PolicyReturns:
    record, scores = rollout.record, rollout.by_seed()
    assert rollout.score is not None
    return PolicyReturns(
        id=rollout.id,
        name=rollout.name,
        series=record.algorithm or rollout.name.partition(" · ")[0],
        run=record.run,
        step=record.step,
        seeds=list(scores),
        returns=list(scores.values()),
        capped=[summary.capped for summary in rollout.summaries if summary.seed in scores],
        mean=rollout.score,
        logged=rollout.proof.logged.value if rollout.metric.is_return and rollout.proof.logged else None,
    )
