"""What changed between checkpoints, and when enough episodes have run to say."""
