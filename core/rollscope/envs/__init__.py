"""Building envs from their specs."""
