"""Multi-agent coordination: training teams, and playing them."""
