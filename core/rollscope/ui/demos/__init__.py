"""The parts of the Demos page."""
