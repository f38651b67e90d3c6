"""What training methods share: their protocol, saved state, run folders and cloning."""
