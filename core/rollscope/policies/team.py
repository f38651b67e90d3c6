"""A team as one policy over the joint observation and action."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rollscope.envs.teams.protocol import JointSpaces
from rollscope.episode import Array
from rollscope.errors import EpisodeError
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.policies.team_actors import Actor, Move, Weights, action_size, explore, forward, in_bounds


class TeamPolicy:
    """Its signals, where any actor has them:

    - `masks` [N]: each CoachReg actor's choice of mask; -1 for other actors.
    - `coach_mask`: the mask that the coach would have them all use. It has no say in the actions.
    - `predictions` [N, N, size]: what TeamReg actor i expects agent j to do, as an action or as
      probabilities; [i, i] is its own. NaN for other actors, and beyond an agent's action size.

    Args:
        noise: the scale of training's exploration noise. Given one, even 0, the team samples.
    """

    def __init__(
        self,
        actors: Sequence[Actor],
        joint: JointSpaces,
        *,
        coach: Weights | None = None,
        noise: float | None = None,
    ) -> None:
        self._actors, self._joint, self._coach, self._noise = actors, joint, coach, noise
        self.batch_size = 4 if any(actor.encoder for actor in actors) else 32

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        assert isinstance(step.observations, np.ndarray)
        observations, drift = self._joint.split_observations(step.observations), None
        if self._noise is None:
            draws = None if step.greedy else step
            moves = [actor.move(seen, draws) for actor, seen in zip(self._actors, observations, strict=True)]
        else:
            drift = None if step.state is None else step.state * ~step.starts[:, None]
            moves, drift = explore(self._actors, observations, step, drift, self._noise)
        if any(np.isnan(move.outputs).any() for move in moves):
            # A discrete choice among NaNs would pass for action 0.
            raise EpisodeError("An agent's network gives NaN, so it has diverged. Use an earlier model.")
        actions = self._joint.join_actions([move.action for move in moves])
        return PolicyOutput(actions=actions, signals=self._signals(moves), state=drift)

    def _signals(self, moves: Sequence[Move]) -> dict[str, Array]:
        signals = {}
        if any(move.mask is not None for move in moves):
            masks = [np.full(len(move.code), -1) if move.mask is None else move.mask for move in moves]
            signals["masks"] = np.stack(masks, axis=1).astype(np.int16)
        if self._coach is not None:
            everything = np.concatenate([move.features for move in moves], axis=1)
            signals["coach_mask"] = forward(self._coach, everything).argmax(axis=1).astype(np.int16)
        if any(actor.heads > 1 for actor in self._actors):
            signals["predictions"] = self._predictions(moves)
        return signals

    def _predictions(self, moves: Sequence[Move]) -> Array:
        count, sizes = len(moves), [action_size(actor.space) for actor in self._actors]
        predictions = np.full((len(moves[0].code), count, count, max(sizes)), np.nan, np.float32)
        for seat, (actor, move) in enumerate(zip(self._actors, moves, strict=True)):
            # In another seat than it trained in, an actor's heads are about other agents.
            if actor.heads != count or actor.own_head != seat:
                continue
            for other, space in enumerate(self._joint.action_spaces):
                outputs = move.outputs[:, : sizes[other], other]
                if outputs.shape[1] == sizes[other]:
                    predictions[:, seat, other, : sizes[other]] = (
                        _softmax(outputs)
                        if isinstance(space, spaces.Discrete)
                        else in_bounds(np.tanh(outputs), space)
                    )
        return predictions


def _softmax(logits: Array) -> Array:
    powers: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
