"""Composing levels that were trained elsewhere, on an env that is not ours."""
