"""Composing a low level with a high level."""
