"""Networks that were exported with their graph. Each reader gives a `Graph`, which `agents.py` runs."""
