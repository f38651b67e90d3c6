"""BabyAI's scripted expert. It plans on the level itself, not on observations."""

from functools import partial
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import EpisodeError, MismatchError, describe_error, missing_extra
from rollscope.policies.protocol import PolicyInput, PolicyOutput, RunningEnv

_MOST_SUBGOALS_A_STEP = 200


class _Subgoals(list[Any]):
    """On some missions the bot plans in a circle, and would never return."""

    added = 0

    def append(self, subgoal: Any) -> None:
        self.added += 1
        if self.added > _MOST_SUBGOALS_A_STEP:
            raise RuntimeError("its plan goes round in a circle")
        super().append(subgoal)


def _mark_seen(seen: Array, running: RunningEnv) -> None:
    """Add the visible cells to the bot's map. Its own way draws the view again, a quarter of all its work."""
    env, (across, back) = running.env, running.observation["image"][..., 0].nonzero()
    ahead, aside = env.agent_view_size - 1 - back, across - env.agent_view_size // 2
    x, y = (env.agent_pos + np.outer(ahead, env.dir_vec) + np.outer(aside, env.right_vec)).T
    inside = (x >= 0) & (x < env.width) & (y >= 0) & (y < env.height)
    seen[x[inside], y[inside]] = True


class BotPolicy:
    needs_envs = True

    def __init__(self) -> None:
        try:
            from minigrid.utils.baby_ai_bot import BabyAIBot
        except ImportError as error:
            raise missing_extra("The BabyAI bot", "babyai") from error
        self._make_bot = BabyAIBot

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        bots: dict[int, Any] = step.state or {}
        actions = np.zeros(len(step.rngs), dtype=np.int64)
        for row, running in step.envs.items():
            if not hasattr(running.env, "instrs"):
                raise MismatchError("The bot plays BabyAI levels only. Choose one, or another policy.")
            try:
                if step.starts[row]:
                    bots[row] = self._make_bot(running.env)
                    bots[row].stack = _Subgoals(bots[row].stack)
                bots[row].stack.added = 0
                bots[row]._process_obs = partial(_mark_seen, bots[row].vis_mask, running)  # noqa: SLF001
                # It is told what was really done, so that it recovers from a random action.
                actions[row] = bots[row].replan(running.last_action)
            except Exception as error:
                cause = describe_error(error).rstrip(": ")
                raise EpisodeError(f"The bot cannot solve '{running.env.mission}' ({cause}).") from error
        return PolicyOutput(actions=actions, state=bots)
