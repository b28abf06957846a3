"""Logs whose rows lie in partitions, which Dask reads. Dask is imported only when there are some."""
