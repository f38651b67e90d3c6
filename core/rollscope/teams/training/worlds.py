"""The worlds that a team trains in. Each gets its own process if copies of the env would share state."""

from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from rollscope.engine.probe import keeps_to_itself
from rollscope.envs.own_process import OwnProcess, seed_global_generators
from rollscope.envs.teams.catalog import make_parallel_env, make_team_batch
from rollscope.envs.teams.foreign import ParallelBatch
from rollscope.envs.teams.protocol import TeamBatch
from rollscope.specs import EnvSpec


def make_training_worlds(spec: EnvSpec, count: int, dump_folder: Path) -> TeamBatch:
    if keeps_to_itself(spec):
        return make_team_batch(spec, count, dump_folder)
    return ParallelBatch(lambda _: _ParallelEnvInOwnProcess(spec), count)


class _ParallelEnvInOwnProcess:
    """As much of PettingZoo's interface as `ParallelWorld` uses."""

    def __init__(self, spec: EnvSpec) -> None:
        self._process = OwnProcess(spec, partial(make_parallel_env, spec))
        self.possible_agents, self.max_cycles = self._process.apply(_describe)
        self.agents: list[Any] = []
        self.unwrapped = self

    def observation_space(self, agent: Any) -> Any:
        return self._process.apply(methodcaller("observation_space", agent))

    def action_space(self, agent: Any) -> Any:
        return self._process.apply(methodcaller("action_space", agent))

    def reset(self, seed: int) -> Any:
        self._process.apply(partial(seed_global_generators, seed))
        return self._move(methodcaller("reset", seed=seed))

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._move(methodcaller("step", actions))

    def close(self) -> None:
        self._process.close(methodcaller("close"))

    def _move(self, call: methodcaller) -> Any:
        outcome, self.agents = self._process.apply(partial(_with_agents, call))
        return outcome


def _describe(env: Any) -> tuple[list[Any], Any]:
    return list(env.possible_agents), getattr(env.unwrapped, "max_cycles", None)


def _with_agents(call: methodcaller, env: Any) -> tuple[Any, list[Any]]:
    return call(env), list(env.agents)
