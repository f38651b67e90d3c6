"""The parts of the Rewards page."""
