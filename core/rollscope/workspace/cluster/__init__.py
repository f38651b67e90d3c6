"""Running episodes on a Dask cluster. Only `pool` and `remote` need the `cluster` extra."""
