"""Comparing algorithms over training seeds."""
