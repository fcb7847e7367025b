"""Many traits in chunks, on Dask."""
