"""Trainers whose config says exactly how their weights are run. `chains.py` is what they share."""
