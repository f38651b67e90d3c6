"""Recorded episodes: listed and opened by `reading`, saved by `writing`."""

from rollscope.formats.demonstrations.reading import recognise_demonstrations
from rollscope.formats.items import Recogniser

RECOGNISERS: tuple[Recogniser, ...] = (recognise_demonstrations,)
