"""The parts of `api.compare`: where runs come from, fresh evaluations, and results."""
