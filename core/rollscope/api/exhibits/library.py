"""The Library's table as an exhibit."""

from collections.abc import Sequence
from pathlib import Path

from rollscope.api.catalog import folder_names
from rollscope.api.exhibits.snippets import call, literal
from rollscope.api.exhibits.tables import readable
from rollscope.api.library_table import RETURN_MEANING, Show, scan_table
from rollscope.figures.numbers import counted
from rollscope.files import short_path
from rollscope.report.exhibit import Exhibit, Provenance

_NOUNS = {"checkpoints": "checkpoint", "runs": "run", "other": "file"}


def listing(
    folders: Sequence[Path], show: Show, search: str, envs: Sequence[str], algorithms: Sequence[str]
) -> Exhibit:
    paths = [short_path(folder) for folder in folders]
    table = scan_table(*folders, show=show, search=search, envs=envs, algorithms=algorithms)
    filters = {"search": search or None, "envs": list(envs) or None, "algorithms": list(algorithms) or None}
    code = call("rollscope.scan_table", *paths, show=None if show == "checkpoints" else show, **filters)
    scored = "mean_return" in table
    return Exhibit(
        title=f"{_NOUNS[show].capitalize()}s in {' and '.join(folder_names(folders))}",
        headline=f"{counted(len(table), _NOUNS[show])}.",
        table=readable(table.drop(columns="path")),
        provenance=Provenance(
            notes=[RETURN_MEANING] if scored else [],
            command=["rollscope", "scan", *paths],
            python=f"import rollscope\n\n{code}.drop(columns={literal('path')})",
        ),
    )
