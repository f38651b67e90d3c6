"""The spaces of an env as a policy would see them, and the envs that are cheap enough to try."""

import json
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from typing import NamedTuple

from rollscope.envs.catalog import find_registration, known_env_ids
from rollscope.envs.factory import make_env
from rollscope.envs.packages import BOX2D, MUJOCO, package_for
from rollscope.envs.spaces import Space
from rollscope.errors import UsageError
from rollscope.records import from_json
from rollscope.specs import EnvSpec


class EnvView(NamedTuple):
    observations: Space
    actions: Space
    has_action_masks: bool


def spec_as_json(spec: EnvSpec) -> str:
    """A spec cannot be hashed, so caches are keyed by this."""
    try:
        return json.dumps(asdict(spec), sort_keys=True)
    except TypeError as error:
        raise UsageError(
            f"The arguments of {spec.id} must be numbers, text, lists or dicts: {error}."
        ) from error


def view_of(spec: EnvSpec) -> EnvView:
    """Makes the env once per process, and never draws it."""
    return _view_of(spec_as_json(spec))


@lru_cache(maxsize=1024)
def _view_of(key: str) -> EnvView:
    with closing(make_env(from_json(EnvSpec, json.loads(key)))) as env:
        return EnvView(env.observation_space, env.action_space, env.has_wrapper_attr("action_masks"))


def envs_worth_trying(*, continuous: bool) -> list[str]:
    """Gymnasium's and the user's envs. Atari and MiniGrid have hundreds, with the same few spaces."""
    packages = (None, BOX2D, MUJOCO) if continuous else (None, BOX2D)
    return [
        name
        for name in known_env_ids()
        if package_for(name) in packages
        and not str(find_registration(name).entry_point).startswith(("ale_py", "minigrid"))
    ]
