"""The parts of the Rollouts page."""
