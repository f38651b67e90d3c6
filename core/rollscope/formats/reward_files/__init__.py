from rollscope.formats.items import Recogniser

RECOGNISERS: tuple[Recogniser, ...] = ()
