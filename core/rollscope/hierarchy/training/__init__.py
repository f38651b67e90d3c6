"""Training levels, and repairing a hierarchy for a new body."""
