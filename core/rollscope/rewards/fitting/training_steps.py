"""The steps that a fit draws from, and the pieces of them that it compares."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.learning.episode_sets import EpisodeSet, Transitions, stream_transitions
from rollscope.progress import Progress
from rollscope.rewards.options import FitOptions

_FRAME_STRIDES = {"drex": 4, "brex": 1}
_LONGEST_WHOLE_VECTOR_PIECE = 250


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingSteps:
    """All episodes end to end."""

    inputs: Array
    """[steps, ...], as the network reads them."""
    actions: Array
    lengths: Array

    @property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @property
    def on_frames(self) -> bool:
        return self.inputs.ndim > 2


@dataclass(frozen=True, kw_only=True, eq=False)
class PieceBatch:
    """Pair i compares piece 2i, the worse, with piece 2i + 1."""

    rows: Array
    """The steps of all pieces, in order."""
    pieces: Array
    """The piece that each row belongs to."""
    pairs: int


@contextmanager
def gather_steps(
    sets: Sequence[EpisodeSet], read: Callable[[Transitions], Array], progress: Progress
) -> Iterator[TrainingSteps]:
    """The inputs lie in a temporary file, since an hour of Atari frames is 1.5 GB."""
    episodes = [(episode, one.env) for one in sets for episode in one.episodes]
    lengths = np.array([episode.length for episode, _ in episodes])
    if not lengths.all():
        raise UsageError("An episode has no steps, so nothing can be learned from it. Leave it out.")
    with tempfile.TemporaryFile() as file:
        for done, (episode, env) in enumerate(episodes):
            progress(done, len(episodes))
            for steps in stream_transitions(episode, env):
                block = np.ascontiguousarray(read(steps))
                if block.dtype.kind == "f" and not np.isfinite(block).all():
                    raise UsageError("An episode has NaN or infinite observations. Leave it out.")
                file.write(block.data)
        file.flush()
        inputs = np.memmap(file, dtype=block.dtype, mode="r", shape=(lengths.sum(), *block.shape[1:]))
        actions = np.concatenate([episode.actions for episode, _ in episodes])
        yield TrainingSteps(inputs=np.asarray(inputs), actions=actions, lengths=lengths)


def draw_pieces(
    steps: TrainingSteps, pairs: Array, count: int, options: FitOptions, rng: np.random.Generator
) -> PieceBatch:
    starts, rows = steps.starts, []
    for pair in pairs[rng.integers(len(pairs), size=count)]:
        cut = _snippets if options.pieces == "snippets" else _whole
        both = cut(steps.lengths[pair], steps.on_frames, options, rng)
        rows += [start + piece for start, piece in zip(starts[pair], both, strict=True)]
    pieces = np.repeat(np.arange(len(rows)), [len(piece) for piece in rows])
    return PieceBatch(rows=np.concatenate(rows), pieces=pieces, pairs=count)


def _snippets(lengths: Array, on_frames: bool, options: FitOptions, rng: np.random.Generator) -> list[Array]:
    """Equally long, so that length cannot decide. The better starts no earlier: progress is good."""
    longest = min(options.snippet_length or 1, lengths.min())
    length = int(rng.integers(max(1, longest // 2), longest + 1))
    worse = int(rng.integers(lengths.min() - length + 1))
    better = int(rng.integers(worse, lengths[1] - length + 1))
    stride = _FRAME_STRIDES.get(options.method, 2) if on_frames else 1
    return [np.arange(start, start + length, stride) for start in (worse, better)]


def _whole(lengths: Array, on_frames: bool, _: FitOptions, rng: np.random.Generator) -> list[Array]:
    """One stride for both, so that the sums stay in proportion."""
    stride = rng.integers(3, 7) if on_frames else -(-lengths.max() // _LONGEST_WHOLE_VECTOR_PIECE)
    offsets = 6 if on_frames else int(stride)
    return [np.arange(int(rng.integers(min(offsets, length))), length, stride) for length in lengths.tolist()]
