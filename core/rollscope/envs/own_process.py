"""An object in a new process of its own, for an env that must not meet another, or an earlier one's state."""

import math
import os
import pickle
import random
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from operator import methodcaller
from typing import Any, TypeVar

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from rollscope.envs.catalog import find_registration, lookup
from rollscope.envs.factory import make_env
from rollscope.errors import EpisodeError, RollscopeError, describe_error
from rollscope.specs import EnvSpec
from rollscope.user_code import import_modules, imported_modules

T = TypeVar("T")
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 5


class OwnProcess:
    """Holds what `make()` returns there. The process knows `env`, however it was registered here.

    One call may take `timeout` seconds, and `on_wait` is called ten times a second meanwhile.
    """

    def __init__(
        self,
        env: EnvSpec,
        make: Callable[[], Any],
        *,
        timeout: float = math.inf,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        from loky.backend.process import LokyProcess

        self._name, self._timeout, self._on_wait = env.id, timeout, on_wait
        held = cloudpickle.dumps(partial(_make, env.id, find_registration(env.id), make))
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = LokyProcess(target=_serve, args=(theirs, list(imported_modules()), held))
            self._process.start()

    def apply(self, function: Callable[[Any], T]) -> T:
        """Call `function` on the object, in its process."""
        deadline = time.monotonic() + self._timeout
        try:
            self._pipe.send_bytes(cloudpickle.dumps(function))
            while not self._pipe.poll(_POLL_SECONDS):
                self._on_wait()
                if time.monotonic() > deadline or self._process.exitcode is not None:
                    self._process.terminate()
                    raise EOFError
            result: T
            result, error = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise EpisodeError(
                f"{self._name} crashed or hung in its process. Set PYTHONFAULTHANDLER=1 to see where."
            ) from None
        if error is not None:
            raise error
        return result

    def close(self, last_call: Callable[[Any], object] | None = None) -> None:
        """`last_call` is applied first, if the process still answers."""
        if last_call is not None:
            with suppress(RollscopeError):
                self.apply(last_call)
        self._pipe.close()
        self._process.join(_EXIT_SECONDS)
        if self._process.exitcode is None:
            self._process.terminate()


def call_in_own_process(
    env: EnvSpec,
    function: Callable[[], T],
    *,
    timeout: float = math.inf,
    on_wait: Callable[[], None] = lambda: None,
) -> T:
    with closing(OwnProcess(env, function, timeout=timeout, on_wait=on_wait)) as process:
        return process.apply(lambda result: result)  # type: ignore[no-any-return]


class EnvInOwnProcess(gym.Env[Any, Any]):
    """For training, which needs several envs at once."""

    def __init__(self, spec: EnvSpec) -> None:
        self._process = OwnProcess(spec, partial(make_env, spec))
        try:
            self.observation_space, self.action_space, limit, has_masks = self._process.apply(_describe)
        except BaseException:
            self._process.close()
            raise
        self.spec = Registration(id="Apart-v0", max_episode_steps=limit)
        if has_masks:
            self.action_masks = partial(self._process.apply, _action_masks)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._process.apply(partial(seed_global_generators, seed))
        return self._process.apply(methodcaller("reset", seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._process.apply(methodcaller("step", action))

    def close(self) -> None:
        self._process.close(methodcaller("close"))


def seed_global_generators(seed: int, _held: object) -> None:
    """A training run's seed covers these in its own process, so it must in its envs' too."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


def _describe(env: gym.Env[Any, Any]) -> tuple[Any, Any, int | None, bool]:
    limit = env.spec.max_episode_steps if env.spec else None
    return env.observation_space, env.action_space, limit, env.has_wrapper_attr("action_masks")


def _action_masks(env: gym.Env[Any, Any]) -> Any:
    return env.get_wrapper_attr("action_masks")()


def _make(env_id: str, registration: Registration, make: Callable[[], Any]) -> Any:
    if lookup(env_id) is None:
        gym.registry[env_id] = registration
    return make()


def _serve(pipe: Connection, modules: list[str], make: bytes) -> None:
    os.dup2(2, 1)  # What an env prints must not end up in a command's JSON.
    held: list[Any] = []
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            function = pipe.recv_bytes()
            try:
                if not held:
                    import_modules(modules)
                    held.append(pickle.loads(make)())
                outcome = cloudpickle.dumps((pickle.loads(function)(held[0]), None))
            except Exception as error:
                ours = error if isinstance(error, RollscopeError) else EpisodeError(describe_error(error))
                outcome = cloudpickle.dumps((None, ours))
            pipe.send_bytes(outcome)
    os._exit(0)
