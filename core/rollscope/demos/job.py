"""Makes the pieces that a set of demonstrations still lacks, in workers, and merges them."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.demos.pieces import Tally, merge_pieces, piece_path, read_tally, save_piece
from rollscope.demos.plan import GenerationPlan, Piece
from rollscope.demos.seeds import Split
from rollscope.engine.heartbeat import watched
from rollscope.errors import CancelledError, EpisodeError, RollscopeError, UsageError
from rollscope.files import atomic_write
from rollscope.formats.demonstrations.companion import companion_output
from rollscope.formats.demonstrations.writing import write_demonstrations
from rollscope.user_code import check_unchanged
from rollscope.workspace.chunks import loaded_policy
from rollscope.workspace.runner import POLL_SECONDS, EpisodeWorkers, JobContext
from rollscope.workspace.workers.pool import WorkerPool
from rollscope.workspace.workers.worker import Isolation

Maker = Callable[[Sequence[Piece]], Generator[Piece | None, None, None]]
"""Gets these pieces onto the disk. Yields each as it lands, and None now and then while it waits."""
PARTIAL, VALID = "_partial", "_valid"
# Each save rewrites all that came before, so a fixed interval would make the time grow quadratically.
_MOST_TIME_SAVING = 0.02


def make_piece(plan: GenerationPlan, piece: Piece) -> None:
    from rollscope.demos.attempts import fill_piece

    check_unchanged((spec := plan.sources[piece.source].spec).code)
    attempts = fill_piece(partial(loaded_policy, spec), plan, piece)
    check_unchanged(spec.code)
    save_piece(plan, piece, attempts)


def in_workers(
    workers: EpisodeWorkers, plan: GenerationPlan, pieces: Sequence[Piece]
) -> Generator[Piece | None, None, None]:
    make = _make_here if isinstance(workers.pool, WorkerPool) else _make_elsewhere
    waiting, running = deque(pieces), dict[Future[bytes | None], Piece]()
    landed: list[Piece | None] = []
    try:
        while waiting or running:
            while waiting and len(running) < workers.count():
                piece = waiting.popleft()
                isolation = Isolation() if plan.runs_in_order(piece.source) else None
                running[workers.pool.submit_isolated(isolation, partial(make, plan, piece))] = piece
            yield from landed or [None]
            finished, _ = wait(running, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)
            landed = []
            for future in finished:
                landed.append(piece := running.pop(future))
                if (content := future.result()) is not None:
                    _keep(piece_path(plan.pieces_folder, piece), content)
        yield from landed
    finally:
        for future in running:
            workers.pool.abort(future)


def _make_here(plan: GenerationPlan, piece: Piece) -> bytes | None:
    with watched():
        make_piece(plan, piece)
    return None


def _make_elsewhere(plan: GenerationPlan, piece: Piece) -> bytes | None:
    """On a machine that cannot reach the output folder: the piece's file is sent back."""
    with tempfile.TemporaryDirectory() as scratch:
        _make_here(own := replace(plan, path=Path(scratch) / plan.path.name), piece)
        return piece_path(own.pieces_folder, piece).read_bytes()


def _keep(path: Path, content: bytes) -> None:
    try:
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise UsageError(
            f"{path.parent} cannot be written to ({error.strerror}). Free some space, then run this again."
        ) from error


def generate(job: JobContext, plan: GenerationPlan, make: Maker, save_interval: int) -> dict[str, Any]:
    """A job's body. Nothing at `plan.path` is touched until every piece is there."""
    return _Generation(job, plan, save_interval).run(make)


class _Generation:
    def __init__(self, job: JobContext, plan: GenerationPlan, save_interval: int) -> None:
        self._job = job
        self._plan = plan
        self._folder = plan.pieces_folder
        self._pieces = list(plan.pieces())
        self._total = sum(piece.size for piece in self._pieces)
        self._tallies: dict[Piece, Tally] = {}
        self._done = self._steps = self._dropped = self._longest = 0
        self._save_interval = save_interval
        self._saved_at, self._next_save_time = 0, 0.0

    def run(self, make: Maker) -> dict[str, Any]:
        started = time.monotonic()
        for piece in self._pieces:
            self._count(piece)
        resumed = self._saved_at = self._done
        self._job.progress(self._done, self._total)
        try:
            with closing(make([piece for piece in self._pieces if piece not in self._tallies])) as landing:
                for landed in landing:
                    self._job.check()
                    if landed is not None:
                        self._land(landed)
        except CancelledError:
            raise
        except RollscopeError as error:
            raise EpisodeError(f"{error}{self._keep_what_is_done()}") from error
        result = self._write()
        speed = (self._total - resumed) / (time.monotonic() - started)
        return {**result, "resumed": resumed, "demos_per_second": speed}

    def _count(self, piece: Piece) -> None:
        if (tally := read_tally(piece_path(self._folder, piece))) is not None:
            self._tallies[piece] = tally
            self._done += piece.size
            self._steps += sum(tally.lengths)
            self._dropped += tally.dropped.total()
            self._longest = max(self._longest, *tally.lengths)

    def _land(self, piece: Piece) -> None:
        self._count(piece)
        if piece not in self._tallies:
            raise EpisodeError(f"{piece_path(self._folder, piece)} was not written whole. Run this again.")
        lengths = {"mean_length": self._steps / self._done, "longest": self._longest}
        self._job.progress(self._done, self._total, **lengths, dropped=self._dropped)
        due = self._save_interval and self._done - self._saved_at >= self._save_interval
        if due and self._done < self._total and (now := time.monotonic()) >= self._next_save_time:
            self._write_split("train", PARTIAL)
            self._saved_at = self._done
            self._next_save_time = now + (time.monotonic() - now) / _MOST_TIME_SAVING

    def _keep_what_is_done(self) -> str:
        for piece in set(self._pieces) - set(self._tallies):
            self._count(piece)
        with suppress(RollscopeError):
            if kept := len(self._write_split("train", PARTIAL)[0].lengths):
                return f" The {kept:,} finished demonstrations are in {self._plan.path_with(PARTIAL)}."
        if not self._tallies:
            shutil.rmtree(self._folder, ignore_errors=True)
        return ""

    def _write_split(self, split: Split, ending: str) -> tuple[Tally, list[str]]:
        pieces = [piece for piece in self._pieces if piece.split == split and piece in self._tallies]
        tally = Tally()
        for piece in pieces:
            tally.add(self._tallies[piece])
        if not pieces:
            return tally, []
        demos = merge_pieces(self._plan, pieces, tally)
        losses = write_demonstrations(demos, self._plan.output(ending), self._plan.format)
        return tally, [*demos.notes, *losses]

    def _write(self) -> dict[str, Any]:
        valid, _ = self._write_split("valid", VALID)
        train, notes = self._write_split("train", "")
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(UsageError):
            for leftover in (begun := self._plan.output(PARTIAL), companion_output(begun)):
                leftover.remove_if_ours()
        lengths = np.array(train.lengths)
        return {
            "path": str(self._plan.path),
            "format": self._plan.format,
            "episodes": len(lengths),
            "dropped": train.dropped.total(),
            "valid_path": str(self._plan.path_with(VALID)) if valid.lengths else None,
            "valid_episodes": len(valid.lengths),
            "valid_dropped": valid.dropped.total(),
            "lengths": {name: float(getattr(lengths, name)()) for name in ("mean", "std", "min", "max")},
            "notes": [*notes, *([f"The last error: {train.last_error}"] if train.last_error else [])],
        }
