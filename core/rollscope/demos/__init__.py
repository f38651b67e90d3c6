"""Generating, checking and inspecting sets of demonstrations."""
