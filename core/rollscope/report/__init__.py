"""Finished results as documents: HTML, slides, PDF and loose files."""
