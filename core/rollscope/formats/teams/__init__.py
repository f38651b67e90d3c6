"""The model files and run folders of MADDPG, TeamReg and CoachReg."""
