"""From runs to a verdict: what counts, what is compared with what, and what the evidence supports."""
