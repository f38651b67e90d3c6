"""Saved agents, in the formats of `table`: listed by `recognise`, then `planning` and `loading`."""
