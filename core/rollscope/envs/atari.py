"""The Atari pipelines. All play whole games and leave rewards unclipped."""

from typing import Any, cast

import gymnasium as gym
import numpy as np

from rollscope.envs.batch import Start
from rollscope.envs.catalog import find_registration
from rollscope.episode import Array
from rollscope.errors import MismatchError, missing_extra
from rollscope.specs import EnvSpec, WrapperSpec

NEW_LIFE = "new_life"
"""The `info` key that tells a frame stack to start afresh."""
_NOOP, _FIRE, _AFTER_FIRE = 0, 1, 2


def is_atari(env_id: str) -> bool:
    return str(find_registration(env_id).entry_point).startswith("ale_py")


def baselines_atari(env_id: str) -> EnvSpec:
    """OpenAI Baselines' pipeline, which T-REX and its successors use: uint8 [84, 84, 4], newest frame
    last, zeros in the older slots after a reset, and nothing done when a life is lost."""
    return EnvSpec(id=env_id, wrappers=(WrapperSpec(name="baselines_atari"),))


def cleanrl_atari_wrappers() -> tuple[WrapperSpec, ...]:
    """CleanRL's pipeline. It repeats each action four times, whatever the env does itself."""
    return (
        WrapperSpec(name="atari", kwargs={"resize_first": True}),
        WrapperSpec(name="frame_stack", kwargs={"n_stack": 4, "padding": "first"}),
    )


def skips_frames(spec: EnvSpec) -> bool:
    """Whether the bare env repeats each action, as `ALE/Pong-v5` does."""
    return bool({**find_registration(spec.id).kwargs, **spec.kwargs}.get("frameskip") != 1)


def sb3_atari_wrappers(
    spec: EnvSpec, stack: int = 4, *, always_skip: bool = False
) -> tuple[WrapperSpec, ...]:
    """Stable-Baselines3's pipeline, skipping frames only where the env does not do so itself.

    `always_skip` skips them there too, as `make_atari_env` does.
    """
    kwargs = {"frame_skip": 1} if skips_frames(spec) and not always_skip else {}
    frames = WrapperSpec(name="atari", kwargs=kwargs)
    return (frames, WrapperSpec(name="frame_stack", kwargs={"n_stack": stack})) if stack > 1 else (frames,)


class AtariFrames(gym.Wrapper[Array, Any, Array, Any]):
    """Random no-ops and FIRE at reset, repeated actions, and small grey frames [size, size, 1].

    The arguments are those of Stable-Baselines3's `AtariWrapper`, which cannot be imported without
    torch. With `terminal_on_life_loss`, training reset these wrappers at each lost life, so the agent
    never had to serve the ball itself. The same is done here, but the game goes on. `resize_first`
    shrinks a frame before it turns it grey, as CleanRL does, which rounds differently.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        action_repeat_probability: float = 0.0,
        resize_first: bool = False,
    ) -> None:
        super().__init__(env)
        try:
            import cv2
        except ImportError as error:
            raise missing_extra("Atari preprocessing", "atari") from error
        cv2.setNumThreads(0)
        self._cv2 = cv2
        self._game = cast("Any", env.unwrapped)
        if not hasattr(self._game, "ale") or len(env.observation_space.shape or ()) != 3:
            raise MismatchError(
                f"This agent needs the colour screen of an Atari game, but the env observes "
                f"{env.observation_space.shape}. Choose an Atari env."
            )
        if not (0 <= noop_max <= 1000 and 1 <= frame_skip <= 100 and 1 <= screen_size <= 1024):
            raise ValueError("noop_max, frame_skip or screen_size is out of range")
        self._noop_max = noop_max
        self._frame_skip = frame_skip
        self._size = screen_size
        self._resize_first = resize_first
        self._restarts_lives = terminal_on_life_loss
        self._stickiness = action_repeat_probability
        self._opening = (_FIRE, _AFTER_FIRE) if "FIRE" in self._game.get_action_meanings() else ()
        self._last_action = _NOOP
        self._lives = 0
        self.observation_space = gym.spaces.Box(0, 255, (screen_size, screen_size, 1), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        screen, info = self.env.reset(seed=seed, options=options)
        self._last_action = _NOOP
        noops = self._game.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0
        for action, frames in [(_NOOP, 1)] * noops + [(press, self._frame_skip) for press in self._opening]:
            screen, _, terminated, truncated, info = self._hold(action, frames)
            if terminated or truncated:
                screen, info = self.env.reset()
        self._lives = self._game.ale.lives()
        return self._shrink(screen), info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        screen, reward, terminated, truncated, info = self._hold(action, self._frame_skip)
        if self._restarts_lives and 0 < self._game.ale.lives() < self._lives:
            for press in (_NOOP, *self._opening):
                if not (terminated or truncated):
                    screen, more, terminated, truncated, info = self._hold(press, self._frame_skip)
                    reward += more
            info = {**info, NEW_LIFE: True}
        self._lives = self._game.ale.lives()
        return self._shrink(screen), reward, terminated, truncated, info

    def _hold(self, action: Any, frames: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """The brighter of the last two screens, since some sprites are drawn on alternate frames."""
        screens, total = [], 0.0
        for _ in range(frames):
            if not self._stickiness or self._game.np_random.random() >= self._stickiness:
                self._last_action = action
            screen, reward, terminated, truncated, info = self.env.step(self._last_action)
            screens.append(screen)
            total += float(reward)
            if terminated or truncated:
                break
        return np.maximum(screens[-1], screens[-2:][0]), total, terminated, truncated, info

    def _shrink(self, screen: Array) -> Array:
        cv2, size = self._cv2, (self._size, self._size)
        small: Array
        if self._resize_first:
            small = cv2.cvtColor(cv2.resize(screen, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)
        else:
            small = cv2.resize(cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        return np.asarray(small)[:, :, None]
