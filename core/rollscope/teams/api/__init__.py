"""Scoring and mixing teams."""
