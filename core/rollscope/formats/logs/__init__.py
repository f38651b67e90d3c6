"""Training logs and tables of scores."""

from rollscope.formats.items import Recogniser
from rollscope.formats.logs.listing import recognise_runs, recognise_score_files

RECOGNISERS: tuple[Recogniser, ...] = (recognise_runs, recognise_score_files)
