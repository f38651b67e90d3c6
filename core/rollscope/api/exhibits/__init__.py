"""From results to exhibits: each view with its protocol, its command and its Python."""
