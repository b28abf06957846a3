"""All that knows of Dask. Work in memory imports none of it.

Read ``build`` first. It reads an ``origin``, and picks a ``store`` by how many distinct rows its
``summaries`` find:

- few distinct rows are counted, and go into the store in memory;
- otherwise, if the contexts are few, the ``rows`` stay in their partitions;
- otherwise the contexts stay there too, and results list those of a sample (``sampling``).

The rest of the package reduces over ``partitions`` as it does over any pieces. Only a worst case whose
atoms lie in several partitions needs a method of its own, the ``kl_passes``. With them, ``rewards``
and ``layers`` specialise the reward layer and the context layer, and ``ascent`` the learning of a policy.

Apart from logs, ``chunked`` solves a chunked ``DataArray``, and ``cluster`` connects the commands to workers.
"""
