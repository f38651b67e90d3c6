"""Scoring episodes with a reward, and what the scores say about it."""
