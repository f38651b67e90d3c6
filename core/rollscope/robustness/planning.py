"""From an env and the names to vary to the variations of each cell. It makes envs: use a worker."""

import difflib
import pickle
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rollscope.engine.heartbeat import beat, watched
from rollscope.engine.motors import is_continuous
from rollscope.engine.shared_state import is_known
from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.factory import make_base_env
from rollscope.envs.fast import fast_simulator
from rollscope.envs.own_process import call_in_own_process, seed_global_generators
from rollscope.envs.physics import simulator_of
from rollscope.errors import EpisodeError, RollscopeError, UsageError, describe_error
from rollscope.policies.baselines import random_action
from rollscope.robustness.derived import derived_attributes
from rollscope.robustness.knobs import Knob, Knobs, find_knobs
from rollscope.robustness.options import Asked, StressOptions, Value, vary_text
from rollscope.robustness.request import Axis, EnvPlan, Setting
from rollscope.specs import EnvSpec, Variation
from rollscope.wording import listed

T = TypeVar("T")
_SEEDS, _STEPS = (1_000_003, 1_000_004, 1_000_005), 100
_MOST_GUESSES, _MOST_TRIED, _MOST_CELLS = 3, 12, 2500
_TIMEOUT_SECONDS = 600


@watched()
def plan_env(env: EnvSpec, asked: Asked, options: StressOptions) -> EnvPlan:
    return _apart(env, partial(_plan, env, asked, options))


@watched()
def env_knobs(env: EnvSpec) -> Knobs:
    return _apart(env, partial(_knobs, env))


def _apart(env: EnvSpec, work: Callable[[], T]) -> T:
    """An unknown env may keep state, which must not reach the episodes that this process runs later."""
    return work() if is_known(env) else call_in_own_process(env, work, timeout=_TIMEOUT_SECONDS, on_wait=beat)


def _plan(env: EnvSpec, asked: Asked, options: StressOptions) -> EnvPlan:
    return _Planner(env, options).plan(asked)


def _knobs(env: EnvSpec) -> Knobs:
    return _Planner(env, StressOptions()).knobs


class _Trace(NamedTuple):
    """Of a few short episodes of random actions."""

    seen: list[int]
    """Checksums of the policy's observations."""
    paid: list[str]


class _Planner:
    def __init__(self, env: EnvSpec, options: StressOptions) -> None:
        self._env, self._options = env, options
        self._notes: list[str] = []
        self._readings: list[Any] = []
        try:
            self._plain = self._play(env, self._readings)
        except RollscopeError:
            raise
        except Exception as error:
            raise EpisodeError(
                f"{env.id} failed under random actions, so no variation can be checked: "
                f"{describe_error(error)}"
            ) from error
        spreads = np.nan_to_num(np.std(self._readings or [[]], axis=0), posinf=0)
        spread = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
        self.knobs = find_knobs(env, derived=options.derived, spread=spread)

    def plan(self, asked: Asked) -> EnvPlan:
        chosen = {name: self._knob(name).checked(values) for name, values in asked.items()} or self._usual()
        is_grid = len(asked) == 2 and not self._options.one_at_a_time
        combinations = list(product(*chosen.values())) if is_grid else []
        if len(combinations) > _MOST_CELLS:
            raise UsageError(f"That is {len(combinations):,} combinations. Give at most {_MOST_CELLS:,}.")
        unproven = [name for name in asked if not self._changes(name, chosen[name])]
        if not self._repeats:
            self._notes.append(
                f"{self._env.id} does not repeat from a seed, so it could not be checked that each "
                "variation changes it."
            )
        alone = [self._setting({name: value}) for name, values in chosen.items() for value in values]
        grid = [self._setting(dict(zip(chosen, values, strict=True))) for values in combinations]
        return EnvPlan(
            axes=tuple(self._axis(name, values) for name, values in chosen.items()),
            alone=tuple(alone),
            grid=tuple(grid),
            unproven=tuple(unproven),
            names=tuple(self.knobs.by_name),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _knob(self, name: str) -> Knob:
        if name in (known := self.knobs.by_name):
            return known[name]
        by_lower_case = {one.lower(): one for one in known}
        close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[close[0]]}?" if close else ""
        raise UsageError(
            f"{self._env.id} has no {name!r:.80} to vary.{hint} Choose from: {', '.join(known)}."
        )

    def _usual(self) -> Asked:
        """Of what the env is known or guessed to have, whatever is seen to change what the policy sees."""
        chosen: Asked = {}
        for name in (*self.knobs.usual, *self.knobs.guesses[: _MOST_TRIED * self._repeats]):
            knob, notes = self.knobs.by_name[name], list(self._notes)
            if len(chosen.keys() & set(self.knobs.guesses)) < _MOST_GUESSES:
                with suppress(UsageError):
                    values = knob.checked([])
                    # Random actions may not last until the first push.
                    if knob.kind == "push" or self._changes(name, values, must_show=True):
                        chosen[name] = values
            self._notes = notes
        return chosen

    def _axis(self, name: str, values: Sequence[Value]) -> Axis:
        knob = self.knobs.by_name[name]
        return Axis(name=name, values=tuple(values), nominal=knob.nominal, meaning=knob.meaning)

    def _setting(self, vary: dict[str, Value]) -> Setting:
        env = self._varied(vary)
        if env.varied("argument"):
            self._check_spaces(env, vary)
        return Setting(vary=vary, env=env, simulator=fast_simulator(env))

    def _varied(self, vary: Mapping[str, Value]) -> EnvSpec:
        """A nominal value is left out, so that such a cell is the plain rollout itself."""
        knobs = self.knobs.by_name
        own = [
            Variation(name=name, value=value, kind=knobs[name].kind)
            for name, value in sorted(vary.items())
            if value != knobs[name].nominal
        ]
        env = replace(self._env, variations=tuple(own))
        following = [*self._derived(env, vary)]
        if "action_noise" in env.varied("action") and self._action_unit is not None:
            following.append(
                Variation(name="action_unit", value=self._action_unit, kind="action", derived=True)
            )
        return replace(env, variations=(*own, *following))

    def _derived(self, env: EnvSpec, vary: Mapping[str, Value]) -> list[Variation]:
        follows = self._options.derived
        if "mass" in (model := env.varied("model")):
            if not follows:
                self._notes.append("mass scales body_mass alone: inertias keep their usual values.")
                return []
            self._notes.append(
                "mass scales body_mass and body_inertia, and mj_setConst then updates MuJoCo's constants. "
                "To scale body_mass alone, give --no-derived (derived=False)."
            )
        found = (
            [Variation(name="inertia", value=model["mass"], kind="model", derived=True)]
            if "mass" in model
            else []
        )
        if not (changed := env.varied("attribute")):
            return found
        forced = {name: value for name, value in vary.items() if self.knobs.by_name[name].kind == "attribute"}
        arguments = tuple(one for one in env.variations if one.kind == "argument")
        others, names = derived_attributes(replace(env, variations=arguments), forced), listed(changed)
        if others is None:
            self._notes.append(f"Only {names} is set: what the env works out from it could not be found.")
        elif others and follows:
            self._notes.append(
                f"{listed(others, 6)} {'follows' if len(others) == 1 else 'follow'} {names}, as in the "
                f"env's constructor. To set {names} alone, give --no-derived (derived=False)."
            )
            found += [
                Variation(name=name, value=value, kind="attribute", derived=True)
                for name, value in others.items()
            ]
        elif others:
            self._notes.append(
                f"Only {names} is set, and not {listed(others, 6)}, which the env works out from it."
            )
        return found

    @cached_property
    def _action_unit(self) -> list[Any] | None:
        """Where a wrapper rescales actions: one of the env's units, in the policy's."""
        with closing(TappedEnv(self._env).env) as env:
            outer: Any = env.action_space
        with closing(make_base_env(self._env)) as env:
            inner: Any = env.action_space
        if outer == inner or not all(is_continuous(one) and one.is_bounded() for one in (outer, inner)):
            return None
        return (
            ((outer.high - outer.low) / (inner.high - inner.low)).tolist()
            if outer.shape == inner.shape
            else None
        )

    def _check_spaces(self, env: EnvSpec, vary: Mapping[str, Value]) -> None:
        if (shapes := _shapes(env)) != (usual := _shapes(self._env)):
            raise UsageError(
                f"With {vary_text(vary)}, {env.id} has other observations or actions ({shapes}, not "
                f"{usual}), "
                "so the policy does not fit it. Vary something else."
            )

    @cached_property
    def _repeats(self) -> bool:
        return self._play(self._env) == self._plain

    def _changes(self, name: str, values: Sequence[Value], *, must_show: bool = False) -> bool:
        """Whether the outermost values change a few short episodes. With `must_show`, their observations."""
        knob = self.knobs.by_name[name]
        if knob.kind == "action" or not (others := [value for value in values if value != knob.nominal]):
            return True
        envs = [self._setting({name: value}).env for value in dict.fromkeys((others[0], others[-1]))]
        for env in envs:
            try:
                trace = self._play(env)
            except UsageError:
                raise
            except Exception:  # A value that makes the env fail has changed it, and its cell will say how.
                return not must_show
            if trace.seen != self._plain.seen or (trace.paid != self._plain.paid and not must_show):
                return True
        return False

    def _play(self, env: EnvSpec, readings: list[Any] | None = None) -> _Trace:
        tapped, trace = TappedEnv(env), _Trace([], [])
        with closing(tapped.env):
            for seed in _SEEDS:
                beat()
                if not is_known(env):  # It has this process to itself.
                    seed_global_generators(seed, None)
                rng, observation = np.random.default_rng(seed), tapped.env.reset(seed=seed)[0]
                trace.seen.append(zlib.crc32(pickle.dumps(observation)))
                for _ in range(_STEPS):
                    action = random_action(tapped.env.action_space, rng, tapped.legal_actions())
                    observation, reward, terminated, truncated, _ = tapped.step(action)
                    trace.seen.append(zlib.crc32(pickle.dumps(observation)))
                    trace.paid.append(repr((reward, bool(terminated), bool(truncated))))
                    if readings is not None and tapped.has_vector_observations:
                        readings.append(tapped.vector_observation())
                    if terminated or truncated:
                        break
                self._check_kept(simulator_of(tapped.env), env)
        return trace

    def _check_kept(self, simulator: Any, env: EnvSpec) -> None:
        for one in env.variations:
            if (
                one.kind == "attribute"
                and not one.derived
                and not np.allclose(getattr(simulator, one.name), one.value, atol=0)
            ):
                raise UsageError(
                    f"{env.id} sets {one.name} again as it runs, so a value given to it does not last. "
                    f"Choose from: {', '.join(name for name in self.knobs.by_name if name != one.name)}."
                )


def _shapes(spec: EnvSpec) -> str:
    with closing(make_base_env(spec)) as env:
        return " and ".join(map(_shape, (env.observation_space, env.action_space)))


def _shape(space: Any) -> str:
    parts = getattr(space, "spaces", None)
    if parts is not None:
        return ", ".join(map(_shape, parts.values() if isinstance(parts, Mapping) else parts))
    return (
        f"Box{space.shape}"
        if hasattr(space, "low")
        else str(space)
        if space.shape is not None
        else type(space).__name__
    )
