"""Settles how bare weights are run: by their files, by a trial, or by asking."""
