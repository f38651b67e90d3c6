"""From a frame of results, whatever file it came from, to runs."""
