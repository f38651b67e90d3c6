"""What audits, bounds and fits give back."""
