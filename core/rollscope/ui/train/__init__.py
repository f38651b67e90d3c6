"""The Train page: its form, the runs that it follows, and its examples."""
