"""Recorded episodes: listed by `recognition`, opened by `reading`, saved by `writing`."""

from rollscope.formats.demonstrations.recognition import recognise_demonstrations
from rollscope.formats.items import Recogniser

RECOGNISERS: tuple[Recogniser, ...] = (recognise_demonstrations,)
