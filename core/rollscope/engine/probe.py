"""Finds out, from a few short random episodes, how an unknown env has to be run.

What cannot be shown is assumed to be false. So an env that fails here is run in order, and its own
episodes report the fault.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from functools import partial
from itertools import cycle, islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np

from rollscope.engine.heartbeat import beat
from rollscope.engine.shared_state import SharedState, generator_states, is_known, state_digest
from rollscope.engine.tapped_env import TappedEnv, poser_of
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import make_env
from rollscope.envs.own_process import EnvInOwnProcess, call_in_own_process
from rollscope.policies.baselines import random_action
from rollscope.specs import EnvSpec, EnvTraits
from rollscope.user_code import current_modules

T = TypeVar("T")
_SEEDS = (1_000_003, 1_000_004, 1_000_005)
_STEPS = 60
_MOST_REPEATS, _REPEAT_SECONDS = 40, 0.5
_TIMEOUT_SECONDS = 120
Trace = list[tuple[int, float, bool, bool]]


class _Findings(NamedTuple):
    keeps_to_itself: bool = False
    """Its instances share nothing."""
    forgets: bool = False
    """A reset leaves nothing of the episode before."""
    follows_seed: bool = False
    can_be_posed: bool = False


_findings: dict[str, _Findings] = {}
_traits: dict[str, EnvTraits] = {}


def probe_env(spec: EnvSpec) -> EnvTraits | None:
    """None for an env that is known. A process probes each version of an env once."""
    if is_known(spec):
        return None
    if (key := _key(spec)) not in _traits:
        found = _examined(spec)
        _traits[key] = EnvTraits(
            side_by_side=found.keeps_to_itself and found.forgets and found.follows_seed,
            follows_seed=found.follows_seed,
            films_live=not (found.follows_seed or found.can_be_posed) and _must_film_live(spec),
        )
    return _traits[key]


def keeps_to_itself(spec: EnvSpec) -> bool:
    """Whether several of this env can live in one process."""
    return is_known(spec) or _examined(spec).keeps_to_itself


def make_training_env(spec: EnvSpec) -> gym.Env[Any, Any]:
    """The wrapped env, to be stepped beside others of its kind."""
    return _Beating(make_env(spec) if keeps_to_itself(spec) else EnvInOwnProcess(spec))


class _Beating(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        beat()
        return self.env.step(action)


def state_after_reset(tapped: TappedEnv, shared: SharedState) -> bytes | None:
    """Equal for a used env and a new one only if the used one has forgotten its episodes."""
    tapped.env.reset(seed=_SEEDS[0])
    return state_digest(tapped.env, shared.modules())


def _key(spec: EnvSpec) -> str:
    # In a notebook, an id may be registered again with another class.
    entry_point = find_registration(spec.id).entry_point
    made_by = repr(entry_point) if isinstance(entry_point, partial) else id(entry_point)
    return json.dumps([asdict(spec), current_modules(), made_by], sort_keys=True)


def _examined(spec: EnvSpec) -> _Findings:
    if (key := _key(spec)) not in _findings:
        _findings[key] = _Findings()
        with suppress(Exception):
            _findings[key] = _in_new_process(_examine, spec)
    return _findings[key]


def _examine(spec: EnvSpec) -> _Findings:
    shared, first = SharedState(spec), TappedEnv(spec)
    with closing(first.env):
        start = state_after_reset(first, shared)
        traces, forgets = {}, start is not None
        for seed in _SEEDS:
            traces[seed] = list(_play(first, seed))
            shared.note_new_modules()
            forgets = forgets and state_after_reset(first, shared) == start
        found = _Findings(
            forgets=forgets,
            follows_seed=_repeats(first, traces),
            can_be_posed=poser_of(first.env) is not None,
        )
        # A second instance is made only where nothing speaks against it, since it may crash the first.
        if not shared.is_untouched():
            return found
        with suppress(Exception), closing((second := TappedEnv(spec)).env):
            alike = state_after_reset(second, shared) == start
            in_turns = zip(*zip_longest(_play(first, _SEEDS[0]), _play(second, _SEEDS[1])), strict=True)
            undisturbed = [list(filter(None, trace)) for trace in in_turns] == [*traces.values()][:2]
            apart = shared.is_untouched() and (undisturbed or not found.follows_seed)
            found = found._replace(keeps_to_itself=apart, forgets=forgets and alike)
        return found


def _repeats(tapped: TappedEnv, traces: dict[int, Trace]) -> bool:
    """Whether the same seeds give these traces again.

    A quick env is tried many times: a coin toss often comes out the same, and a level may last a while.
    """
    deadline = time.monotonic() + _REPEAT_SECONDS
    generators: dict[int, dict[str, bytes]] = {}
    for count, seed in enumerate(islice(cycle(_SEEDS[1::-1]), _MOST_REPEATS), start=1):
        if not _gives_trace(tapped, seed, traces[seed]):
            return False
        # A draw from a generator that nothing seeds may show only late in an episode.
        if generators.setdefault(seed, states := generator_states()) != states:
            return False
        if count > len(_SEEDS) and time.monotonic() > deadline:
            break
    return True


def _play(tapped: TappedEnv, seed: int) -> Iterator[tuple[int, float, bool, bool]]:
    tapped.env.reset(seed=seed)
    yield tapped.checksum(), 0.0, False, False
    rng = np.random.default_rng(seed)
    for _ in range(_STEPS):
        action = random_action(tapped.env.action_space, rng, tapped.legal_actions())
        _, reward, terminated, truncated, _ = tapped.step(action)
        yield tapped.checksum(), reward, bool(terminated), bool(truncated)
        if terminated or truncated:
            return


def _gives_trace(tapped: TappedEnv, seed: int, trace: Trace) -> bool:
    """Stops at the first step that differs, since a step may be slow."""
    return all(played == expected for played, expected in zip_longest(_play(tapped, seed), trace))


def _must_film_live(spec: EnvSpec) -> bool:
    """An env whose whole loop repeats in a new process is filmed later, by playing that loop again."""
    with suppress(Exception):  # One that cannot draw still scores.
        if traces := _in_new_process(_drawn_loop, spec):
            return not _in_new_process(partial(_drawn_loop_repeats, traces), spec)
    return False


def _drawn_loop(spec: EnvSpec) -> dict[int, Trace]:
    """By seed. Empty if the env draws no frames."""
    tapped = TappedEnv(spec, render=True)
    with closing(tapped.env):
        traces = {seed: list(_play(tapped, seed)) for seed in _SEEDS}
        return traces if tapped.frame().ndim == 3 else {}


def _drawn_loop_repeats(traces: dict[int, Trace], spec: EnvSpec) -> bool:
    tapped = TappedEnv(spec, render=True)
    with closing(tapped.env):
        return all(_gives_trace(tapped, seed, trace) for seed, trace in traces.items())


def _in_new_process(function: Callable[[EnvSpec], T], spec: EnvSpec) -> T:
    """So that neither earlier work changes what is found, nor the probe what runs afterwards."""
    return call_in_own_process(spec, partial(function, spec), timeout=_TIMEOUT_SECONDS, on_wait=beat)
