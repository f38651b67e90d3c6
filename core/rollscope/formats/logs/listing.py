"""Lists runs and tables of results for the catalog, without reading a log."""

from collections.abc import Iterator

from rollscope.formats.items import Folder, Item
from rollscope.formats.logs import seed_scores
from rollscope.formats.logs.identity import describe_folder
from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.run_files import log_files, log_formats, owning_run
from rollscope.formats.logs.score_columns import holds_scores
from rollscope.formats.logs.table_files import may_be_table, table_columns


def recognise_runs(folder: Folder) -> Iterator[Item]:
    """One item for each run, under the path of its first log, however many it has."""
    formats = log_formats(folder.files)
    if not formats:
        return
    run = owning_run(folder.path, formats)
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
    for name in folder.files:
        if name.endswith(seed_scores.SUFFIX):
            yield Item(path=str(folder.path / name), kind="log", format="seed_scores")
        elif may_be_table(name) and holds_scores(table_columns(folder.path / name)):
            yield Item(path=str(folder.path / name), kind="log", format="table")
