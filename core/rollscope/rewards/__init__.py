"""Learning, scoring and auditing rewards."""
