"""Running and replaying episodes."""
