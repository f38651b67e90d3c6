"""The usual Atari pipeline, driving the emulator directly, on emulators that are kept between episodes."""

from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.atari import AtariFrames, is_atari
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import make_base_env
from rollscope.episode import Array
from rollscope.specs import EnvSpec, Json, WrapperSpec

STACK = 4
_FRAME_STACKS = (
    WrapperSpec(name="frame_stack", kwargs={"n_stack": STACK}),
    WrapperSpec(name="frame_stack", kwargs={"n_stack": STACK, "padding": "first"}),
)
_HARMLESS_ARGUMENTS = {"repeat_action_probability", "frameskip", "full_action_space", "mode", "difficulty"}


def pipeline_arguments(spec: EnvSpec) -> Json | None:
    """Those of `AtariFrames`, if the spec is just that and a stack of four frames around a plain game."""
    if spec.wrappers == (WrapperSpec(name="baselines_atari"),):
        arguments: Json = {"terminal_on_life_loss": False}
    elif len(spec.wrappers) == 2 and spec.wrappers[0].name == "atari" and spec.wrappers[1] in _FRAME_STACKS:
        arguments = spec.wrappers[0].kwargs
    else:
        return None
    registration = find_registration(spec.id)
    settings = {**registration.kwargs, **spec.kwargs}
    is_plain = (
        is_atari(spec.id)
        and spec.kwargs.keys() <= _HARMLESS_ARGUMENTS
        and registration.max_episode_steps is None
        and settings.get("obs_type", "rgb") == "rgb"
        and isinstance(settings.get("frameskip"), int)
        and not (settings.get("continuous") or settings.get("sound_obs"))
    )
    return arguments if is_plain else None


class DirectFrames(AtariFrames):
    """Reads only the screens that are used, and pays what the game does beneath its wrappers."""

    def __init__(self, spec: EnvSpec) -> None:
        self._cartridge = _Cartridge(make_base_env(spec).unwrapped)
        super().__init__(self._cartridge, **(pipeline_arguments(spec) or {}))
        self._screens = np.zeros((2, *self._game.observation_space.shape), np.uint8)
        self._frame_limit = self._game.ale.getInt("max_num_frames_per_episode") or np.inf

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        frame, _, terminated, truncated, info = super().step(action)
        reward, self._cartridge.unread_reward = self._cartridge.unread_reward, 0.0
        return frame, reward, terminated, truncated, info

    def _hold(self, action: Any, frames: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        game, ale, screens = self._game, self._game.ale, []
        # A lost game's last screens are never looked at, but those at the time limit are valued.
        may_be_cut = ale.getEpisodeFrameNumber() + frames * game._frameskip >= self._frame_limit
        for frame in range(frames):
            if not self._stickiness or game.np_random.random() >= self._stickiness:
                self._last_action = action
            for _ in range(game._frameskip):
                self._cartridge.unread_reward += ale.act(game._action_set[self._last_action], 1.0)
            is_over = ale.game_over()
            if is_over or may_be_cut or frame >= frames - 2:
                screens.append(self._screens[frame % 2])
                ale.getScreenRGB(screens[-1])
            if is_over:
                break
        brighter = np.maximum(screens[-1], screens[-2:][0])
        return brighter, 0.0, ale.game_over(with_truncation=False), ale.game_truncated(), {}


class _Cartridge(gym.Wrapper[Any, Any, Any, Any]):
    """A seeded reset loads the cartridge again, which takes as long as 300 steps. The emulator's own
    generator only drives sticky actions, so without those, restoring the loaded state does the same."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.unread_reward = 0.0
        self._game = game
        is_sticky = game.ale.getFloat("repeat_action_probability") > 0
        self._loaded = None if is_sticky else game.clone_state(include_rng=True)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.unread_reward = 0.0
        if seed is None or self._loaded is None:
            return self._game.reset(seed=seed, options=options)
        self._game.seed_game(seed)
        self._game.restore_state(self._loaded)
        return self._game.reset(options=options)
