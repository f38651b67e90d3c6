"""Training by any method, as background jobs."""
