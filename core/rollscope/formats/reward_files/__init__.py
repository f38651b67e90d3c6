"""The files of reward learning: networks, chains, feature counts, predictions and preferences."""

from rollscope.formats.items import Recogniser
from rollscope.formats.reward_files.recognition import recognise_rewards

RECOGNISERS: tuple[Recogniser, ...] = (recognise_rewards,)
