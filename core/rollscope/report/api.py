"""Pinning views to boards, and writing a board, or all that a folder supports, as one file or as figures.

Every page imports this for its pin buttons, so the other features and the writers are imported on use.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from rollscope.errors import CancelledError, UsageError, describe_error, missing_extra
from rollscope.files import DEMO_FOLDER, PathLike, absolute_path
from rollscope.formats.names import printable
from rollscope.media.browser import find_browser
from rollscope.options import with_options
from rollscope.outputs import Output, utf8
from rollscope.progress import Progress, no_progress, shown
from rollscope.report.board_store import BoardStore, clip_errors, read_clip, store_clip, view_content
from rollscope.report.document import UNFINISHED, Document, read_board
from rollscope.report.options import FigureFormat, FigureOptions, SizeOptions
from rollscope.report.results import (
    Board,
    FigureFiles,
    Pin,
    Pinned,
    Report,
    SavedFigure,
    SavedFigures,
    file_stem,
)
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts.api import check_metric
from rollscope.rollouts.options import MetricOptions
from rollscope.views.view import MOST_CLIPS, Clip, View
from rollscope.workspace.access import require_writable
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import JobKind, no_results
from rollscope.workspace.runner import JobContext

if TYPE_CHECKING:
    from rollscope.report.folder_parts import FolderParts

REPORT_JOB = JobKind("report", no_results)
PIN_JOB = JobKind("pin-films", no_results)
FIRST_TITLE = "Results"
_CURRENT = "boards.current"
FORMATS = {".html": "HTML", ".pptx": "PowerPoint", ".pdf": "PDF", ".zip": "Zip"}
_Change = Callable[[View], View]


@with_options
def write_report(
    folder: PathLike | None = None,
    *,
    out: PathLike,
    board: str | None = None,
    title: str | None = None,
    keep_paths: bool = False,
    overwrite: bool = False,
    size: SizeOptions,
    options: EpisodeOptions,
    scoring: MetricOptions,
    compute: ComputeOptions,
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

    Raises:
        UsageError: if there is nothing to report, or `out` cannot be written. An existing file is kept.
        MissingExtraError: if the format needs the `report` extra or a browser, and there is none.
    """
    check_name(absolute_path(out))
    found = _parts_asked_for(folder, board, options, scoring, compute)
    output = Output.at(out, overwrite=overwrite, inputs=_inputs(found))
    check_format(output.path.suffix.lower(), charts=folder is not None)
    with shown(progress, "Report") as report, _board_of(found, board, report) as (chosen, failures):
        wait_for_films(chosen, report)
        with output.writing() as draft:
            written = export_board(
                replace(chosen, title=title or chosen.title), draft, keep_paths, report, size
            )
    notes = [remark for remark in chosen.remarks if remark not in failures]
    return replace(written, path=output.path, errors=[*failures, *written.errors], notes=notes)


@with_options
def save_figure(
    drawn: object, path: PathLike, *, overwrite: bool = False, look: FigureOptions
) -> SavedFigure:
    """Write a chart at print size, beside its points as CSV and the Python that redraws it; or a film strip.

    Args:
        drawn: what a result's `plot()` or `watch()` gives.
        path: its suffix picks the format: `.pdf`, `.svg` or `.png`.
        overwrite: replace files that Rollscope did not write.
    """
    from rollscope.report.figures.subjects import drawn_view

    view, output = drawn_view(drawn), Output.at(path, overwrite=overwrite)
    if (kind := output.path.suffix[1:]).lower() not in get_args(FigureFormat):
        raise UsageError(f"{output.path} does not name a figure's format. End it in .pdf, .svg or .png.")
    return _saved(view.title, draw_view(view, output.path.stem, [kind], look), output)


@with_options
def write_figures(
    folder: PathLike | None = None,
    *,
    out: PathLike,
    format: FigureFormat = "pdf",
    only: str = "",
    board: str | None = None,
    overwrite: bool = False,
    look: FigureOptions,
    options: EpisodeOptions,
    scoring: MetricOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> SavedFigures:
    """Write each chart and film of a folder's report, or with no folder of the pinboard, as `save_figure`
    does, and with its protocol as a paragraph.

    Args:
        out: the folder to write them in.
        only: text that a figure's title must hold.
        board: the title of the board. By default, the one last opened in the dashboard.
    """
    from rollscope.report.figures.files import figure_files

    def is_wanted(title: str) -> bool:
        return only.casefold() in title.casefold()

    def lightened(view: View) -> View:
        return view if view.figure is None and is_wanted(view.title) else replace(view, clips=())

    found, saved = _parts_asked_for(folder, board, options, scoring, compute), list[SavedFigure]()
    # It stands for the files to come, so that a folder which cannot be written is refused before the work.
    place = Output.at(absolute_path(out) / f".{format}", overwrite=overwrite, inputs=_inputs(found))
    with shown(progress, "Figures") as report, _board_of(found, board, report, lightened) as (chosen, errors):
        pins = [one for one in chosen.pins if one.kind in ("chart", "film")]
        if not (wanted := tuple(one for one in pins if is_wanted(one.title))):
            titles = ", ".join(repr(one.title) for one in pins) or "none"
            raise UsageError(
                f"There is no chart or film{only and f' with {only!r} in its title'}. Found: {titles}."
            )
        wait_for_films(replace(chosen, pins=tuple(one for one in wanted if one.kind == "film")), report)
        document, stems = read_board(replace(chosen, pins=wanted)), Counter[str]()
        for done, section in enumerate(document.sections):
            report(done, len(document.sections))
            stems[stem := file_stem(section.title)] += 1
            stem += f"_{stems[stem]}" * (stems[stem] > 1)
            try:
                output = place.beside(place.path.with_name(f"{stem}.{format}"))
                saved.append(_saved(section.title, figure_files(section, stem, [format], look), output))
            except Exception as error:
                errors.append(f"{section.title}: {describe_error(error)}")
    return SavedFigures(figures=saved, errors=[*errors, *document.unreadable])


def protocol_paragraph(result: object) -> str:
    """How a result was made, to paste into a paper: its env and versions, episodes, seeds, actions and
    interval. Its notes follow. A result over several envs or tasks has a paragraph for each.
    """
    from rollscope.report.figures.subjects import views_of

    return "\n\n".join(map(view_paragraph, views_of(result)))


def view_paragraph(view: View) -> str:
    from rollscope.report.figures.paragraph import paragraph_and_notes
    from rollscope.report.figures.subjects import section_of

    with section_of(view, film=False) as section:
        return paragraph_and_notes(section)


def draw_view(view: View, stem: str, formats: Sequence[str], look: FigureOptions) -> FigureFiles:
    from rollscope.report.figures.files import figure_files
    from rollscope.report.figures.subjects import section_of

    with section_of(view) as section:
        return figure_files(section, stem, formats, look)


def _saved(title: str, drawn: FigureFiles, output: Output) -> SavedFigure:
    # Every place is checked first, so that a refusal leaves no figure beside another's points.
    outputs = {name: output.beside(output.path.with_name(name)) for name in drawn.files}
    files = [outputs[name].write(content) for name, content in drawn.files.items()]
    return SavedFigure(title=title, path=output.path, files=files, notes=drawn.notes)


def _parts_asked_for(
    folder: PathLike | None,
    board: str | None,
    options: EpisodeOptions,
    scoring: MetricOptions,
    compute: ComputeOptions,
) -> "FolderParts | None":
    if folder is not None and board is not None:
        raise UsageError("A report is of a folder or of a board. Give only one of them.")
    if folder is None and scoring.changed():
        raise UsageError(
            "A pin keeps the metric that it was made with. Leave the metric out, or give a folder."
        )
    check_metric(scoring, compute)
    return None if folder is None else replace(_folder_parts(folder, options, compute), scoring=scoring)


def _inputs(found: "FolderParts | None") -> list[Path]:
    return [] if found is None else [found.folder, *(Path(item.path) for item in found.items)]


@contextmanager
def _board_of(
    found: "FolderParts | None", title: str | None, progress: Progress, pinned: _Change = lambda view: view
) -> Iterator[tuple[Board, list[str]]]:
    """The user's board, or one of the folder that lasts until the block ends, and what failed in it."""
    if found is None:
        yield _board_to_write(title), []
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        store = BoardStore(Path(scratch))
        board = store.create(_title(found.folder))
        failures = _fill(store, board.id, found, progress, pinned)
        yield store.get(board.id), failures


def export_board(
    board: Board, target: Path, keep_paths: bool, progress: Progress, size: SizeOptions
) -> Report:
    document = read_board(board, keep_paths=keep_paths)
    if not document.sections:
        raise UsageError(
            "\n".join([f"No pin of the board {board.title!r} can be read.", *document.unreadable])
        )
    undrawn = _write(document, target, progress, size.most_bytes)
    titles = [section.title for section in document.sections]
    errors = [*document.problems, *undrawn]
    return Report(path=target, size=target.stat().st_size, titles=titles, errors=errors, notes=[])


def board_page(
    board: Board, only: str | None, plotly_address: str, film_address: Callable[[Path], str]
) -> bytes:
    """The board, or only the pin with this id, as the page that its export would be."""
    from rollscope.report.html import served_html

    document = read_board(
        board, only=only, unfinished="It is still being made." if filming(board.pins) else UNFINISHED
    )
    return utf8(served_html(document, plotly_address=plotly_address, film_address=film_address))


def pin_problems(board: Board, one: Pin, *, keep_paths: bool) -> Sequence[str]:
    """What of it cannot be shown. A film that is still being made is no problem."""
    busy = filming([one])
    document = read_board(board, only=one.id, keep_paths=keep_paths)
    return document.unreadable if busy else document.problems


def board_remarks(board: Board, *, keep_paths: bool) -> Sequence[str]:
    return read_board(replace(board, pins=()), keep_paths=keep_paths).remarks


def start_folder_board(folder: PathLike) -> Board:
    """A new board, which a job fills with everything that the folder supports."""
    store, found = editable_boards(), _folder_parts(folder, EpisodeOptions(), ComputeOptions())
    board = store.create(_title(found.folder))
    make_current(board.id)
    REPORT_JOB.start(
        board.title, {"board": board.id}, lambda job: _fill(store, board.id, found, job.progress)
    )
    return board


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
        film = partial(_film, store, board_id, added.id, folder, missing)
        job = PIN_JOB.start(f"Films for {added.title}", {}, film)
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


def _folder_parts(folder: PathLike, options: EpisodeOptions, compute: ComputeOptions) -> "FolderParts":
    from rollscope.report.folder_parts import FolderParts

    path = source_path(folder)
    return FolderParts(path, scan(path), options, compute)


def _title(folder: Path) -> str:
    return "Rollscope's demo" if folder == DEMO_FOLDER else f"Results in {printable(folder.name)}"


def _board_to_write(title: str | None) -> Board:
    board = current_board() if title is None else board_titled(title)
    if board is None or not board.pins:
        empty = "The pinboard is empty." if board is None else f"The board {board.title!r} is empty."
        advice = "Pin something in the dashboard, or name a folder: rollscope report demo --out report.html"
        raise UsageError("\n".join([f"{empty} {advice}", *boards().listing()[1]]))
    return board


def _fill(
    store: BoardStore,
    board_id: str,
    found: "FolderParts",
    progress: Progress,
    pinned: _Change = lambda view: view,
) -> list[str]:
    """Pin what `pinned` makes of each view, as it comes. Gives what failed."""
    store.edit(board_id, roots=(printable(str(found.folder)),))
    parts = found.parts()
    for done, (name, make) in enumerate(parts):

        def still_at(*_: int, done: int = done, **_metrics: float) -> None:
            progress(done, len(parts))

        still_at()
        store.get(board_id)  # Stop if the user has deleted it.
        try:
            for view in make(still_at):
                add_view(store, board_id, pinned(view))
        except CancelledError:
            raise
        except Exception as error:
            found.failures.append(f"{name}: {describe_error(error)}")
    failures = list(dict.fromkeys(map(printable, found.failures)))
    remarks = (*failures, *dict.fromkeys(map(printable, found.skipped)))
    store.edit(board_id, remarks=remarks)
    if not store.get(board_id).pins:
        nothing = nothing_found(found.folder, "logs, checkpoints, rewards, levels or teams to report on")
        raise UsageError("\n".join(remarks[:10])) if remarks else nothing
    return failures


def _film(
    store: BoardStore, board_id: str, pin_id: str, folder: Path, clips: dict[int, Clip], job: JobContext
) -> None:
    # One clip at a time leaves a worker free for the film that the user is waiting to see.
    for done, (number, clip) in enumerate(clips.items()):
        job.progress(done, len(clips))
        job.check()
        store_clip(folder, number, clip)
        if store.drop_if_unlisted(board_id, pin_id):
            return


def _write(document: Document, path: Path, progress: Progress, most_bytes: int | None) -> list[str]:
    """Gives a message for each chart or film that could not be drawn. The rest is written."""
    from rollscope.report.html import standalone_html

    suffix = path.suffix.lower()
    check_format(suffix, charts=any(section.figure for section in document.sections))
    if suffix == ".html":
        path.write_bytes(utf8(standalone_html(document, most_bytes)))
        return []
    from rollscope.report.fitting import fit_deck
    from rollscope.report.stills import Stills

    if suffix == ".pptx":
        from rollscope.report.powerpoint import write_powerpoint as write
    elif suffix == ".pdf":
        from rollscope.report.pdf import write_pdf as write
    else:
        from rollscope.report.archive import write_archive as write
    with Stills() as stills:
        write(document, path, stills, progress)
    if suffix == ".pptx" and most_bytes is not None:
        fit_deck(path, most_bytes)
    return list(dict.fromkeys(stills.problems))


def check_format(suffix: str, *, charts: bool = True) -> None:
    """Raises `MissingExtraError` if this machine lacks what the format needs."""
    if suffix == ".pptx" and find_spec("pptx") is None:
        raise missing_extra("A PowerPoint report", "report")
    if suffix == ".pdf" or (charts and suffix == ".pptx"):
        find_browser(f"A {FORMATS[suffix]} report")


def check_name(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112  This one never raises.
        raise UsageError(f"{path} is a folder. Name the file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path} does not name a report format. End it in {', '.join(FORMATS)}.")
