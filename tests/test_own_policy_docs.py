"""The examples in docs/own-policy-and-env.md, run as they are printed."""

import re
from pathlib import Path

import pytest

from rollscope.engine.running import run_episodes
from rollscope.envs.resolve import resolve_env
from rollscope.policies.baselines import FunctionPolicy
from rollscope.specs import PolicySpec, RolloutSpec
from tests.own_code import own_module  # noqa: F401

PAGE = Path(__file__).parents[1] / "docs" / "own-policy-and-env.md"
CORRIDOR, *POLICIES, _ = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("env_id", ["Corridor-v0", "{}:Corridor"])
def test_the_env(env_id, own_module):  # noqa: F811
    env, _ = resolve_env(env_id.format(own_module(CORRIDOR)), {"length": 8})
    spec = RolloutSpec(policy=PolicySpec(kind="python"), env=env, max_steps=99)
    assert run_episodes(FunctionPolicy(lambda _: 1), spec, [0])[0].true_return == -8


@pytest.mark.parametrize("example", POLICIES, ids=["function", "object"])
def test_the_policies_balance_the_pole(example):
    exec(example, names := {"__name__": "example"})
    assert min(names["rollout"].returns) > 100
