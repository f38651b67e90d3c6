"""Policies that were learned by imitation: Rollscope's own files, and atari-irl's."""

from rollscope.formats.imitation.recognition import recognise_imitators
from rollscope.formats.items import Recogniser

RECOGNISERS: tuple[Recogniser, ...] = (recognise_imitators,)
