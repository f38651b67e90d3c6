"""Pinboards: the views that a user has kept, in the order they will be presented."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.progress import Progress, no_progress
from rollscope.report.board_store import Board, BoardStore, Pin
from rollscope.report.pins import clip_errors, read_clip, store_clip, view_content
from rollscope.views.view import MOST_CLIPS, Clip, View
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import JobKind, no_results
from rollscope.workspace.read_only import require_writable
from rollscope.workspace.runner import JobContext

PIN_JOB = JobKind("pin-films", no_results)
FIRST_TITLE = "Results"
_CURRENT = "boards.current"


@dataclass(frozen=True, kw_only=True)
class Pinned:
    title: str
    board: str
    """The board's title."""


def pin(view: View) -> Pinned:
    """Keep the view on the current board. It returns at once; films are made in the background.

    Pinning the same view again adds nothing, but tries again any film that failed.
    """
    store = editable_boards()
    board = current_board() or store.create(FIRST_TITLE, unless_any=True)
    return Pinned(title=add_view(store, board.id, view).title, board=board.title)


def boards() -> BoardStore:
    """The workspace's boards, to read."""
    return BoardStore(open_workspace().root / "boards")


def editable_boards() -> BoardStore:
    require_writable("change a board")
    return boards()


def current_board() -> Board | None:
    """The one that pins go to: the one last opened, or else the newest."""
    known, chosen = boards().listing()[0], open_workspace().settings.get(_CURRENT)
    return next((board for board in known if board.id == chosen), known[0] if known else None)


def make_current(board_id: str) -> None:
    require_writable("change a board")
    open_workspace().settings.set(_CURRENT, board_id)


def board_titled(title: str) -> Board:
    known, problems = boards().listing()
    for board in known:
        if board.title == title:
            return board
    choices = ", ".join(repr(board.title) for board in known)
    advice = f"Choose from: {choices}." if known else "Pin something in the dashboard first."
    raise UsageError(" ".join([f"No board is titled {title!r}.", advice, *problems]))


def add_view(store: BoardStore, board_id: str, view: View) -> Pin:
    workspace, board = open_workspace(), store.get(board_id)
    roots = [*map(Path, board.roots), *workspace.catalog.folders(), workspace.root]
    added = store.add_pin(board_id, view_content(view), roots)
    folder = board.pin_folder(added.id)
    missing = {
        number: clip
        for number, clip in enumerate(view.clips[:MOST_CLIPS])
        if (stored := read_clip(folder, number)) is None or clip_errors(stored)
    }
    if missing and not filming([added]):
        job = PIN_JOB.start(
            f"Films for {added.title}",
            {},
            lambda job: _film(job, store, board_id, added.id, folder, missing),
        )
        store.edit_pin(board_id, added.id, job=job.id)
    return added


def filming(pins: Sequence[Pin]) -> list[JobRecord]:
    """The jobs that are still making these pins' films."""
    jobs = []
    for job_id in filter(None, (one.job for one in pins)):
        # A board may outlive the record of its jobs.
        with suppress(UsageError):
            jobs.append(open_workspace().jobs.get(job_id))
    return [job for job in jobs if job.state == "running"]


def wait_for_films(board: Board, progress: Progress = no_progress) -> None:
    jobs = filming(board.pins)
    for done, job in enumerate(jobs):
        progress(done, len(jobs))
        PIN_JOB.job(job.id).ended(no_progress)


def _film(
    job: JobContext, store: BoardStore, board_id: str, pin_id: str, folder: Path, clips: dict[int, Clip]
) -> None:
    # One clip at a time leaves a worker free for the film that the user is waiting to see.
    for done, (number, clip) in enumerate(clips.items()):
        job.progress(done, len(clips))
        job.check()
        store_clip(folder, number, clip)
        if store.drop_if_unlisted(board_id, pin_id):
            return
