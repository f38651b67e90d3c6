"""The parts of the Seeds page."""
