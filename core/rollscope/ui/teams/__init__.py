"""The parts of the Teams page."""
