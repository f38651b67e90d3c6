"""Episodes of format 1 have no `info`. A checked replay recovers it, and they are stored again with it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rollscope.engine.heartbeat import watched
from rollscope.episode import Episode
from rollscope.errors import CancelledError, describe_error
from rollscope.specs import EnvTraits, RolloutSpec
from rollscope.user_code import imported_modules
from rollscope.workspace.chunks import ChunkResult, chunk_result
from rollscope.workspace.home import Workspace
from rollscope.workspace.rollout_records import RolloutRecord

_AT_ONCE = 50
_failures: dict[object, str] = {}
"""A page asks at every click, and a replay that has failed would fail again."""


def fill_in_info(workspace: Workspace, record: RolloutRecord) -> str | None:
    """Returns why it could not be done, if it could not."""
    spec, store = record.spec, workspace.episodes
    lacking = [one.seed for one in store.summaries(record.key, record.seeds) if one.info is None]
    attempt = (workspace.root, record.id, *imported_modules())
    if spec is None or not lacking:
        return None
    if attempt in _failures:
        return _failures[attempt]
    # A probed env may carry state along, so its loop is played from the start.
    is_loop = EnvTraits.of(spec) is not None
    parts = [lacking] if is_loop else [lacking[at : at + _AT_ONCE] for at in range(0, len(lacking), _AT_ONCE)]
    try:
        for seeds in parts:
            episodes = store.episodes(
                record.key, range(record.first_seed if is_loop else seeds[0], seeds[-1] + 1)
            )
            result = workspace.runner.rollouts.submit(_replay_in_worker, spec, episodes, is_loop).result()
            store.add(record.key, result.payload, result.summaries)
    except CancelledError:
        raise
    except Exception as error:
        return _failures.setdefault(attempt, describe_error(error))
    return None


def _replay_in_worker(spec: RolloutSpec, episodes: Sequence[Episode], is_loop: bool) -> ChunkResult:
    from rollscope.engine.replay import replay_info
    from rollscope.envs.own_process import call_in_own_process

    replay = partial(replay_info, spec.env, episodes, one_env=is_loop)
    if is_loop:
        found = call_in_own_process(spec.env, replay)
    else:
        with watched():
            found = replay()
    filled = [replace(one, info=info) for one, info in zip(episodes, found, strict=True) if one.info is None]
    return chunk_result(spec, filled)
