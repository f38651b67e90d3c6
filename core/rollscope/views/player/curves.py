"""The curves that an episode brings by itself."""

import re
from collections.abc import Mapping

import numpy as np

from rollscope.envs.teams.canvas import agent_colour
from rollscope.envs.teams.protocol import AGENT_REWARDS
from rollscope.episode import Array, Episode
from rollscope.info_kinds import LEFT_OVER, reward_terms
from rollscope.stats.calibration import Critic, discounted_returns
from rollscope.views.player.tracks import Curve
from rollscope.views.theme import NEUTRAL, PALETTE, PREDICTED_COLOUR, TRUE_COLOUR

_MOST_LINES = 8
_MOST_INFO_PANELS = 8
_MOST_AGENTS = 8
_MOST_PREDICTION_PANELS = 8


def episode_curves(episode: Episode, critic: Critic | None = None) -> list[Curve]:
    """The true reward first, where there is one; then its terms, value, actions, and the other numbers."""
    if AGENT_REWARDS in episode.signals:
        return team_curves(episode)
    curves, signals = [], dict(episode.signals)
    if episode.rewards is not None:
        curves.append(Curve(panel="Reward", values=episode.rewards, colour=TRUE_COLOUR))
    terms = reward_terms(episode)
    curves += _stack(terms, episode.info or {}) if terms else []
    if (value := signals.pop("value", None)) is not None:
        curves.append(Curve(panel="Value", label="predicted", values=value.ravel(), colour=PREDICTED_COLOUR))
        if critic is not None and episode.rewards is not None:
            followed = discounted_returns(episode, critic)
            curves.append(Curve(panel="Value", label="realised", values=followed, colour=TRUE_COLOUR))
    curves += _lines("Action", episode.actions)
    for name, values in signals.items():
        curves += _lines(name.replace("_", " ").capitalize(), values)
    others = {name: values for name, values in (episode.info or {}).items() if name not in terms}
    varying = [name for name, values in others.items() if np.ma.is_masked(values) or np.ptp(values + 0.0)]
    for name in varying[:_MOST_INFO_PANELS]:
        values = np.ma.filled(others[name].astype(float), np.nan)
        is_stepped = others[name].dtype == bool or np.ma.is_masked(others[name])
        curves.append(Curve(panel=f"info: {name}", values=values, stepped=bool(is_stepped)))
    return curves


def _stack(terms: dict[str, Array], info: Mapping[str, Array]) -> list[Curve]:
    """The steadiest lies next to zero, where a bonus for merely being there is plain to see."""
    ranked = sorted(
        (name for name in terms if name != LEFT_OVER), key=lambda name: -np.abs(terms[name]).sum()
    )
    shown = [name for name in terms if name in ranked[: len(PALETTE)]]
    # What all names begin with is left out, as in `reward_run` and `reward_ctrl`.
    cuts = [found.end() for found in re.finditer(r"[._](?=[A-Za-z])", shown[0])]
    start = max((cut for cut in cuts if all(name.startswith(shown[0][:cut]) for name in shown)), default=0)
    colours = dict(zip(shown, PALETTE, strict=False))
    curves = [
        Curve(
            panel="Reward terms",
            label=f"{'' if np.array_equal(terms[name], np.ma.filled(info[name], 0)) else '-'}{name[start:]}:",
            values=terms[name],
            colour=colours[name],
            stacked=True,
        )
        for name in sorted(shown, key=lambda name: float(np.abs(np.diff(terms[name][:-1])).sum()))
    ]
    if rest := [values for name, values in terms.items() if name not in shown]:
        left = np.sum(rest, axis=0)
        curves.append(
            Curve(panel="Reward terms", label=f"{LEFT_OVER}:", values=left, colour=NEUTRAL, stacked=True)
        )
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


def team_curves(episode: Episode) -> list[Curve]:
    """Each agent's reward, masks and actions. Its curves have the colour that it has in the film."""
    actions = _actions_by_agent(episode)
    acted = _predictions(episode, actions) or _action_curves(actions)
    return [*_by_agent("Reward", episode.signals[AGENT_REWARDS]), *_masks(episode), *acted]


def _by_agent(panel: str, values: Array, *, stepped: bool = False, lane: bool = False) -> list[Curve]:
    return [
        Curve(
            panel=panel,
            label=f"agent {agent}:" if lane else f"{agent}:",
            values=own,
            colour=agent_colour(agent),
            stepped=stepped,
            lane=lane,
        )
        for agent, own in enumerate(values.T[:_MOST_AGENTS])
        if np.isfinite(own).any()
    ]


def _masks(episode: Episode) -> list[Curve]:
    if (masks := episode.signals.get("masks")) is None:
        return []
    curves = _by_agent("Masks", np.where(masks < 0, np.nan, masks), lane=True)
    if (coach := episode.signals.get("coach_mask")) is not None:
        curves.insert(0, Curve(panel="Masks", label="coach:", values=coach, colour=NEUTRAL, lane=True))
    return curves


def _actions_by_agent(episode: Episode) -> list[Array]:
    """[T, size] for each agent, or nothing where the episode does not say how the joint action divides."""
    count, joint = episode.signals[AGENT_REWARDS].shape[1], episode.actions
    # Only Rollscope's own tasks have poses, and their agents all act alike.
    if joint.shape[1] == count or episode.poses is not None:
        return np.split(joint, count, axis=1)
    if (predictions := episode.signals.get("predictions")) is None:
        return []
    sizes = np.isfinite(predictions[0]).any(axis=0).sum(axis=1)
    return np.split(joint, np.cumsum(sizes)[:-1], axis=1) if sizes.sum() == joint.shape[1] else []


def _action_curves(actions: list[Array]) -> list[Curve]:
    if not actions or len({own.shape for own in actions}) > 1:
        return []
    parts = np.stack(actions, axis=1).transpose(2, 0, 1)
    return [
        curve
        for part, values in enumerate(parts)
        for curve in _by_agent(f"Action{_part_name(part, len(parts))}", values, stepped=_is_choice(values))
    ]


def _predictions(episode: Episode, actions: list[Array]) -> list[Curve]:
    """A panel for each part of each agent's action: what it did, and dashed, what each teammate expected."""
    if (predictions := episode.signals.get("predictions")) is None:
        return []
    curves = []
    panels = [(agent, part) for agent, own in enumerate(actions) for part in range(own.shape[1])]
    for agent, part in panels[:_MOST_PREDICTION_PANELS]:
        did, stepped = actions[agent][:, part], _is_choice(actions[agent])
        panel = f"Agent {agent}'s action{_part_name(part, actions[agent].shape[1])}"
        curves.append(
            Curve(panel=panel, label="did:", values=did, colour=agent_colour(agent), stepped=stepped)
        )
        for teammate, expected in enumerate(predictions[:, :, agent].swapaxes(0, 1)[:_MOST_AGENTS]):
            if teammate != agent and np.isfinite(expected).any():
                curves.append(
                    Curve(
                        panel=panel,
                        label=f"{teammate} expected:",
                        values=np.nanargmax(expected, axis=1) if stepped else expected[:, part],
                        colour=agent_colour(teammate),
                        stepped=stepped,
                        dashed=True,
                    )
                )
    return curves


def _part_name(part: int, parts: int) -> str:
    return "" if parts == 1 else f" {'xy'[part]}" if parts == 2 else f" {part}"


def _is_choice(actions: Array) -> bool:
    return actions.dtype.kind != "f"
