"""Figures for a paper, drawn by Matplotlib with no browser."""
