"""Rewards that can be asked about transitions, and how their files are opened."""
