"""Resumable jobs, on this machine's workers or on a Dask cluster."""
