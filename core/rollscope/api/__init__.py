"""The functions that the dashboard, the command line and notebooks call."""
