"""Charts of rewards."""
