"""Bodies, tasks, and the views through which each level of a hierarchy sees them."""
