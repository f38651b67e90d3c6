"""Learning to act from demonstrations: behaviour cloning and AIRL."""
