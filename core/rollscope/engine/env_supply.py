"""Where a row's env comes from when an episode begins, and what becomes of it afterwards."""

from contextlib import closing, suppress

from rollscope.engine.probe import state_after_reset
from rollscope.engine.shared_state import SharedState
from rollscope.engine.tapped_env import TappedEnv
from rollscope.errors import EpisodeError
from rollscope.specs import EnvSpec


class LeftStateError(EpisodeError):
    """An episode left something behind, so those that ran beside it or after it are not the plain loop's."""

    def __init__(self) -> None:
        super().__init__("The env keeps state from one episode to the next, so it must be run in order.")


class NewEnvs:
    """A new env for each episode."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def take(self) -> TappedEnv:
        return TappedEnv(self.spec)

    def give_back(self, tapped: TappedEnv) -> None:
        tapped.env.close()

    def close(self) -> None:
        """Closes the envs that it holds."""


class RenewedEnvs(NewEnvs):
    """Envs that are used again, after `TappedEnv.renew`."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        self._spare: list[TappedEnv] = []

    def take(self) -> TappedEnv:
        return self._spare.pop() if self._spare else super().take()

    def give_back(self, tapped: TappedEnv) -> None:
        tapped.renew()
        self._spare.append(tapped)

    def close(self) -> None:
        for tapped in self._spare:
            tapped.env.close()


class CheckedEnvs(NewEnvs):
    """New envs, each checked after its episode: one more reset must make it the same as an unused one.

    A probe plays at random, and so misses a curriculum that only a good policy moves. This does not.
    """

    def __init__(self, spec: EnvSpec, shared: SharedState) -> None:
        super().__init__(spec)
        self._shared = shared
        with closing((unused := self.take()).env):
            self._start = self._state(unused)
        shared.note_new_modules()

    def give_back(self, tapped: TappedEnv) -> None:
        with closing(tapped.env):
            if self._start is None or self._state(tapped) != self._start:
                raise LeftStateError

    def _state(self, tapped: TappedEnv) -> bytes | None:
        with suppress(Exception):
            return state_after_reset(tapped, self._shared)
        return None


class OneEnv(NewEnvs):
    """The same env for every episode. Whoever made it closes it."""

    def __init__(self, spec: EnvSpec, tapped: TappedEnv) -> None:
        super().__init__(spec)
        self._tapped = tapped

    def take(self) -> TappedEnv:
        self._tapped.last_action = None
        return self._tapped

    def give_back(self, tapped: TappedEnv) -> None:
        """It is left as its episode ended."""
