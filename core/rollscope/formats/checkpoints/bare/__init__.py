"""Bare weights: what their names, their numbers and the files beside them say about how they are run."""
