"""The notebooks, in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def executed(notebook, folder):
    # The kernel talks through socket files, and listens on no port.
    config = Config(KernelManager={"transport": "ipc", "ip": str(folder / "kernel")})
    NotebookClient(notebook, timeout=240, config=config, resources={"metadata": {"path": folder}}).execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_shows_a_chart_and_a_film(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Clear the outputs before committing."
    cells = executed(notebook, tmp_path)
    shown = [output.get("data", {}) for outputs in cells for output in outputs]
    assert all(cells) and not [
        out.text for outputs in cells for out in outputs if out.get("name") == "stderr"
    ]
    assert any("application/vnd.plotly.v1+json" in data for data in shown)
    assert any("data:video/mp4;base64," in data.get("text/html", "") for data in shown)
