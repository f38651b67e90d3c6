"""Training runs, written as folders that the catalog opens."""
