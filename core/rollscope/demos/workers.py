"""Makes pieces of a set of demonstrations: in workers, on a cluster, or through the user's launcher."""

import json
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from rollscope.demos.plan import (
    FORMAT_VERSION,
    GenerationPlan,
    Piece,
    piece_path,
    read_tally,
    save_piece,
    writing_piece,
)
from rollscope.engine.heartbeat import watched
from rollscope.errors import EpisodeError, FormatError, UsageError, describe_error
from rollscope.files import atomic_write
from rollscope.formats.limits import MAX_METADATA_BYTES, read_limited
from rollscope.outputs import utf8
from rollscope.user_code import check_unchanged
from rollscope.workspace.chunks import loaded_policy
from rollscope.workspace.runner import POLL_SECONDS, EpisodeWorkers
from rollscope.workspace.workers.pool import WorkerPool
from rollscope.workspace.workers.worker import Isolation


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
                    with writing_piece(plan, piece) as temporary:
                        temporary.write_bytes(content)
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


_BEAT_SECONDS = 2


def through_launcher(
    launcher: Sequence[str], jobs: int, timeout: float, plan: GenerationPlan, pieces: Sequence[Piece]
) -> Generator[Piece | None, None, None]:
    """Runs `launcher --shard FILE` for each shard, without a shell. It may return before the shard ends."""
    shards: list[_Shard] = []
    try:
        for index in range(min(jobs, len(pieces))):
            shards.append(_Shard(launcher, plan, index, pieces[index::jobs]))
        while any(shard.waiting for shard in shards):
            for shard in shards:
                yield from shard.poll(timeout)
            yield None
            time.sleep(POLL_SECONDS)
    finally:
        for shard in shards:
            shard.stop()


def read_shard(file: Path) -> tuple[GenerationPlan, list[Piece]]:
    try:
        content = json.loads(read_limited(file, MAX_METADATA_BYTES))
        if content["format"] != FORMAT_VERSION:
            raise ValueError("it is from another version of Rollscope")
        return GenerationPlan.from_json(content["plan"]), [Piece(*one) for one in content["pieces"]]
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{file} is not a shard ({error}). Let --job-script write it.") from error


@contextmanager
def reporting(file: Path) -> Iterator[None]:
    """Tells the launching process, through files beside the shard's, that it is alive or why it failed."""
    stopped = threading.Event()
    threading.Thread(target=_beat, args=(file.with_suffix(".alive"), stopped), daemon=True).start()
    try:
        yield
    except Exception as error:
        with suppress(OSError), atomic_write(file.with_suffix(".error")) as temporary:
            temporary.write_bytes(utf8(describe_error(error)))
        raise
    finally:
        stopped.set()


def _beat(path: Path, stopped: threading.Event) -> None:
    while not stopped.is_set():
        with suppress(OSError):
            path.touch()
        stopped.wait(_BEAT_SECONDS)


class _Shard:
    def __init__(self, launcher: Sequence[str], plan: GenerationPlan, index: int, pieces: Sequence[Piece]):
        self.waiting = deque(pieces)
        self._index = index
        self._file = plan.pieces_folder / f"shard{index}.json"
        self._heard, self._heard_at = 0, time.monotonic()
        content = {"format": FORMAT_VERSION, "plan": plan.to_json(), "pieces": pieces}
        try:
            with atomic_write(self._file) as temporary:
                temporary.write_text(json.dumps(content), encoding="utf-8")
            for stale in (".error", ".alive"):
                self._file.with_suffix(stale).unlink(missing_ok=True)
            # What it prints must not end up in the command's JSON.
            command = [*launcher, "--shard", str(self._file)]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2)
        except OSError as error:
            raise UsageError(f"Shard {index} cannot be launched ({error}). Check --job-script.") from error

    def poll(self, timeout: float) -> list[Piece]:
        """The pieces that have landed since the last call."""
        # Read first: a launcher that ends between the two checks has not failed to deliver.
        code, landed = self._process.poll(), []
        while self.waiting and read_tally(piece_path(self._file.parent, self.waiting[0])):
            landed.append(self.waiting.popleft())
        if self.waiting and not landed and (reason := self._trouble(code, timeout)):
            raise EpisodeError(f"Shard {self._index} stopped: {reason}")
        return landed

    def stop(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self.waiting else 10)
        if self._process.poll() is None:
            with suppress(psutil.Error):
                for process in psutil.Process(self._process.pid).children(recursive=True):
                    process.terminate()
            self._process.terminate()

    def _trouble(self, code: int | None, timeout: float) -> str | None:
        with suppress(OSError):
            return self._file.with_suffix(".error").read_text(encoding="utf-8")
        if code:
            return f"its launcher exited with code {code}. See what it printed, then run this again."
        # A change of time stamp, not its age: another machine's clock may differ.
        with suppress(OSError):
            if (beat := self._file.with_suffix(".alive").stat().st_mtime_ns) != self._heard:
                self._heard, self._heard_at = beat, time.monotonic()
        if time.monotonic() - self._heard_at > timeout:
            return (
                f"it has shown no sign of life for {timeout:g} s. Check that the launcher passes its "
                "arguments to `rollscope demos`; if the queue is long, raise --shard-timeout."
            )
        return None
