"""The Library's table as a view."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from rollscope.files import short_path
from rollscope.library.api import scan_table
from rollscope.library.results import RETURN_MEANING, Show
from rollscope.views.source import call, literal
from rollscope.views.tables import readable
from rollscope.views.view import Provenance, View
from rollscope.wording import counted
from rollscope.workspace.folders import folder_names

_NOUNS = {"checkpoints": "checkpoint", "runs": "run", "other": "file"}


def listing(
    folders: Sequence[Path], show: Show, search: str, envs: Sequence[str], algorithms: Sequence[str]
) -> View:
    # The page draws from its own table, so the folders are scanned only for a pin.
    table = cache(partial(scan_table, *folders, show=show, search=search, envs=envs, algorithms=algorithms))

    def provenance() -> Provenance:
        paths = [short_path(folder) for folder in folders]
        filters = {
            "search": search or None,
            "envs": list(envs) or None,
            "algorithms": list(algorithms) or None,
        }
        code = call("rollscope.scan_table", *paths, show=None if show == "checkpoints" else show, **filters)
        return Provenance(
            notes=[RETURN_MEANING] if "mean_return" in table() else [],
            command=["rollscope", "scan", *paths],
            python=f"import rollscope\n\n{code}.drop(columns={literal('path')})",
        )

    return View(
        title=f"{_NOUNS[show].capitalize()}s in {' and '.join(folder_names(folders))}",
        headline=lambda: f"{counted(len(table()), _NOUNS[show])}.",
        table=lambda: readable(table().drop(columns="path")),
        provenance=provenance,
    )
