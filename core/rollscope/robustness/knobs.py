"""What can be varied in an env, in which units, and over which values if the user names none."""

import inspect
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import load_env_creator

from rollscope.engine.motors import is_continuous
from rollscope.envs.catalog import find_registration
from rollscope.envs.disturbances import FIRST_PUSH, PUSH_EVERY, gymnasium_module, pushed_part, sensor_boxes
from rollscope.envs.factory import make_base_env
from rollscope.envs.physics import is_mujoco, simulator_of
from rollscope.envs.wrappers import Env
from rollscope.errors import UsageError
from rollscope.policies.baselines import noop_action
from rollscope.robustness.options import MOST_VALUES, Value, value_text
from rollscope.specs import EnvSpec, VariationKind

_FACTORS = (0.5, 0.75, 1, 1.5, 2)
_WIDE_FACTORS = (0.25, 0.5, 1, 2, 4)
_DOUBLING = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_LONGEST_DELAY = 10_000
_NOT_PHYSICS = re.compile(
    r"_.*|np_random.*|.*(render|screen|camera).*|isopen|max_geom|max_episode_steps", re.I
)
_MUJOCO_FACTORS = {
    "mass": "a factor on every body's mass",
    "friction": "a factor on every friction coefficient",
    "motor_strength": "a factor on every motor's force",
}
# Only constants from which the module works out no others.
_CONSTANTS = {
    "box2d.lunar_lander": ("MAIN_ENGINE_POWER", "SIDE_ENGINE_POWER", "INITIAL_RANDOM", "LEG_SPRING_TORQUE"),
    "box2d.bipedal_walker": (
        "MOTORS_TORQUE",
        "SPEED_HIP",
        "SPEED_KNEE",
        "FRICTION",
        "LIDAR_RANGE",
        "INITIAL_RANDOM",
    ),
    "box2d.car_racing": ("TRACK_WIDTH", "TRACK_TURN_RATE"),
}
_USUAL_PHYSICS = {
    "classic_control.cartpole": ("length", "masspole", "force_mag", "gravity"),
    "classic_control.pendulum": ("m", "l", "g", "max_torque"),
    "classic_control.acrobot": ("LINK_MASS_1", "LINK_MASS_2", "LINK_LENGTH_1"),
    "classic_control.mountain_car": ("force", "gravity"),
    "classic_control.continuous_mountain_car": ("power",),
    "box2d.lunar_lander": ("gravity", "MAIN_ENGINE_POWER", "SIDE_ENGINE_POWER", "INITIAL_RANDOM"),
    "box2d.bipedal_walker": ("gravity", "MOTORS_TORQUE", "FRICTION"),
    "box2d.car_racing": ("TRACK_WIDTH",),
}


@dataclass(frozen=True, kw_only=True)
class Knob:
    name: str
    kind: VariationKind
    nominal: Value | None
    """What the env has when nothing is varied. None where no value stands for that, or none is known."""
    meaning: str
    """With its unit."""
    usual: tuple[Value, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False

    def checked(self, values: Sequence[Value]) -> list[Value]:
        """As the env takes them. Numbers come in order."""
        if not (values := values or self.usual):
            raise UsageError(f"{self.name} has no usual values. Give some, as in {self.name}=LOW:HIGH:N.")
        taken = list(dict.fromkeys(map(self._taken, values)))
        return taken if any(isinstance(one, str) for one in taken) else sorted(taken)

    def _taken(self, value: Value) -> Value:
        if isinstance(self.nominal, bool):
            if value not in (0, 1):
                raise UsageError(f"{self.name} is given {value!r}. Give true or false.")
            return bool(value)
        takes_words = self.kind == "argument" and not isinstance(self.nominal, int | float)
        if isinstance(value, str | bool) and takes_words:
            return value
        if isinstance(value, str) or not self.low <= value <= self.high:
            span = f" from {self.low:g}" * (self.low > -math.inf) + f" to {self.high:g}" * (
                self.high < math.inf
            )
            raise UsageError(f"{self.name} is {self.meaning}, and is given {value!r}. Give a number{span}.")
        is_whole = self.whole or (float(value).is_integer() and not isinstance(self.nominal, float))
        return round(value) if is_whole else float(value)


@dataclass(frozen=True, kw_only=True)
class Knobs:
    """Those of one env."""

    by_name: dict[str, Knob]
    usual: tuple[str, ...]
    """What a sweep varies if the user names nothing."""
    guesses: tuple[str, ...]
    """Of an env that we do not know, the numbers that may be its physics."""


def find_knobs(spec: EnvSpec, *, derived: bool, spread: float) -> Knobs:
    """`spread` is a typical standard deviation of the env's sensors."""
    with closing(make_base_env(spec)) as env:
        simulator = simulator_of(env)
        own = [*_attributes(simulator)], [*_arguments(spec, simulator)]
        # An argument of the same name goes through the constructor, so that all that depends on it follows.
        first, second = own if derived else own[::-1]
        ours = [*_faults(env, spread)]
        by_name = {one.name: one for one in (*_model(spec, simulator), *first, *second, *ours)}
        physics = (
            (*_MUJOCO_FACTORS, "gravity")
            if is_mujoco(simulator)
            else _USUAL_PHYSICS.get(gymnasium_module(simulator))
        )
        sensed = any(map(is_continuous, sensor_boxes(env.observation_space)))
    faults = [one.name for one in ours if one.nominal == 0 and (sensed or one.kind != "sensor")]
    guesses = [one.name for one in (*own[1], *own[0]) if isinstance(one.nominal, float) and one.nominal]
    return Knobs(
        by_name={one.name: one for one in ours} | by_name,
        usual=tuple(name for name in (*faults, *(physics or ())) if name in by_name),
        guesses=() if physics else tuple(dict.fromkeys(guesses)),
    )


def _faults(env: Env, spread: float) -> Iterator[Knob]:
    def fault(name: str, kind: VariationKind, meaning: str, usual: Sequence[Value], **more: Any) -> Knob:
        return replace(
            Knob(name=name, kind=kind, nominal=0, meaning=meaning, usual=tuple(usual), low=0), **more
        )

    actions: Any = env.action_space
    idle = np.unique(noop_action(actions))
    first = f"the action {value_text(idle.item())}" if idle.size == 1 else "the action nearest to 0"
    late = f"steps by which each action is late; until the first arrives, the env gets {first}"
    yield fault("action_delay", "action", late, (0, 1, 2, 4, 8, 16), high=_LONGEST_DELAY, whole=True)
    if is_continuous(actions):
        reach = float(np.median(actions.high - actions.low)) if actions.is_bounded() else 2.0
        meaning = "the standard deviation of Gaussian noise on each action, in its own units, then clipped"
        yield fault("action_noise", "action", meaning, _times(_DOUBLING, reach))
    else:
        meaning = "the chance, at each step, that a uniform random action replaces the policy's"
        yield fault("action_noise", "action", meaning, (0, 0.1, 0.2, 0.4, 0.6, 0.8), high=1)
    if count := _sensor_count(env.observation_space):
        meaning = "the standard deviation of Gaussian noise on each raw observation, in its own units"
        yield fault("observation_noise", "sensor", meaning, _times(_DOUBLING, float(f"{spread:.1g}")))
        meaning = "the chance, at each step, that each number of the raw observation reads 0"
        yield fault("observation_dropout", "sensor", meaning, (0, 0.1, 0.2, 0.4, 0.8), high=1)
        every = range(count) if count <= MOST_VALUES else ()
        for name, what in (("dropped_sensor", "reads 0"), ("stuck_sensor", "keeps its first reading")):
            meaning = f"which number of the raw observation, counted from 0, {what} throughout"
            yield fault(name, "sensor", meaning, every, nominal=None, high=count - 1, whole=True)
    if part := pushed_part(simulator_of(env)):
        meaning = (
            f"a sudden change of {part.what}, in a random direction, at step {FIRST_PUSH} and every "
            f"{PUSH_EVERY} after"
        )
        yield fault("push", "push", meaning, _times((0, *_DOUBLING[2:]), part.usual))


def _sensor_count(space: Space[Any]) -> int:
    return sum(spaces.flatdim(box) for box in sensor_boxes(space))


def _model(spec: EnvSpec, simulator: Any) -> Iterator[Knob]:
    module = gymnasium_module(simulator)
    if is_mujoco(simulator):
        for name, meaning in _MUJOCO_FACTORS.items():
            yield Knob(
                name=name,
                kind="model",
                nominal=1.0,
                meaning=meaning,
                usual=_FACTORS,
                low=1e-6 * (name == "mass"),
            )
        pull = -float(simulator.model.opt.gravity[2])
        meaning = "the downward acceleration, in m/s²"
        yield Knob(
            name="gravity", kind="model", nominal=pull, meaning=meaning, usual=_times(_FACTORS, pull), low=0
        )
    elif module == "box2d.bipedal_walker":
        yield _own(
            "gravity", "model", simulator.world.gravity.y, "the upward acceleration, in m/s²", simulator
        )
    # A subclass would go on reading the module itself, and not our copy of it.
    if str(find_registration(spec.id).entry_point).startswith(f"gymnasium.envs.{module}:"):
        for name in _CONSTANTS.get(module, ()):
            value = getattr(inspect.getmodule(simulator), name)
            yield _own(name, "constant", value, "the constant of that name in the env's module", simulator)


def _attributes(simulator: Any) -> Iterator[Knob]:
    """Numbers that the env or its class holds, or that a property can set."""
    for name in dict.fromkeys([*getattr(simulator, "__dict__", ()), *dir(simulator)]):
        if _is_physics(name, simulator):
            held = inspect.getattr_static(simulator, name, None)
            value = getattr(simulator, name, None) if isinstance(held, property) and held.fset else held
            if isinstance(value, int | float | np.number | np.bool_) and np.isfinite(value):
                yield _own(
                    name, "attribute", np.asarray(value).item(), "the env's attribute of that name", simulator
                )


def _arguments(spec: EnvSpec, simulator: Any) -> Iterator[Knob]:
    registration = find_registration(spec.id)
    point = registration.entry_point
    creator: Any = load_env_creator(point) if isinstance(point, str) else point
    values: dict[str, Any] = {}
    for depth, maker in enumerate(inspect.getmro(creator) if inspect.isclass(creator) else [creator]):
        try:
            parameters = inspect.signature(maker).parameters.values()
        except ValueError:  # Native code.
            break
        for one in parameters:
            # A subclass may hand its base something other than the base's default.
            if one.default is None or isinstance(one.default, int | float | str):
                values.setdefault(one.name, None if depth else one.default)
        if all(one.kind is not one.VAR_KEYWORD for one in parameters):
            break
    for name, value in {**values, **registration.kwargs, **spec.kwargs}.items():
        if _is_physics(name, simulator) and (value is None or isinstance(value, int | float | str)):
            known = None if isinstance(value, float) and not math.isfinite(value) else value
            yield _own(
                name, "argument", known, "the argument of that name to the env's constructor", simulator
            )


def _is_physics(name: str, simulator: Any) -> bool:
    return not (_NOT_PHYSICS.fullmatch(name) or (name in ("width", "height") and is_mujoco(simulator)))


def _own(name: str, kind: VariationKind, nominal: Value | None, meaning: str, simulator: Any) -> Knob:
    module, usual = gymnasium_module(simulator), tuple[Value, ...]()
    if isinstance(nominal, bool):
        usual = (False, True)
    elif (module, name) == ("box2d.lunar_lander", "gravity"):
        usual = (-11.9, -11, -10, -7.5, -5)  # Its constructor takes none below -12.
    elif isinstance(nominal, int | float) and nominal:
        usual = _times(_WIDE_FACTORS if module.endswith("cartpole") else _FACTORS, nominal)
        if isinstance(nominal, int) and kind != "constant":  # It may be a count.
            usual = tuple(round(float(one)) for one in usual)
    return Knob(name=name, kind=kind, nominal=nominal, meaning=meaning, usual=usual)


def _times(factors: Sequence[float], unit: float) -> tuple[Value, ...]:
    return tuple(unit if factor == 1 else float(f"{factor * unit:.4g}") for factor in factors)
