"""What a reward looks at: how much it changes when one part of its input is taken away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.learning.episode_sets import Transitions, stream_transitions
from rollscope.rewards.auditing.audit import Audit
from rollscope.rewards.auditing.scores import call_with_rewards
from rollscope.rewards.models.reward import Reward
from rollscope.specs import EnvSpec
from rollscope.views.display import checked_place

_PATCH, _STRIDE = 6, 3
_BACKGROUND_EPISODES, _BACKGROUND_STEPS = 16, 64
_OBSERVATION_NAMES = {
    "Pendulum": ("cos θ (height)", "sin θ (side)", "angular velocity"),
    "CartPole": ("cart position", "cart velocity", "pole angle", "pole velocity"),
    "Acrobot": ("cos θ₁", "sin θ₁", "cos θ₂", "sin θ₂", "speed of θ₁", "speed of θ₂"),
    "MountainCar": ("position", "velocity"),
    "MountainCarContinuous": ("position", "velocity"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Occlusion:
    frame: Array
    """uint8 [84, 84]: the newest frame, as the reward saw it."""
    effects: Array
    """[84, 84]: the reward minus the reward with the patches over that pixel blanked."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Attribution:
    names: tuple[str, ...]
    values: Array
    effects: Array
    """The reward minus its mean with that input swapped for its values at other steps."""


def explain(audit: Audit, episode: int, step: int) -> Occlusion | Attribution:
    """A heat map for frames, and an effect per input for vectors."""
    chosen = audit.episodes[checked_place("episode", episode, len(audit.episodes))]
    step, own = checked_place("step", step, chosen.length), chosen.of.episodes
    shape = own.observation_shape
    alike = [one.episode for one in audit.episodes if one.of.episodes.observation_shape == shape]
    background = alike[:: -(-len(alike) // _BACKGROUND_EPISODES)]
    return call_with_rewards(_explain, [audit.reward], chosen.episode, own.env, step, background)


def _explain(
    rewards: Sequence[Reward], episode: Episode, env: EnvSpec | None, step: int, background: Sequence[Episode]
) -> Occlusion | Attribution:
    moment = transition_at(episode, env, step)
    if moment.states.ndim > 2:
        return occlusion(rewards[0], moment)
    others = Transitions.join([steps for other in background for steps in stream_transitions(other, env)])
    return feature_attribution(rewards[0], moment, others, env.id if env else None)


def transition_at(episode: Episode, env: EnvSpec | None, step: int) -> Transitions:
    blocks = stream_transitions(episode, env)
    while step >= len(block := next(blocks)):
        step -= len(block)
    return block.take(slice(step, step + 1))


def occlusion(reward: Reward, moment: Transitions) -> Occlusion:
    """Patches are blanked in all four frames, with the frame's commonest shade: its background."""
    shown = moment.next_states if reward.inputs is None else reward.inputs.masked(moment.next_states)
    background = np.bincount(moment.next_states.ravel()).argmax()
    corners = range(0, shown.shape[1] - _PATCH + 1, _STRIDE)
    whole = reward.of(moment)[0]
    effects, covers = np.zeros(shown.shape[1:3]), np.zeros(shown.shape[1:3])
    for top in corners:
        row = moment.take(np.zeros(len(corners), dtype=int))
        for index, left in enumerate(corners):
            for frames in (row.states, row.next_states):
                frames[index, top : top + _PATCH, left : left + _PATCH] = background
        for left, effect in zip(corners, whole - reward.of(row), strict=True):
            effects[top : top + _PATCH, left : left + _PATCH] += effect
            covers[top : top + _PATCH, left : left + _PATCH] += 1
    return Occlusion(frame=shown[0, :, :, -1], effects=effects / covers)


def feature_attribution(
    reward: Reward, moment: Transitions, background: Transitions, env: str | None
) -> Attribution:
    """Each observation entry, then the action if the reward can read it."""
    rows = np.linspace(0, len(background) - 1, min(len(background), _BACKGROUND_STEPS))
    others = background.take(rows.astype(int))
    size, whole = moment.states.shape[1], reward.of(moment)[0]
    known = _OBSERVATION_NAMES.get((env or "").partition("-v")[0], ())
    names = list(known if len(known) == size else (f"observation {index}" for index in range(size)))
    values, effects = moment.states[0].tolist(), []
    for column in range(size):
        changed = moment.take(np.zeros(len(others), dtype=int))
        changed.states[:, column] = others.states[:, column]
        changed.next_states[:, column] = others.next_states[:, column]
        effects.append(whole - reward.of(changed).mean())
    if reward.inputs is None or reward.inputs.action_size:
        other_actions = others.actions.reshape(len(others), -1)
        for column, value in enumerate(moment.actions.ravel()):
            changed = moment.take(np.zeros(len(others), dtype=int))
            changed.actions.reshape(len(others), -1)[:, column] = other_actions[:, column]
            effects.append(whole - reward.of(changed).mean())
            names.append(f"action {column}" if moment.actions.size > 1 else "action")
            values.append(value)
    return Attribution(names=tuple(names), values=np.array(values), effects=np.array(effects))
