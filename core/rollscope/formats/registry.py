"""Every recogniser that a scan runs. A new format is one module and one entry in its family's list."""

from rollscope.formats import (
    checkpoints,
    demonstrations,
    hierarchy_runs,
    imitation,
    logs,
    reward_files,
    teams,
)
from rollscope.formats.items import Recogniser

# The first to list a file keeps it, so the particular come before the general.
RECOGNISERS: tuple[Recogniser, ...] = (
    *hierarchy_runs.RECOGNISERS,
    *teams.RECOGNISERS,
    *reward_files.RECOGNISERS,
    *imitation.RECOGNISERS,
    *demonstrations.RECOGNISERS,
    *checkpoints.RECOGNISERS,
    *logs.RECOGNISERS,
)
