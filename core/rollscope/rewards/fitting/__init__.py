"""Learning a reward from episodes. This runs in a worker."""
