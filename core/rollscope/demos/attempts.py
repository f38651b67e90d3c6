"""Fills each position of a piece with its first attempt that is good enough to keep."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import replace
from functools import partial

import numpy as np

from rollscope.demos.options import ATTEMPTS
from rollscope.demos.plan import (
    Attempts,
    GenerationPlan,
    Piece,
    attempt_seed,
    position_of,
    reasons_text,
    succeeded,
)
from rollscope.engine.replay import replay_observations
from rollscope.engine.running import PlainLoop, stream_episodes
from rollscope.envs.wrappers import Env
from rollscope.episode import FRAME_SHAPE, Array, Episode
from rollscope.errors import EpisodeError, UsageError
from rollscope.formats.demonstrations.lazy_arrays import lazy_array
from rollscope.policies.protocol import Policy
from rollscope.specs import EnvSpec, EnvTraits

PATIENCE = 300
"""Attempts dropped in a row before the run stops. An agent that succeeds once in twenty gets through."""
_ERROR = "raised an error"
_Run = Callable[[list[int]], Iterator[Episode]]


def fill_piece(load_policy: Callable[[Env | None], Policy], plan: GenerationPlan, piece: Piece) -> Attempts:
    """`load_policy` is given the env that the policy is to play in, if there is just one."""
    found, in_a_row = Attempts(), 0
    spec, grids = plan.sources[piece.source].spec, plan.kind == "grids"
    keep = "image" if grids else None
    with ExitStack() as stack:
        if grids:  # BabyAI prints every layout that it rejects.
            stack.enter_context(redirect_stdout(io.StringIO()))
        run: _Run
        if EnvTraits.of(spec) is None:
            run = partial(stream_episodes, load_policy(None), spec, keep=keep, reuse_envs=grids)
        else:
            loop = stack.enter_context(closing(PlainLoop(spec, keep=keep)))
            run = partial(loop.play, load_policy(loop.env))
        for attempt in range(ATTEMPTS):
            positions = [place for place in range(piece.start, piece.stop) if place not in found.kept]
            if not positions:
                return found
            seeds = [attempt_seed(piece.split, plan.seed, place, attempt) for place in positions]
            for outcome in _outcomes(run, plan, seeds):
                if isinstance(outcome, EpisodeError):
                    reason: str | None = _ERROR
                    found.last_error = str(outcome)
                elif (reason := _why_dropped(outcome, plan)) is None:
                    found.kept[position_of(outcome.seed or 0)] = _with_images(outcome, plan, piece.source)
                in_a_row = in_a_row + 1 if reason else 0
                if reason:
                    found.dropped[reason] += 1
                if in_a_row >= PATIENCE:
                    raise _keeps_failing(plan, piece, found)
    raise _keeps_failing(plan, piece, found)


def _outcomes(run: _Run, plan: GenerationPlan, seeds: list[int]) -> Iterator[Episode | EpisodeError]:
    """An error ends a whole batch, so its unfinished episodes then run alone, to the same results."""
    waiting = dict.fromkeys(seeds)
    try:
        for episode in run(seeds):
            del waiting[episode.seed or 0]
            yield episode
    except EpisodeError:
        if plan.keep.on_exception == "crash":
            raise
    for seed in waiting:
        try:
            yield from run([seed])
        except EpisodeError as error:
            yield error


def _why_dropped(episode: Episode, plan: GenerationPlan) -> str | None:
    keep = plan.keep
    if keep.successes_only and not (success := succeeded(episode, plan)):
        if success is None:
            raise UsageError(
                f"{plan.sources[0].spec.env.id} does not report success (info['is_success']). "
                "Keep all episodes, or those above a return."
            )
        return "did not succeed"
    if keep.above is not None and (episode.true_return or 0) <= keep.above:
        return f"scored {keep.above:g} or less"
    if keep.most_steps is not None and episode.length > keep.most_steps:
        return f"took over {keep.most_steps:,} steps"
    return None


def _with_images(episode: Episode, plan: GenerationPlan, source: int) -> Episode:
    """The engine keeps no pixels. They are replayed when the piece is saved, an episode at a time."""
    if episode.observations is not None:
        return episode
    replayed = partial(_replayed, plan.sources[source].spec.env, episode)
    return replace(episode, observations=lazy_array(replayed, (episode.length + 1,)))


def _replayed(env: EnvSpec, episode: Episode, start: int, stop: int) -> Array:
    images = np.array([np.array(image) for image in replay_observations(env, episode)])[start:stop]
    return np.moveaxis(images, 1, -1) if images.shape[1:] == FRAME_SHAPE[::-1] else images


def _keeps_failing(plan: GenerationPlan, piece: Piece, found: Attempts) -> EpisodeError:
    name, spec = plan.sources[piece.source]
    error = f" The last error: {found.last_error}" if found.last_error else ""
    return EpisodeError(
        f"{name} keeps failing on {spec.env.id}: {len(found.kept):,} attempts were kept, while "
        f"{reasons_text(found.dropped)}.{error} Choose another level or policy, or keep more of its episodes."
    )
