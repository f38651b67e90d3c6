"""Which envs have a quicker simulator."""

import importlib.util
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any, Literal

import numpy as np

from rollscope.envs.batch import Simulations
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import make_base_env
from rollscope.envs.fast.atari import pipeline_arguments
from rollscope.envs.fast.classic import AcrobotBatch, CartPoleBatch, MountainCarBatch, PendulumBatch
from rollscope.envs.fast.locomotion import RunnerBatch, WalkerBatch
from rollscope.specs import EnvSpec

Simulator = Literal["arrays", "mujoco-batch", "ale-direct"]

_CLASSIC, _MUJOCO = "gymnasium.envs.classic_control", "gymnasium.envs.mujoco"
_BATCHES: dict[str, Callable[[Any, int], Simulations]] = {
    f"{_CLASSIC}.cartpole": CartPoleBatch,
    f"{_CLASSIC}.pendulum": PendulumBatch,
    f"{_CLASSIC}.mountain_car": MountainCarBatch,
    f"{_CLASSIC}.acrobot": AcrobotBatch,
    **{f"{_MUJOCO}.{body}_v{n}": RunnerBatch for body in ("half_cheetah", "swimmer") for n in (4, 5)},
    **{f"{_MUJOCO}.{body}_v{n}": WalkerBatch for body in ("hopper", "walker2d") for n in (4, 5)},
}
_PROBE_STEPS = 40


def fast_simulator(spec: EnvSpec) -> Simulator | None:
    """None for an env that has none, or that its arguments or wrappers have changed."""
    if pipeline_arguments(spec) is not None:
        return "ale-direct"
    registration = find_registration(spec.id)
    module = str(registration.entry_point).partition(":")[0]
    if module not in _BATCHES or spec.wrappers or registration.additional_wrappers:
        return None
    if {*registration.kwargs, *spec.kwargs} - {"max_episode_steps"} or not _agrees_here(spec.id):
        return None
    return "arrays" if module.startswith(_CLASSIC) else "mujoco-batch"


def make_fast_batch(bare: Any, count: int) -> Simulations:
    """`bare` is an unwrapped env that has one, and is given over to it."""
    return _BATCHES[type(bare).__module__](bare, count)


@cache
def _agrees_here(env_id: str) -> bool:
    """The tests compare whole episodes, but only for the pinned versions. This checks the installed ones."""
    spec, rng, only_row = EnvSpec(id=env_id), np.random.default_rng(0), np.ones(1, dtype=bool)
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
                observation, reward, terminated, _, _ = env.step(action)
                outcome = batch.step(np.asarray(action)[None], only_row)
                same = np.array_equal(batch.observe()[0], observation) and outcome.terminated[0] == terminated
                if not (same and np.isclose(outcome.rewards[0], float(reward))):
                    return False
                if terminated:
                    break
        except (AttributeError, TypeError):
            return False
    return True
