"""The model files and run folders of MADDPG, TeamReg and CoachReg."""

from rollscope.formats.items import Recogniser
from rollscope.formats.teams.recognition import recognise_teams

RECOGNISERS: tuple[Recogniser, ...] = (recognise_teams,)
