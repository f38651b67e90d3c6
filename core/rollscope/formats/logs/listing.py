"""Lists runs and tables of results for the catalog, without reading a log."""

from collections.abc import Iterator

from rollscope.formats.items import Folder, Item
from rollscope.formats.logs.log_formats import SummaryFormat, file_format, logs_among
from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.run_files import log_files, owning_run
from rollscope.formats.logs.run_folder import describe_folder


def recognise_runs(folder: Folder) -> Iterator[Item]:
    """One item for each run, under the path of its first log, however many it has."""
    if not (own := logs_among(folder.path, folder.files)):
        return
    run = owning_run(folder.path, own)
    logs = log_files(run)
    if not logs or (run / logs[0]).parent != folder.path:
        return
    found = describe_folder(run, logs)
    yield Item(
        path=str(run / logs[0]),
        kind="log",
        format=found.format,
        run=str(run),
        env=found.task,
        algorithm=found.algorithm and spoken(found.algorithm),
        seed=found.seed,
    )


def recognise_score_files(folder: Folder) -> Iterator[Item]:
    in_run = bool(logs_among(folder.path, folder.files))
    for name in folder.files:
        if (kind := file_format(folder.path, name)) is None:
            continue
        if isinstance(kind, SummaryFormat) or kind.holds_results(folder.path / name, in_run=in_run):
            yield Item(path=str(folder.path / name), kind="log", format=kind.name)
