"""Runs one job, in a local process or on Dask."""
