"""Training logs and tables of scores."""
