"""Multi-agent tasks: many worlds at once as arrays, and as PettingZoo and Gymnasium envs."""
