"""Which stored rollout may stand as a checkpoint's score."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rollscope.errors import RollscopeError
from rollscope.files import existing_path, file_sha256
from rollscope.formats.names import printable
from rollscope.rollouts.api import recent_rollouts
from rollscope.rollouts.results import Rollout
from rollscope.workspace.planning import ATARI_CAP

# A file that has moved is looked for by its name and its folder's, unless too many share those to hash.
_MOST_NAMESAKES = 16


def fair_rollouts(paths: Iterable[str]) -> dict[str, Rollout]:
    """By path, the fair rollout of that file's present content that has the most episodes, or the newest.

    Only files that were rolled out, or are named like one, are read.
    """
    by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        by_ending[_ending(path)].append(path)
    found: dict[str, list[Rollout]] = defaultdict(list)
    for rollout in filter(is_fair, recent_rollouts()):
        ran = printable(rollout.policy)
        namesakes = by_ending.get(_ending(ran), [])
        for path in namesakes:
            if (path == ran or len(namesakes) <= _MOST_NAMESAKES) and _holds_what_ran(path, rollout):
                found[path].append(rollout)
    # A file that does not name its env may have been tried in several, whose returns do not compare.
    return {
        path: max(rollouts, key=lambda one: len(one.seeds))
        for path, rollouts in found.items()
        if len({one.env for one in rollouts}) == 1
    }


def is_fair(rollout: Rollout) -> bool:
    """It ran to its end on today's engine, and the policy played whole episodes of its own env unhindered."""
    record, spec = rollout.record, rollout.record.spec
    if spec is None or record.error or spec.epsilon or spec.env.variations or spec.is_outdated:
        return False
    asked, own_env = record.overrides, record.proof.trained_on if record.proof else None
    return (
        len(rollout.seeds) == record.episodes
        and (spec.max_steps == ATARI_CAP or not any(summary.capped for summary in rollout.summaries))
        and not asked.env_kwargs
        and asked.statistics != "none"
        and (None in (own_env, asked.env) or own_env in (asked.env, spec.env.id))
    )


def _ending(path: str) -> tuple[str, ...]:
    return tuple(path.replace(os.sep, "/").split("/")[-2:])


def _holds_what_ran(path: str, rollout: Rollout) -> bool:
    """Every file that the policy read is there with the same content, in the same place relative to it."""
    assert rollout.record.spec is not None
    files = rollout.record.spec.policy.files.values()
    # The policy's own file, as it was spelt where the rollout was made.
    ending = _ending(rollout.policy)
    origin = next((file.path for file in files if _ending(file.path) == ending), rollout.policy)
    try:
        here = existing_path(path)
        return bool(files) and all(
            file_sha256(Path(os.path.normpath(here / os.path.relpath(file.path, origin)))) == file.sha256
            for file in files
        )
    except (RollscopeError, ValueError):
        return False
