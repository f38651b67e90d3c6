"""Makes the pieces that a set of demonstrations still lacks, and merges them."""

import shutil
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress

import numpy as np

from rollscope.demos.plan import GenerationPlan, Piece, Split, Tally, merge_pieces, piece_path, read_tally
from rollscope.demos.results import GeneratedDemos
from rollscope.errors import CancelledError, EpisodeError, RollscopeError, UsageError
from rollscope.formats.demonstrations.companion import companion_output
from rollscope.formats.demonstrations.writing import write_demonstrations
from rollscope.workspace.runner import JobContext

Maker = Callable[[Sequence[Piece]], Generator[Piece | None, None, None]]
"""Gets these pieces onto the disk. Yields each as it lands, and None now and then while it waits."""
PARTIAL, VALID = "_partial", "_valid"
# Each save rewrites all that came before, so a fixed interval would make the time grow quadratically.
_MOST_TIME_SAVING = 0.02


class Generation:
    """A job's body. Nothing at `plan.path` is touched until every piece is there."""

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

    def run(self, make: Maker) -> GeneratedDemos:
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
        return self._finish(resumed, started)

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

    def _finish(self, resumed: int, started: float) -> GeneratedDemos:
        valid, _ = self._write_split("valid", VALID)
        train, notes = self._write_split("train", "")
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(UsageError):
            for leftover in (begun := self._plan.output(PARTIAL), companion_output(begun)):
                leftover.remove_if_ours()
        lengths = np.array(train.lengths)
        return GeneratedDemos(
            path=str(self._plan.path),
            format=self._plan.format,
            episodes=len(lengths),
            dropped=train.dropped.total(),
            valid_path=str(self._plan.path_with(VALID)) if valid.lengths else None,
            valid_episodes=len(valid.lengths),
            valid_dropped=valid.dropped.total(),
            lengths={name: float(getattr(lengths, name)()) for name in ("mean", "std", "min", "max")},
            resumed=resumed,
            demos_per_second=(self._total - resumed) / (time.monotonic() - started),
            notes=[*notes, *([f"The last error: {train.last_error}"] if train.last_error else [])],
        )
