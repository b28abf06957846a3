"""The uncertainty sets, one to a file. Each holds its constraints, its bound, its dual and its influence function.

``base`` says what a set must provide, ``ball`` adds a radius, and ``total_variation`` is the shortest example.
``support`` is what a set may read of the atoms, and ``parts`` takes an intersection apart.
"""
