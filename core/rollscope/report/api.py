"""Reports: a pinboard, or everything that a folder supports, written as one file."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rollscope.errors import CancelledError, UsageError, describe_error
from rollscope.files import DEMO_FOLDER, PathLike, absolute_path
from rollscope.formats.names import printable
from rollscope.options import checked_arguments
from rollscope.outputs import Output
from rollscope.progress import Progress, shown
from rollscope.report.board_store import Board, BoardStore
from rollscope.report.boards import (
    add_view,
    board_titled,
    boards,
    current_board,
    editable_boards,
    make_current,
    wait_for_films,
)
from rollscope.report.document import read_board
from rollscope.report.export import check_format, check_name, export
from rollscope.report.folder_parts import Evaluating, Survey
from rollscope.user_code import import_modules
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.jobs import JobKind, no_results

REPORT_JOB = JobKind("report", no_results)


@dataclass(frozen=True, kw_only=True)
class Report:
    """A report that has been written."""

    path: Path
    size: int
    """In bytes."""
    titles: list[str]
    """Of its pins, in order."""
    errors: list[str]
    """What failed. The rest was written."""
    notes: list[str]
    """What was left out without failing, such as a reward with no episodes to score."""


@checked_arguments
def write_report(
    folder: PathLike | None = None,
    *,
    out: PathLike,
    board: str | None = None,
    title: str | None = None,
    keep_paths: bool = False,
    overwrite: bool = False,
    episodes: int = 20,
    seed: int = 0,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write everything that a folder supports as one file, or with no folder, the pinboard.

    A part that fails is listed in the result's `errors`, and the rest is still written.

    Args:
        folder: runs, rewards, levels or teams, or `demo`. Episodes that are not stored yet are run.
        out: its suffix picks the format: `.html`, `.pptx`, `.pdf` or `.zip`.
        board: the title of the board to write. By default, the one last opened in the dashboard.
        keep_paths: leave this machine's paths in commands, notes and labels.
        overwrite: replace a file that Rollscope did not write. An input is never replaced.
        episodes: for each policy of a folder. It and the arguments after it are those of `roll_out`.

    Raises:
        UsageError: if there is nothing to report, or `out` cannot be written. An existing file is kept.
        MissingExtraError: if the format needs the `report` extra or a browser, and there is none.
    """
    check_name(absolute_path(out))
    if folder is not None and board is not None:
        raise UsageError("A report is of a folder or of a board. Give only one of them.")
    import_modules(imports)
    how = Evaluating(episodes=episodes, seed=seed, workers=workers, cluster=cluster)
    survey = None if folder is None else _survey(folder, how)
    inputs = [] if survey is None else [survey.folder, *(Path(item.path) for item in survey.items)]
    output = Output.at(out, overwrite=overwrite, inputs=inputs)
    check_format(output.path.suffix.lower(), charts=folder is not None)
    with (
        shown(progress, "Report") as report,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        if survey is None:
            store, chosen, failures = boards(), _board_to_write(board), []
        else:
            store = BoardStore(Path(scratch))
            chosen = store.create(_title(survey.folder))
            failures = _fill(store, chosen.id, survey, report)
        wait_for_films(store.get(chosen.id), report)
        chosen = store.get(chosen.id)
        with output.writing() as draft:
            written = export_board(replace(chosen, title=title or chosen.title), draft, keep_paths, report)
    notes = [remark for remark in chosen.remarks if remark not in failures]
    return replace(written, path=output.path, errors=[*failures, *written.errors], notes=notes)


def export_board(board: Board, target: Path, keep_paths: bool, progress: Progress) -> Report:
    document = read_board(board, keep_paths=keep_paths)
    if not document.sections:
        raise UsageError(
            "\n".join([f"No pin of the board {board.title!r} can be read.", *document.unreadable])
        )
    undrawn = export(document, target, progress)
    titles = [section.title for section in document.sections]
    errors = [*document.problems, *undrawn]
    return Report(path=target, size=target.stat().st_size, titles=titles, errors=errors, notes=[])


def start_folder_board(folder: PathLike) -> Board:
    """A new board, which a job fills with everything that the folder supports."""
    store, survey = editable_boards(), _survey(folder, Evaluating())
    board = store.create(_title(survey.folder))
    make_current(board.id)
    REPORT_JOB.start(
        board.title, {"board": board.id}, lambda job: _fill(store, board.id, survey, job.progress)
    )
    return board


def _survey(folder: PathLike, how: Evaluating) -> Survey:
    path = source_path(folder)
    return Survey(path, scan(path), how)


def _title(folder: Path) -> str:
    return "Rollscope's demo" if folder == DEMO_FOLDER else f"Results in {printable(folder.name)}"


def _board_to_write(title: str | None) -> Board:
    board = current_board() if title is None else board_titled(title)
    if board is None or not board.pins:
        empty = "The pinboard is empty." if board is None else f"The board {board.title!r} is empty."
        advice = "Pin something in the dashboard, or name a folder: rollscope report demo --out report.html"
        raise UsageError("\n".join([f"{empty} {advice}", *boards().listing()[1]]))
    return board


def _fill(store: BoardStore, board_id: str, survey: Survey, progress: Progress) -> list[str]:
    """Pin each part as it is made. Gives what failed."""
    store.edit(board_id, roots=(printable(str(survey.folder)),))
    parts = survey.parts()
    for done, (name, make) in enumerate(parts):

        def still_at(*_: int, done: int = done, **_metrics: float) -> None:
            progress(done, len(parts))

        still_at()
        store.get(board_id)  # Stop if the user has deleted it.
        try:
            for view in make(still_at):
                add_view(store, board_id, view)
        except CancelledError:
            raise
        except Exception as error:
            survey.failures.append(f"{name}: {describe_error(error)}")
    failures = list(dict.fromkeys(map(printable, survey.failures)))
    remarks = (*failures, *dict.fromkeys(map(printable, survey.skipped)))
    store.edit(board_id, remarks=remarks)
    if not store.get(board_id).pins:
        nothing = nothing_found(survey.folder, "logs, checkpoints, rewards, levels or teams to report on")
        raise UsageError("\n".join(remarks[:10])) if remarks else nothing
    return failures
