"""The episode player: video above per-step curves, under one cursor."""
