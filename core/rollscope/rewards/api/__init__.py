"""Opening, fitting and scoring rewards."""
