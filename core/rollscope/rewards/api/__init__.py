"""Opening, fitting and auditing rewards."""
