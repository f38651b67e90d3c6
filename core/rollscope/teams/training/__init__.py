"""MADDPG and its variants."""
