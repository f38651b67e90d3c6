"""Makes pieces of a set of demonstrations in worker processes, here or on a cluster."""

import tempfile
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from rollscope.demos.pieces import piece_path, save_piece, writing_piece
from rollscope.demos.plan import GenerationPlan, Piece
from rollscope.engine.heartbeat import watched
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
