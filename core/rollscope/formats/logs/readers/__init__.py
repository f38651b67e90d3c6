"""One module for each format of log. `log_formats.py` lists them."""
