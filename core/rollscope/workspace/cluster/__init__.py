"""Running episodes on a Dask cluster. Only `connection`, `pool` and `remote` need the `cluster` extra."""
