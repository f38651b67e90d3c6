"""A team's curves: each agent's reward, its masks, and what its teammates expected it to do."""

import numpy as np

from rollscope.envs.teams.canvas import agent_colour
from rollscope.envs.teams.protocol import AGENT_REWARDS
from rollscope.episode import Array, Episode
from rollscope.views.player.tracks import Curve
from rollscope.views.theme import NEUTRAL

_MOST_AGENTS = 8
_MOST_PREDICTION_PANELS = 8


def is_team_episode(episode: Episode) -> bool:
    return AGENT_REWARDS in episode.signals


def team_curves(episode: Episode) -> list[Curve]:
    """An agent's curves have the colour that it has in the film."""
    rewards = episode.signals[AGENT_REWARDS]
    actions = _actions_by_agent(episode)
    return [
        *_by_agent("Reward", rewards),
        *_masks(episode),
        *(_predictions(episode, actions) or _actions(actions)),
    ]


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


def _actions(actions: list[Array]) -> list[Curve]:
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
