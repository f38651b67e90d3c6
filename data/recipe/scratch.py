"""A throwaway workspace, so that a recipe neither reads nor litters the user's own."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from rollscope.workspace.home import Workspace, close_workspaces, open_workspace


@contextmanager
def scratch_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ROLLSCOPE_HOME=folder):
        workspace = open_workspace()
        try:
            yield workspace
        finally:
            close_workspaces(workspace.root)
