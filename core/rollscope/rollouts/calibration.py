"""Does a policy's critic predict the returns that it really gets?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.rollouts.charts import value_against_return
from rollscope.stats.calibration import discounted_returns, observed_steps
from rollscope.stats.intervals import Estimate, student_interval
from rollscope.wording import counted, number_text
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_MOST_EPISODES = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """One entry in each array for every step that was compared."""

    record: RolloutRecord
    seeds: Array
    steps: Array
    predicted: Array
    realised: Array
    bias: Estimate
    """Predicted minus realised. Steps of an episode are not independent, so the unit is the episode."""
    notes: tuple[str, ...]

    def headline(self) -> str:
        bias, episodes = self.bias, counted(self.bias.n, "episode")
        if bias.low is not None and bias.high is not None and bias.low <= 0 <= bias.high:
            return (
                f"The critic of {self.record.name} shows no clear bias: {number_text(bias.value)} "
                f"({number_text(bias.low)} to {number_text(bias.high)}, {episodes})."
            )
        if bias.high is None:
            return f"One episode cannot show whether the critic of {self.record.name} is biased."
        way = "overestimates" if bias.value > 0 else "underestimates"
        reach = f" ± {number_text(bias.high - bias.value)}"
        return (
            f"The critic of {self.record.name} {way} the discounted return by "
            f"{number_text(abs(bias.value))}{reach} on average ({episodes})."
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {"seed": self.seeds, "step": self.steps, "predicted": self.predicted, "realised": self.realised}
        )

    def plot(self) -> "Figure":
        series = self.record.algorithm or self.record.name
        return value_against_return(
            self.record.id, series, self.seeds, self.steps, self.predicted, self.realised
        )


def calibration(record: RolloutRecord, finished: int) -> Calibration:
    """Value estimates against discounted returns, with the run's own discount and reward scaling."""
    episodes = open_workspace().episodes.episodes(record.key, record.seeds[:_MOST_EPISODES])
    if (critic := record.critic) is None or not episodes or "value" not in episodes[0].signals:
        raise UsageError(
            f"{record.name} has no value estimate, or its discount is unknown. Pick a policy with a critic."
        )
    scaled = (
        "" if critic.reward_scale == 1 else f", rewards scaled by {critic.reward_scale:.3g} as in training"
    )
    notes = [f"Discount {critic.gamma:g}{scaled}."]
    if len(episodes) < finished:
        notes.append(f"These are the first {len(episodes):,} of its {finished:,} episodes.")
    kept = [observed_steps(episode, critic.gamma) for episode in episodes]
    if not any(mask.any() for mask in kept):
        kept = [np.ones_like(mask) for mask in kept]
        notes.append("Episodes are short for this discount, so each return ends in the critic's own guess.")
    elif not all(mask.all() for mask in kept):
        notes.append("Steps just before a time limit are left out: their returns were not seen.")
    if record.spec is not None and (record.spec.mode == "greedy" or record.spec.epsilon):
        notes.append(f"The critic learned from exploratory actions; these were {record.actions}.")

    parts = [
        (
            np.full(mask.sum(), episode.seed),
            np.flatnonzero(mask),
            episode.signals["value"].reshape(-1)[mask],
            discounted_returns(episode, critic)[mask],
        )
        for episode, mask in zip(episodes, kept, strict=True)
        if mask.any()
    ]
    seeds, steps, predicted, realised = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Calibration(
        record=record,
        seeds=seeds,
        steps=steps,
        predicted=predicted,
        realised=realised,
        bias=student_interval([np.mean(values - returns) for _, _, values, returns in parts]),
        notes=(*notes, *filter(None, [critic.caveat])),
    )
