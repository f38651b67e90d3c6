"""Scoring and watching policies."""
