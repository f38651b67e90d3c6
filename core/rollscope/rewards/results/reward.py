"""An opened reward, which can show how it was learned."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.files import PathLike, existing_path
from rollscope.formats.reward_files.fitted import METHOD_NAMES, FitRecord
from rollscope.formats.reward_files.noise_tables import read_noise_table
from rollscope.rewards.charts.training import learning_curves, return_against_noise
from rollscope.rewards.model import Reward
from rollscope.rewards.spec import Transform
from rollscope.views.choices import chosen_view
from rollscope.views.display import Displayed

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class OpenedReward(Displayed):
    """Call it with batches of states, actions and next states to get a reward for each."""

    _reward: Reward

    def __call__(self, states: Array, actions: Array, next_states: Array) -> Array:
        return self._reward(states, actions, next_states)

    @property
    def name(self) -> str:
        return self._reward.name

    @property
    def env(self) -> str | None:
        """The env that it was made for, where that is known."""
        return self._reward.env

    @property
    def transform(self) -> Transform:
        return self._reward.transform

    @property
    def notes(self) -> list[str]:
        return list(self._reward.notes)

    def headline(self) -> str:
        if (record := self._reward.record) is None or record.held_out_accuracy is None:
            origin = "was not fitted here" if record is None else "was not fitted to rankings"
            return f"{self.name} {origin}, so it has no training record."
        ranked = "noisy clones of " * (record.method == "drex")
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
        views = {
            "training": lambda: learning_curves(self._fit().history),
            "noise": lambda: return_against_noise(
                self._fit().returns_by_noise if table is None else read_noise_table(existing_path(table))
            ),
        }
        return chosen_view(view, views)

    def _fit(self) -> FitRecord:
        if self._reward.record is None:
            raise UsageError(self.headline())
        return self._reward.record

    def shown_parts(self) -> list[Any]:
        return [self.plot()] if self._reward.record and self._reward.record.history else []
