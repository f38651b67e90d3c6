"""Quicker ways to step some well-known envs. Each gives the same episodes as the env that it stands for."""
