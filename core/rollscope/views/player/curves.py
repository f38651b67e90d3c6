"""The curves that an episode brings by itself."""

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.stats.calibration import Critic, discounted_returns
from rollscope.views.player.team_curves import is_team_episode, team_curves
from rollscope.views.player.tracks import Curve
from rollscope.views.theme import PREDICTED_COLOUR, TRUE_COLOUR

_MOST_LINES = 8


def episode_curves(episode: Episode, critic: Critic | None = None) -> list[Curve]:
    """The true reward first, where there is one; then value, actions and whatever else the policy gave."""
    if is_team_episode(episode):
        return team_curves(episode)
    curves, signals = [], dict(episode.signals)
    if episode.rewards is not None:
        curves.append(Curve(panel="Reward", values=episode.rewards, colour=TRUE_COLOUR))
    if (value := signals.pop("value", None)) is not None:
        curves.append(Curve(panel="Value", label="predicted", values=value.ravel(), colour=PREDICTED_COLOUR))
        if critic is not None and episode.rewards is not None:
            followed = discounted_returns(episode, critic)
            curves.append(Curve(panel="Value", label="realised", values=followed, colour=TRUE_COLOUR))
    curves += _lines("Action", episode.actions)
    for name, values in signals.items():
        curves += _lines(name.replace("_", " ").capitalize(), values)
    return curves


def _lines(panel: str, values: Array) -> list[Curve]:
    columns = values.reshape(len(values), -1).T
    shown = np.arange(len(columns))
    if len(columns) > _MOST_LINES:
        shown = np.sort(np.argsort(-np.abs(columns).mean(axis=1), kind="stable")[:_MOST_LINES])
        panel = f"{panel} (largest {_MOST_LINES} of {len(columns)})"
    return [
        Curve(
            panel=panel,
            label=f"{index}:" if len(columns) > 1 else "",
            values=columns[index],
            stepped=values.dtype.kind != "f",
        )
        for index in shown
    ]
