"""Saved agents: listed by `recognise`, planned without torch by `planning`, run through `loading`."""

from rollscope.formats.checkpoints.recognise import recognise_checkpoints
from rollscope.formats.items import Recogniser

RECOGNISERS: tuple[Recogniser, ...] = (recognise_checkpoints,)
