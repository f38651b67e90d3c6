"""What a rollout gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rollscope.api.proof import Proof, prove
from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.figures.numbers import counted, interval_text, number_text
from rollscope.figures.returns import PolicyReturns, returns_against_step, returns_by_policy
from rollscope.files import PathLike
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.workspace.episode_store import EpisodeSummary
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Pick = Literal["best", "median", "worst"]


@dataclass(frozen=True, repr=False)
class Rollout:
    """One policy's finished episodes, in seed order."""

    record: RolloutRecord
    summaries: tuple[EpisodeSummary, ...]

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
        spec = self.record.spec
        if spec is None:
            return ""
        mode = spec.policy.kind if spec.policy.kind in ("noop", "random") else spec.mode
        mode = "sampled" if mode == "sample" else mode
        return f"{mode}, ε = {spec.epsilon:g}" if spec.epsilon else mode

    @cached_property
    def mean(self) -> Estimate | None:
        """The mean return, with Student's 95% interval over episodes. None with no episode."""
        return mean_interval(self.returns) if self.summaries else None

    @cached_property
    def proof(self) -> Proof:
        """The fresh score against the one that the run logged."""
        return prove(self.record, self.summaries)

    @property
    def notes(self) -> list[str]:
        """Every assumption and caveat that belongs beside these numbers."""
        notes, count, spec = list(self.record.notes), len(self.summaries), self.record.spec
        if spec is None:
            return notes
        if count < self.record.episodes and not self.error:
            notes.append(f"Only {count} of {self.record.episodes} episodes have finished.")
        if capped := sum(summary.capped for summary in self.summaries):
            which = (
                "No episode finished: all were" if capped == count else f"{capped} of {count} episodes were"
            )
            notes.append(f"{which} capped at {spec.max_steps:,} steps, so their returns are partial.")
        if count > 1 and len({summary.fingerprint for summary in self.summaries}) == 1:
            notes.append(
                f"All {count} episodes are identical, so they count as one: nothing here depends on the seed."
            )
        if any(summary.filmed_live for summary in self.summaries):
            notes.append(
                f"{spec.env.id} does not repeat from a seed, so its frames were recorded as it ran, and "
                "another run would give other episodes."
            )
        return notes

    def episodes(self) -> list[Episode]:
        """Every step's action, reward, vector observation and policy signals."""
        return open_workspace().episodes.episodes(self.record.key, self.record.seeds)

    def episode(self, seed: int) -> Episode:
        found = open_workspace().episodes.episodes(self.record.key, range(seed, seed + 1))
        if not found:
            raise UsageError(f"{self.name} has no finished episode with seed {seed}. Pick another seed.")
        return found[0]

    def seed_of(self, pick: Pick) -> int:
        """The seed of the best, median or worst episode. Of two middle ones, the median is the lower."""
        if not self.summaries:
            raise UsageError(f"{self.name} has no finished episode. {self.error or 'Wait for its job.'}")
        ranked = np.argsort(self.returns, kind="stable")
        return self.seeds[int(ranked[{"worst": 0, "median": (len(ranked) - 1) // 2, "best": -1}[pick]])]

    def save_video(self, path: PathLike, seed: int | None = None) -> Path:
        """Film one of the scored episodes, by default the median one, as a GIF or an MP4."""
        from rollscope.api.watching import episode_track, save_tracks

        return save_tracks([episode_track(self, self.seed_of("median") if seed is None else seed)], path)

    def to_frame(self) -> "pd.DataFrame":
        return Rollouts((self,)).to_frame()

    def plot(self) -> "Figure":
        return Rollouts((self,)).plot()

    def __repr__(self) -> str:
        score = self.error or ("no episodes" if self.mean is None else number_text(self.mean.value))
        return f"<Rollout {self.id} {self.name}: {score}>"


@dataclass(frozen=True)
class Rollouts:
    """The rollouts of one request, in its order. Index it or loop over it."""

    rollouts: tuple[Rollout, ...]

    def __len__(self) -> int:
        return len(self.rollouts)

    def __iter__(self) -> Iterator[Rollout]:
        return iter(self.rollouts)

    def __getitem__(self, index: int) -> Rollout:
        return self.rollouts[index]

    def by_env(self) -> dict[str, "Rollouts"]:
        """Those with episodes, by env: returns from different envs cannot be compared."""
        envs = dict.fromkeys(rollout.env for rollout in self if rollout.env and rollout.summaries)
        return {env: Rollouts(tuple(r for r in self if r.env == env and r.summaries)) for env in envs}

    def best(self) -> Rollout:
        scored = [(rollout.mean.value, rollout) for rollout in self if rollout.mean is not None]
        if not scored:
            raise UsageError("No episode has finished, so no policy is best.")
        return max(reversed(scored), key=lambda pair: pair[0])[1]

    def headline(self) -> str:
        """One sentence for each env."""
        sentences = []
        for env, group in self.by_env().items():
            best = group.best()
            assert best.mean is not None
            score = f"{number_text(best.mean.value)} {interval_text(best.mean, 'episode')}"
            tied = sum(other.mean is not None and other.mean.value == best.mean.value for other in group)
            if len(group) == 1:
                sentences.append(f"{best.name} scores {score} on {env}.")
            elif tied > 1:
                sentences.append(f"{tied} of {len(group)} policies share the top mean on {env}: {score}.")
            else:
                among = counted(len(group), "policy", "policies")
                sentences.append(f"{best.name} leads {among} on {env} with {score}.")
        return " ".join(sentences) or "No episode has finished."

    def to_frame(self) -> "pd.DataFrame":
        """One row for each episode."""
        import pandas as pd

        columns = ["rollout", "name", "env", "algorithm", "step", "seed", "return", "length", "capped"]
        rows = [
            (
                *(rollout.id, rollout.name, rollout.env, rollout.record.algorithm, rollout.record.step),
                *(summary.seed, summary.true_return, summary.length, summary.capped, summary.success),
            )
            for rollout in self
            for summary in rollout.summaries
        ]
        return pd.DataFrame(rows, columns=[*columns, "success"])

    def table(self) -> list[dict[str, Any]]:
        """One row for each policy, with everything needed to read its score."""
        return [
            {
                "Policy": rollout.name,
                "Mean": rollout.mean and rollout.mean.value,
                "95% low": rollout.mean and rollout.mean.low,
                "95% high": rollout.mean and rollout.mean.high,
                "Logged": rollout.proof.logged and rollout.proof.logged.value,
                "Against log": rollout.proof.verdict,
                "Episodes": len(rollout.summaries),
                "Mean length": float(np.mean(rollout.lengths)) if rollout.summaries else None,
                "Env": rollout.env,
                "Actions": rollout.actions,
                "First seed": rollout.record.first_seed,
                "Notes": " ".join([*filter(None, [rollout.error]), *rollout.notes]),
                "Id": rollout.id,
            }
            for rollout in self
        ]

    def plot(
        self, by: Literal["policy", "step"] = "policy", *, marked: tuple[tuple[str, int], ...] = ()
    ) -> "Figure":
        """Every episode's return, by policy or against training step.

        Args:
            marked: the (rollout id, seed) of episodes to draw a ring around.
        """
        groups = self.by_env()
        if len(groups) != 1:
            raise UsageError(
                f"A chart needs episodes from one env; these come from {len(groups)}. Use `.by_env()` first."
            )
        rows = [_as_returns(rollout) for group in groups.values() for rollout in group]
        return (returns_against_step if by == "step" else returns_by_policy)(rows, marked)


def _as_returns(rollout: Rollout) -> PolicyReturns:
    assert rollout.mean is not None
    return PolicyReturns(
        id=rollout.id,
        name=rollout.name,
        series=rollout.record.algorithm or rollout.policy,
        run=rollout.record.run,
        step=rollout.record.step,
        seeds=rollout.seeds,
        returns=rollout.returns,
        capped=[summary.capped for summary in rollout.summaries],
        mean=rollout.mean,
        logged=rollout.proof.logged.value if rollout.proof.logged else None,
    )
