"""One module per foreign format: recognise, read, write."""
