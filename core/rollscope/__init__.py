"""Roll out, film and compare RL checkpoints, learned rewards and hierarchies."""
