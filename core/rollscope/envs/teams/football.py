"""Google Research Football's `academy_3_vs_1_with_keeper`: three attackers, a defender and a keeper.

`simple37` is `simple115` without its absent players and game modes. Films show the pitch from above and
need no GL. Their colours follow the player that the game hands each agent, and a teammate whom nobody
controls is white.
"""

import contextlib
import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.batch import unbounded_box
from rollscope.envs.packages import GFOOTBALL
from rollscope.envs.teams.frames import FRAMES_PER_SECOND, draw_pitch, pitch_pose
from rollscope.envs.teams.options import FOOTBALL, FootballOptions
from rollscope.envs.teams.parallel import SeededParallelEnv, Start, Step
from rollscope.episode import Array

_ATTACKERS = ("attacker_0", "attacker_1", "attacker_2")
_ACTIONS = 19
# What is left of simple115 without the absent players and the game modes.
_SIMPLE37 = np.r_[0:24, 88:101]
_OBSERVATIONS: dict[str, spaces.Box] = {
    "simple37": unbounded_box(len(_SIMPLE37)),
    "simple115": unbounded_box(115),
    "extracted": spaces.Box(0, 255, (72, 96, 16), np.uint8),
}


class FootballEnv(SeededParallelEnv):
    """Each attacker is paid 1 for a goal. A goal, a lost ball or a ball out of play ends the episode."""

    metadata = {"name": FOOTBALL, "render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}  # noqa: RUF012
    max_cycles = 400

    def __init__(self, options: FootballOptions, render_mode: str | None, dump_folder: Path | None) -> None:
        self._options, self._dump_folder, self.render_mode = options, dump_folder, render_mode
        self.possible_agents = list(_ATTACKERS)
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(_ATTACKERS, _OBSERVATIONS[options.representation])
        self.action_spaces = {agent: spaces.Discrete(_ACTIONS) for agent in _ATTACKERS}
        self.poses: list[Array] = []
        self._game: Any = None
        self._episodes = 0

    def reset(self, seed: int | None = None, options: Any = None) -> Start:
        if self._game is None:  # An engine is slow to start, and many envs are made only for their spaces.
            self._game = _start_game(self._options.representation)
        every, game_seed = self._options.dump_freq, int(self._episode_rng(seed).integers(2**31))
        dumps = self._dump_folder is not None and every > 0 and self._episodes % every == 0
        self._episodes += 1
        # The game has no public way to change these between episodes.
        self._game.unwrapped._config.update(  # noqa: SLF001
            {
                "game_engine_random_seed": game_seed,
                # Left alone, the game keeps the side that moves first from an earlier episode.
                "reverse_team_processing": bool(game_seed % 2),
                "dump_full_episodes": dumps,
                "tracesdir": str(self._dump_folder),
            }
        )
        views = self._game.reset()
        self.agents, self.poses = self.possible_agents[:], [pitch_pose(self._game.unwrapped.observation())]
        return self._by_agent(views), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Step:
        views, rewards, done, _ = self._game.step([int(actions[agent]) for agent in _ATTACKERS])
        facts = self._game.unwrapped.observation()
        # When play stops, the game has already lined the players up for the restart.
        self.poses.append(self.poses[-1] if facts[0]["game_mode"] else pitch_pose(facts))
        out_of_time = bool(done and facts[0]["steps_left"] <= 0 and not rewards[0])
        if done:
            self.agents = []
        return (
            self._by_agent(views),
            dict(zip(_ATTACKERS, rewards.tolist(), strict=True)),
            dict.fromkeys(_ATTACKERS, done and not out_of_time),
            dict.fromkeys(_ATTACKERS, out_of_time),
            {agent: {"is_success": bool(rewards[0] > 0)} for agent in _ATTACKERS},
        )

    def render(self) -> Array | None:
        return draw_pitch(np.array(self.poses)) if self.render_mode else None

    def close(self) -> None:
        if self._game is not None:
            self._game.close()
        self._game = None

    def _by_agent(self, views: Array) -> dict[str, Array]:
        shown = views[:, _SIMPLE37] if self._options.representation == "simple37" else views
        return dict(zip(_ATTACKERS, shown, strict=True))


def _start_game(representation: str) -> Any:
    if not GFOOTBALL.installed:
        raise GFOOTBALL.missing(FOOTBALL)
    with contextlib.redirect_stderr(io.StringIO()):  # gym announces that it is no longer maintained.
        from gfootball.env import create_environment

    minimaps = representation == "extracted"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return create_environment(
            env_name="academy_3_vs_1_with_keeper",
            representation="extracted" if minimaps else "simple115",
            stacked=minimaps,
            rewards="scoring",
            number_of_left_players_agent_controls=len(_ATTACKERS),
        )
