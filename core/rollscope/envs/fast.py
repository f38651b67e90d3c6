"""Quicker ways to step some well-known envs. Each gives the same episodes as the env that it stands for."""

import importlib.util
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from rollscope.envs.atari import AtariFrames, is_atari
from rollscope.envs.batch import Outcome, Simulations
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import make_base_env
from rollscope.episode import Array
from rollscope.specs import EnvSpec, Json, Variation, WrapperSpec

STACK = 4
ALE_INFO = ("lives", "episode_frame_number", "frame_number")
_FRAME_STACKS = (
    WrapperSpec(name="frame_stack", kwargs={"n_stack": STACK}),
    WrapperSpec(name="frame_stack", kwargs={"n_stack": STACK, "padding": "first"}),
)
_HARMLESS_ARGUMENTS = {"repeat_action_probability", "frameskip", "full_action_space", "mode", "difficulty"}
Simulator = Literal["arrays", "mujoco-batch", "ale-direct"]
_CLASSIC, _MUJOCO = "gymnasium.envs.classic_control", "gymnasium.envs.mujoco"
_PROBE_STEPS = 40
_ALONG_X, _IN_PLANE = (
    "x_position x_velocity",
    "x_position y_position distance_from_origin x_velocity y_velocity",
)
_UPRIGHT = "x_position z_distance_from_origin x_velocity reward_forward reward_ctrl reward_survive"
_REPORTED = {
    "half_cheetah_v4": f"{_ALONG_X} reward_run reward_ctrl",
    "half_cheetah_v5": f"{_ALONG_X} reward_forward reward_ctrl",
    "swimmer_v4": f"reward_fwd reward_ctrl {_IN_PLANE} forward_reward",
    "swimmer_v5": f"{_IN_PLANE} reward_forward reward_ctrl",
    **dict.fromkeys(("hopper_v4", "walker2d_v4"), _ALONG_X),
    **dict.fromkeys(("hopper_v5", "walker2d_v5"), _UPRIGHT),
}
"""The names in each env's `info`, in its order."""


class _ClassicBatch:
    """A film replays the actions in Gymnasium's own env, and these systems amplify rounding. So each formula
    keeps Gymnasium's order of operations and its precision, and the states agree to the last bit."""

    has_success = False
    state_size: int

    def __init__(self, env: Any, count: int) -> None:
        """`env` is the bare Gymnasium env. It supplies the constants and the start states."""
        self.count = count
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env = env
        self._state = np.zeros((self.state_size, count))
        self._observations = np.zeros((count, *env.observation_space.shape), np.float32)
        self._never = np.zeros(count, dtype=bool)

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._env.np_random = rng
        self._observations[row] = self._env.reset()[0]
        self._state[:, row] = self._env.state

    def observe(self) -> Array:
        return self._observations.copy()

    def step(self, actions: Array, active: Array) -> Outcome:
        state, seen, rewards, terminated = self._advance(actions)
        np.copyto(self._state, np.array(state), where=active)
        np.copyto(self._observations.T, np.array(seen, np.float32), where=active)
        return Outcome(rewards, terminated, self._never)

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        """The next state's parts, the observation's parts, the rewards and `terminated`, [B] each."""
        raise NotImplementedError


class CartPoleBatch(_ClassicBatch):
    state_size = 4

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        position, speed, angle, spin = self._state
        cosine, sine = np.cos(angle), np.sin(angle)
        force = np.where(actions == 1, env.force_mag, -env.force_mag)
        push = (force + env.polemass_length * np.square(spin) * sine) / env.total_mass
        inertia = env.length * (4.0 / 3.0 - env.masspole * np.square(cosine) / env.total_mass)
        spin_change = (env.gravity * sine - cosine * push) / inertia
        speed_change = push - env.polemass_length * spin_change * cosine / env.total_mass
        state = [
            position + env.tau * speed,
            speed + env.tau * speed_change,
            angle + env.tau * spin,
            spin + env.tau * spin_change,
        ]
        fell = (np.abs(state[0]) > env.x_threshold) | (np.abs(state[2]) > env.theta_threshold_radians)
        return state, state, np.ones(self.count), fell


class PendulumBatch(_ClassicBatch):
    state_size = 2

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        angle, spin = self._state
        torque = _within(actions[:, 0], env.max_torque)
        costs = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin_change = 3 * env.g / (2 * env.l) * np.sin(angle) + 3.0 / (env.m * env.l**2) * torque
        spin = _within(spin + spin_change * env.dt, env.max_speed)
        angle = angle + spin * env.dt
        return [angle, spin], [np.cos(angle), np.sin(angle), spin], -costs, self._never


class MountainCarBatch(_ClassicBatch):
    state_size = 2

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env = self._env
        position, speed = self._state
        speed = speed + ((actions - 1) * env.force + np.cos(3 * position) * -env.gravity)
        speed = _within(speed, env.max_speed)
        position = (position + speed).clip(env.min_position, env.max_position)
        speed[(position == env.min_position) & (speed < 0)] = 0
        arrived = (position >= env.goal_position) & (speed >= env.goal_velocity)
        return [position, speed], [position, speed], np.full(self.count, -1.0), arrived


class AcrobotBatch(_ClassicBatch):
    state_size = 4

    def _advance(self, actions: Array) -> tuple[list[Array], list[Array], Array, Array]:
        env, start = self._env, self._state
        torque = np.array(env.AVAIL_TORQUE)[actions]
        k1 = self._rates(start, torque)
        k2 = self._rates(start + env.dt / 2.0 * k1, torque)
        k3 = self._rates(start + env.dt / 2.0 * k2, torque)
        k4 = self._rates(start + env.dt * k3, torque)
        end = start + env.dt / 6.0 * (k1 + 2 * k2 + 2 * k3 + k4)
        angles = end[:2]
        while (outside := np.abs(angles) > np.pi).any():
            angles = angles - outside * np.sign(angles) * (2 * np.pi)
        spins = [_within(end[2], env.MAX_VEL_1), _within(end[3], env.MAX_VEL_2)]
        cosines, sines = np.cos(angles), np.sin(angles)
        is_up = -cosines[0] - np.cos(angles[1] + angles[0]) > 1.0
        return [*angles, *spins], [cosines[0], sines[0], cosines[1], sines[1], *spins], is_up - 1.0, is_up

    def _rates(self, state: Array, torque: Array) -> Array:
        """The equations of Sutton and Barto's book, in their symbols."""
        env, g = self._env, 9.8
        m1, m2, l1, moment = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1, env.LINK_MOI
        lc1, lc2 = env.LINK_COM_POS_1, env.LINK_COM_POS_2
        theta1, theta2, spin1, spin2 = state
        cosine, sine = np.cos(theta2), np.sin(theta2)
        # A scalar's `**` calls `pow`, which now and then rounds differently from an array's square.
        d1 = m1 * lc1**2 + m2 * (l1**2 + lc2**2 + 2 * l1 * lc2 * cosine) + moment + moment
        d2 = m2 * (lc2**2 + l1 * lc2 * cosine) + moment
        phi2 = m2 * lc2 * g * np.cos(theta1 + theta2 - np.pi / 2.0)
        phi1 = (
            -m2 * l1 * lc2 * np.float_power(spin2, 2) * sine
            - 2 * m2 * l1 * lc2 * spin2 * spin1 * sine
            + (m1 * lc1 + m2 * l1) * g * np.cos(theta1 - np.pi / 2)
            + phi2
        )
        change2 = (torque + d2 / d1 * phi1 - m2 * l1 * lc2 * np.float_power(spin1, 2) * sine - phi2) / (
            m2 * lc2**2 + moment - np.float_power(d2, 2) / d1
        )
        return np.array([spin1, spin2, -(d2 * change2 + phi1) / d1, change2])


def _within(values: Array, limit: float) -> Array:
    limited: Array = np.minimum(np.maximum(values, -limit), limit)
    return limited


class RunnerBatch:
    """HalfCheetah and Swimmer, in MuJoCo's own batch: paid for speed along x, less a cost of actions."""

    has_success = False

    def __init__(self, env: Any, count: int) -> None:
        """`env` is the bare Gymnasium env. It supplies the model, the constants and the start states."""
        import mujoco
        from mujoco.batch import Batch

        self.count = count
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env = env
        self._mujoco = mujoco
        self._simulations = Batch(env.model, count, nthread=1)
        bind: Callable[[str], Array] = self._simulations.bind
        self._positions, self._speeds, self._controls = bind("qpos"), bind("qvel"), bind("ctrl")
        self._unseen_positions = env.model.nq + env.model.nv - env.observation_space.shape[0]
        self._never = np.zeros(count, dtype=bool)
        self._reported = _REPORTED[type(env).__module__.rpartition(".")[2]].split()
        self._info: dict[str, Array] = {}

    def reset(self, row: int, rng: np.random.Generator) -> None:
        env, mujoco = self._env, self._mujoco
        env.np_random = rng
        env.reset()
        everything = mujoco.mjtState.mjSTATE_INTEGRATION
        mujoco.mj_getState(env.model, env.data, self._simulations.state[row], everything)

    def observe(self) -> Array:
        """In float64, as Gymnasium's are: a policy normalises them before it rounds them."""
        return np.concatenate([self._positions[:, self._unseen_positions :], self._seen_speeds()], axis=1)

    def get_poses(self) -> Array:
        return self._positions

    def get_info(self) -> dict[str, Array]:
        return {name: self._info[name] for name in self._reported}

    def step(self, actions: Array, active: Array) -> Outcome:
        env, before = self._env, self._positions[:, :2].copy()
        self._controls[:] = actions
        self._simulations.step(None if active.all() else np.flatnonzero(active), env.frame_skip)
        x, y = after = self._positions[:, :2].T.copy()
        x_speed, y_speed = (after - before.T) / env.dt
        progress = env._forward_reward_weight * x_speed
        bonus, terminated = self._survival()
        costs = env._ctrl_cost_weight * np.square(actions).sum(axis=1)
        self._info = {
            "x_position": x,
            "y_position": y,
            "distance_from_origin": np.hypot(x, y),
            "z_distance_from_origin": y - env.init_qpos[1],
            "x_velocity": x_speed,
            "y_velocity": y_speed,
            **dict.fromkeys(("reward_forward", "reward_run", "reward_fwd", "forward_reward"), progress),
            "reward_ctrl": -costs.astype(float),
            "reward_survive": bonus + np.zeros(self.count),
        }
        return Outcome(progress + bonus - costs, terminated, self._never)

    def _seen_speeds(self) -> Array:
        return self._speeds

    def _survival(self) -> tuple[Array | float, Array]:
        """The reward for staying up, and `terminated`."""
        return 0.0, self._never


class WalkerBatch(RunnerBatch):
    """Hopper and Walker2d, which also have to stay upright."""

    def _seen_speeds(self) -> Array:
        return self._speeds.clip(-10, 10)

    def _survival(self) -> tuple[Array | float, Array]:
        env, positions = self._env, self._positions
        healthy = _between(positions[:, 1], env._healthy_z_range)
        healthy &= _between(positions[:, 2], env._healthy_angle_range)
        if (limits := getattr(env, "_healthy_state_range", None)) is not None:
            healthy &= _between(np.concatenate([positions[:, 2:], self._speeds], axis=1), limits).all(axis=1)
        # Version 4 also pays for the step on which the body falls.
        paid = True if type(env).__module__.endswith("_v4") else healthy
        return paid * env._healthy_reward, ~healthy


def _between(values: Array, limits: tuple[float, float]) -> Array:
    inside: Array = (limits[0] < values) & (values < limits[1])
    return inside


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

    def counts(self) -> tuple[int, int, int]:
        """The values of `ALE_INFO`."""
        ale = self._game.ale
        return ale.lives(), ale.getEpisodeFrameNumber(), ale.getFrameNumber()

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


_BATCHES: dict[str, Callable[[Any, int], Simulations]] = {
    f"{_CLASSIC}.cartpole": CartPoleBatch,
    f"{_CLASSIC}.pendulum": PendulumBatch,
    f"{_CLASSIC}.mountain_car": MountainCarBatch,
    f"{_CLASSIC}.acrobot": AcrobotBatch,
    **{f"{_MUJOCO}.{body}_v{n}": RunnerBatch for body in ("half_cheetah", "swimmer") for n in (4, 5)},
    **{f"{_MUJOCO}.{body}_v{n}": WalkerBatch for body in ("hopper", "walker2d") for n in (4, 5)},
}


def fast_simulator(spec: EnvSpec) -> Simulator | None:
    """None for an env that has none, or that its arguments or wrappers have changed."""
    if pipeline_arguments(spec) is not None:
        return "ale-direct" if spec.varies_only("action") else None
    registration = find_registration(spec.id)
    module = str(registration.entry_point).partition(":")[0]
    if module not in _BATCHES or spec.wrappers or registration.additional_wrappers:
        return None
    if {*registration.kwargs, *spec.kwargs} - {"max_episode_steps"}:
        return None
    # A batch reads its constants from a real env, but does not have every one that the env has.
    physics = tuple(one for one in spec.variations if one.kind != "action")
    if not spec.varies_only("action", "attribute", "model") or not _agrees_here(spec.id, physics):
        return None
    return "arrays" if module.startswith(_CLASSIC) else "mujoco-batch"


def make_fast_batch(bare: Any, count: int) -> Simulations:
    """`bare` is an unwrapped env that has one, and is given over to it."""
    return _BATCHES[type(bare).__module__](bare, count)


@cache
def _agrees_here(env_id: str, variations: tuple[Variation, ...] = ()) -> bool:
    """The tests compare whole episodes, but only for the pinned versions. This checks the installed ones."""
    spec = EnvSpec(id=env_id, variations=variations)
    rng, only_row = np.random.default_rng(0), np.ones(1, dtype=bool)
    with closing(make_base_env(spec)) as env, closing(make_base_env(spec)) as twin:
        if hasattr(env.unwrapped, "mujoco_renderer") and not importlib.util.find_spec("mujoco.batch"):
            return False
        env.action_space.seed(0)
        env.reset(seed=0)
        try:
            batch = make_fast_batch(twin.unwrapped, 1)
            batch.reset(0, rng)
            for _ in range(_PROBE_STEPS):
                action = env.action_space.sample()
                observation, reward, terminated, _, info = env.step(action)
                outcome = batch.step(np.asarray(action)[None], only_row)
                same = np.array_equal(batch.observe()[0], observation) and outcome.terminated[0] == terminated
                ours = {name: values[0] for name, values in getattr(batch, "get_info", dict)().items()}
                same = same and list(ours) == list(info)
                paid = [outcome.rewards[0], *ours.values()], [float(reward), *info.values()]
                if not (same and np.allclose(*paid)):
                    return False
                if terminated:
                    break
        except (AttributeError, TypeError):
            return False
    return True
