"""How one policy fails, from which starts, and whether a failing episode could still have been saved."""
